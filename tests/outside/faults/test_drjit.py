import pytest
from drjit.scalar import TensorXf

from by_hand import Offering


@pytest.mark.shows("drjit", "dlpack.import.propagate", "consumer/producer-raises")
def test_the_exception_of_the_producer_is_replaced():
    producer = Offering(BufferError("cannot be exported"))
    with pytest.raises(TypeError):
        TensorXf(producer)
    assert producer.was_asked
