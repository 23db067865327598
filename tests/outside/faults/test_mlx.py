import mlx.core as mx
import numpy as np
import pytest

from by_hand import Offering


@pytest.mark.shows("mlx", "dlpack.import.values", "consumer/float64", "consumer/complex128")
@pytest.mark.parametrize("dtype", ["float64", "complex128"])
def test_double_precision_is_narrowed(dtype):
    assert mx.from_dlpack(np.array([1.1], dtype)).tolist() == [float(np.float32(1.1))]


@pytest.mark.shows("mlx", "dlpack.import.propagate", "consumer/producer-raises")
def test_the_exception_of_the_producer_is_replaced():
    producer = Offering(BufferError("cannot be exported"))
    with pytest.raises(TypeError):
        mx.from_dlpack(producer)
    assert producer.was_asked
