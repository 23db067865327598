import mlx.core as mx
import numpy as np
import pytest

from by_hand import Offering, PyBUF_F_CONTIGUOUS, PyBUF_ND, buffer_of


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


@pytest.mark.shows("mlx", "buffer.import.values", "consumer/float64", "consumer/complex128")
@pytest.mark.parametrize("dtype", ["float64", "complex128"])
def test_double_precision_in_a_buffer_is_narrowed(dtype):
    assert mx.array(memoryview(np.array([1.1], dtype))).tolist() == [float(np.float32(1.1))]


@pytest.mark.shows("mlx", "buffer.request.contiguous")
def test_a_request_for_plain_bytes_gets_those_of_a_transposed_array_in_the_wrong_order():
    transposed = mx.array([[0, 1], [2, 3]], mx.uint8).T
    assert transposed.tolist() == [[0, 2], [1, 3]]
    assert b"".join([transposed]) == bytes([0, 1, 2, 3])


@pytest.mark.shows("mlx", "buffer.request.contiguous")
def test_a_request_for_fortran_order_gets_c_order():
    with buffer_of(mx.zeros((2, 3), mx.uint8), PyBUF_F_CONTIGUOUS) as view:
        assert view.strides[:2] == [3, 1]


@pytest.mark.shows("mlx", "buffer.request.members")
def test_a_request_for_the_shape_alone_gets_none():
    with buffer_of(mx.zeros(3), PyBUF_ND) as view:
        assert view.ndim == 1 and not view.shape
