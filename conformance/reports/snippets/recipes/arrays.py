"""Making, reading and comparing NumPy arrays."""

import ctypes
import gc
import mmap
import sys
import types
from typing import Any

import numpy as np

from conformance.reports.snippets.recipes.given import allocate


def host_memory(nbytes: int) -> Any:
    return np.frombuffer(mmap.mmap(-1, nbytes), np.uint8)


def laid_out(elements: Any, shape: Any, strides: Any, offset: int, readonly: bool = False) -> Any:
    """An array with these byte strides, which starts `offset` bytes past a 256-byte boundary."""
    reach = sum(abs(step) * (length - 1) for step, length in zip(strides, shape, strict=True))
    margin = (reach // 256 + 16) * 256 if all(shape) else 4096
    block = allocate(2 * margin)
    np.ndarray(elements.shape, elements.dtype, block, margin + offset, strides)[...] = elements
    array: Any = np.ndarray(shape, elements.dtype, block, margin + offset, strides)
    array.flags.writeable = not readonly
    return array


def described_by(keys: Any) -> Any:
    """The host memory that an array interface describes, as NumPy reads it."""
    try:
        return np.asarray(types.SimpleNamespace(__array_interface__=keys))
    except (TypeError, ValueError) as error:
        raise AssertionError(f"NumPy cannot read {keys}: {error}") from None


def values_on_the_host(keys: Any) -> Any:
    return described_by(keys).copy()


def as_numpy(array: Any) -> Any:
    return np.from_dlpack(array) if hasattr(array, "__dlpack__") else np.asarray(array)


def assert_same(expected: Any, observed: Any) -> None:
    assert observed.shape == expected.shape, f"the shape is {observed.shape}, not {expected.shape}"
    for name in expected.dtype.names or ():
        assert name in (observed.dtype.names or ()), f"the field {name} is missing"
        assert_same(expected[name], observed[name])
    for index in () if expected.dtype.names else np.ndindex(expected.shape):
        got, right = observed[index], expected[index]
        is_time = expected.dtype.kind in "mM"  # its number means nothing without its unit
        assert got == right if is_time else got.item() == right.item(), f"{got!r} at {index}, not {right!r}"


def assert_exported(expected: Any, observed: Any) -> None:
    if expected.dtype.kind == observed.dtype.kind in "fc":  # the array may have a narrower type
        expected = expected.astype(observed.dtype)
    assert_same(expected, observed)


def error_of(call: Any, *arguments: Any, **keywords: Any) -> Any:
    try:
        call(*arguments, **keywords)
    except Exception as error:
        return error.with_traceback(None)
    return None


def assert_no_leak(action: Any, array: Any) -> None:
    """Repeats `action(array)`, and watches the references to the array, Python's heap and glibc's."""

    class Heap(ctypes.Structure):
        _fields_ = (("counts", ctypes.c_size_t * 10),)

    mallinfo = ctypes.CDLL(None).mallinfo2
    mallinfo.restype = Heap

    def usage_after(rounds: int) -> Any:
        for _ in range(rounds):
            action(array)
        gc.collect()
        return np.array([sys.getrefcount(array), sys.getallocatedblocks(), mallinfo().counts[7] // 16])

    for _ in range(8):  # a cache fills up in the end, and a leak does not
        before = usage_after(0)
        growth = (usage_after(500) - before) / 500
        if growth.max() < 0.5:
            return
    raise AssertionError(f"each round leaks (references, objects, 16-byte units): {growth.tolist()}")
