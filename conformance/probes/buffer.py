"""Requests a `Py_buffer` with any flags, and reads its raw members. A `memoryview` would tidy them up."""

from __future__ import annotations

import ctypes
import struct
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from conformance.cases import compact_strides
from conformance.probes import abi, native
from conformance.probes.layout import MAX_DIMENSIONS, Layout, Malformed
from conformance.probes.memory import Unreadable, read_integers, read_text
from conformance.verdicts import Unavailable, show

_UNSET = abi.PyBuffer.from_buffer_copy(b"\xa5" * ctypes.sizeof(abi.PyBuffer))


def _c_function(name: str, result: Any, *parameters: Any) -> Any:
    return ctypes.PYFUNCTYPE(result, *parameters)((name, ctypes.pythonapi))


_check = _c_function("PyObject_CheckBuffer", ctypes.c_int, ctypes.py_object)
_get = _c_function("PyObject_GetBuffer", ctypes.c_int, ctypes.py_object, ctypes.c_void_p, ctypes.c_int)
_release = _c_function("PyBuffer_Release", None, ctypes.c_void_p)


@dataclass(frozen=True)
class Members:
    """A snapshot of a `Py_buffer`. None stands for NULL."""

    buf: int
    len: int
    itemsize: int
    readonly: bool
    ndim: int
    format: bytes | None
    shape: tuple[int, ...] | None
    strides: tuple[int, ...] | None
    suboffsets: tuple[int, ...] | None


class View:
    """A buffer of `obj`, which is released when this object dies. The exporter's refusal comes through."""

    def __init__(self, obj: object, flags: int = abi.FULL_RO) -> None:
        self.flags = flags
        self._is_held = False
        # A consumer's struct is not cleared either, so a member that the exporter forgets holds rubbish.
        self.raw = abi.PyBuffer.from_buffer_copy(_UNSET)
        if result := _get(obj, ctypes.addressof(self.raw), flags):
            raise Malformed("the request fails with no exception", "0, or -1 and an exception", str(result))
        self._is_held = self.raw.obj != _UNSET.obj

    def __del__(self) -> None:
        if self._is_held:
            _release(ctypes.addressof(self.raw))

    def members(self) -> Members:
        """What the struct holds now."""
        raw = self.raw
        for name, *_ in raw._fields_[:-1]:
            if getattr(raw, name) == getattr(_UNSET, name):
                raise Malformed(f"{name} is left unset", "a value, or NULL", "what the struct held before")
        if not 0 <= raw.ndim <= MAX_DIMENSIONS:
            raise Malformed("ndim is out of range", f"0 to {MAX_DIMENSIONS}", str(raw.ndim))
        try:
            text = read_text(raw.format) if raw.format else None
            axes = [
                read_integers(at, raw.ndim) if at else None for at in (raw.shape, raw.strides, raw.suboffsets)
            ]
        except Unreadable as error:
            raise Malformed("format, shape or strides cannot be read", "live memory", str(error)) from None
        if raw.itemsize < 0 or raw.len < 0 or min(axes[0] or (0,)) < 0:
            observed = f"itemsize {raw.itemsize}, len {raw.len}, shape {show(axes[0])}"
            raise Malformed("a size is negative", "sizes of 0 or more", observed)
        return Members(raw.buf, raw.len, raw.itemsize, bool(raw.readonly), raw.ndim, text, *axes)

    def layout(self) -> Layout:
        """The memory as a consumer reads it. Elements of an unknown format are opaque bytes."""
        view = self.members()
        if max(view.suboffsets or (-1,)) >= 0:
            raise Unavailable("a buffer with suboffsets is not read")
        if view.shape is None and (view.ndim or not asks(self.flags, abi.ND)):
            return Layout(view.buf, (view.len,), (1,), np.dtype(np.uint8), view.readonly, keep=self)
        shape = view.shape or ()
        strides = view.strides or compact_strides(shape, view.itemsize)
        known = element_type(view.format or b"B", view.itemsize)
        dtype = np.dtype(f"V{view.itemsize}") if known is None else known
        # A format with a count, such as "3f", makes further axes.
        shape, strides = shape + dtype.shape, strides + compact_strides(dtype.shape, dtype.base.itemsize)
        return Layout(view.buf, shape, strides, dtype.base, view.readonly, keep=self)


def is_offered(obj: object) -> bool:
    return bool(_check(obj))


def asks(flags: int, request: int) -> bool:
    return flags & request == request


def orders_asked(flags: int) -> str:
    """The orders, of "C" and "F", of which a request demands one. It is empty if any strides will do."""
    if asks(flags, abi.C_CONTIGUOUS) or not asks(flags, abi.STRIDES):
        return "C"
    return "F" if asks(flags, abi.F_CONTIGUOUS) else "CF" * asks(flags, abi.ANY_CONTIGUOUS)


def size_of_format(text: bytes) -> int | None:
    """None if the struct module does not know the format, as it knows no records or complex numbers."""
    with suppress(struct.error):
        return struct.calcsize(text)
    return None


@cache
def element_type(text: bytes, itemsize: int) -> np.dtype[Any] | None:
    """NumPy's reading of a format. None if it has none, or one of another size."""
    with suppress(Exception):
        array = np.asarray(memoryview(_Empty(text, itemsize)))  # type: ignore[arg-type]
        dtype = np.dtype((array.dtype, array.shape[1:]))
        return dtype if dtype.itemsize == itemsize else None
    return None


class _Empty(native.BufferExporter):
    """A buffer of no elements. NumPy has no public way to parse a format but to import one."""

    def __init__(self, text: bytes, itemsize: int) -> None:
        self._format, self._extent = ctypes.create_string_buffer(text), ctypes.c_ssize_t(0)
        self._itemsize = itemsize

    def fill_buffer(self, address: int, flags: int) -> None:
        view = abi.PyBuffer.from_address(address)
        view.buf = view.format = ctypes.addressof(self._format)
        view.shape, view.strides, view.suboffsets = ctypes.addressof(self._extent), 0, 0
        view.len, view.itemsize, view.readonly, view.ndim = 0, self._itemsize, 1, 1
