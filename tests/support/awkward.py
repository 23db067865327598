"""NumPy arrays in every layout and dtype that hand-offs get wrong, by name."""

import ml_dtypes
import numpy as np
from hypothesis import strategies as st


def grid(dtype="f4"):
    """A 4 x 6 array whose address is a multiple of 256."""
    dtype = np.dtype(dtype)
    raw = np.zeros(24 * dtype.itemsize + 256, "u1")
    array = np.ndarray((4, 6), dtype, raw, -raw.ctypes.data % 256)
    array[...] = (np.arange(24).reshape(4, 6) * (1 - 2j if dtype.kind == "c" else 1)).astype(dtype)
    return array


def at_bytes(offset, stride, dtype="f4"):
    raw = np.zeros(256, "u1")
    array = np.ndarray((5,), dtype, raw, offset, (stride,))
    array[...] = np.arange(5) + 1
    return array


def frozen(array):
    array.flags.writeable = False
    return array


ARRAYS = {
    "row-major": grid,
    "column-major": lambda: grid().T,
    "permuted": lambda: grid().reshape(2, 3, 4).transpose(1, 2, 0),
    "offset": lambda: grid().ravel()[3:],
    "stepped": lambda: grid()[::2, 1::2],
    "rows": lambda: grid()[::2, :4],
    "reversed": lambda: grid()[::-1, ::-1],
    "reversed-length-1": lambda: grid()[:1][::-1],
    "broadcast": lambda: np.ndarray((4, 6), "f4", grid(), 0, (0, 4)),
    "overlapping": lambda: np.ndarray((4, 3), "f4", grid(), 0, (4, 4)),
    "0-d": lambda: grid()[1, 2, ...],
    "empty": lambda: grid()[:0],
    "six-axes": lambda: grid().reshape(2, 1, 2, 3, 1, 2)[:, :, ::-1],
    "read-only": lambda: frozen(grid()),
    "swapped": lambda: grid(">f4"),
    "swapped-complex": lambda: grid(">c8")[::-1, ::2],
    "swapped-0-d": lambda: grid(">i2")[1, 2, ...],
    "unaligned": lambda: at_bytes(1, 4),
    "odd-strides": lambda: at_bytes(0, 5),
    "complex-half-aligned": lambda: at_bytes(4, 12, "c8"),
    **{
        name: (lambda name=name: grid(name)[:, ::-1])
        for name in ("bool", "uint8", "int16", "float16", "complex64")
    },
}


def bfloat16():
    return grid(ml_dtypes.bfloat16)


@st.composite
def strided(draw, dtypes=("u1", "i2", "f4", "i4", "c8", ">f4", ">i2", "f2")):
    """Any dtype, shape, strides and offset over a buffer of varied, finite values."""
    dtype = np.dtype(draw(st.sampled_from(dtypes)))
    shape = draw(st.lists(st.integers(0, 4), max_size=6))
    unit = draw(st.sampled_from([dtype.itemsize] * 3 + [1]))
    strides = [unit * draw(st.integers(-9, 9)) for _ in shape]
    reaches = [max(extent - 1, 0) * stride for extent, stride in zip(shape, strides, strict=True)]
    offset = unit * draw(st.integers(0, 3)) - sum(reach for reach in reaches if reach < 0)
    size = offset + sum(reach for reach in reaches if reach > 0) + dtype.itemsize
    raw = (np.arange(size) * 7 % 61 + 8).astype("u1")  # no bytes that could spell a NaN or a subnormal
    return np.ndarray(shape, dtype, raw, offset, strides)


def assert_same(result, expected):
    assert (result.shape, result.dtype.name) == (expected.shape, expected.dtype.name)
    assert result.tolist() == expected.tolist()


def assert_describes(view, expected):
    assert (view.shape, view.ndim, view.size) == (expected.shape, expected.ndim, expected.size)
    assert (np.dtype(view.dtype), view.nbytes) == (expected.dtype, expected.nbytes)
    assert (view.dtype.name, view.dtype.itemsize) == (expected.dtype.name, expected.itemsize)
    assert (view.c_contiguous, view.f_contiguous) == (
        expected.flags.c_contiguous,
        expected.flags.f_contiguous,
    )
    assert (view.device.kind, view.device.index, view.stream) == ("cpu", 0, None)
    if expected.size:
        assert view.ptr == expected.ctypes.data
        for extent, ours, theirs in zip(view.shape, view.strides, expected.strides, strict=True):
            assert ours == theirs or extent == 1
    assert_same(np.asarray(view), expected)


def dlpack_can_express(values):
    return values.dtype.isnative and not any(stride % values.itemsize for stride in values.strides)
