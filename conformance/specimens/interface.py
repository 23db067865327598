"""Producers of `__array_interface__`, `__cuda_array_interface__` and `__array_struct__`."""

from __future__ import annotations

import ctypes
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from conformance.cases import Array, address_of, compact_strides
from conformance.probes import Layout, abi, native
from conformance.specimens.storage import Storage, store

ABSENT: Any = object()
"""As the value of a key in `keys`, leaves the key out."""

DataForm = Literal["pointer", "buffer", "self"]


class _DictSpecimen:
    """`keys` overrides entries of the dict. `calls` gains an item each time the dict is read."""

    def __init__(self, values: Array, kind: str, keys: Mapping[str, Any] | None) -> None:
        self.values = values
        self.storage = store(values, kind)
        self.calls: list[dict[str, Any]] = []
        self._keys = dict(keys or {})

    def _describe(self, **defaults: Any) -> dict[str, Any]:
        layout = self.storage.layout
        compact = layout.strides == compact_strides(layout.shape, layout.dtype.itemsize)
        description = {
            "version": 3,
            "shape": layout.shape,
            "typestr": layout.dtype.str,
            "descr": layout.dtype.descr,
            "strides": None if compact else layout.strides,
            "data": (layout.ptr, layout.readonly),
            **defaults,
            **self._keys,
        }
        self.calls.append({})
        return {key: value for key, value in description.items() if value is not ABSENT}


class ArrayInterfaceSpecimen(_DictSpecimen):
    """A producer of `__array_interface__`, for testing a consumer.

    values: the NumPy array to export. The specimen holds a copy with the same strides and alignment.
    data: the form of the "data" key. "pointer" is the usual pair, "buffer" is an object with the buffer
        protocol, and "self" is None, which stands for the specimen's own buffer.
    at_start: with a buffer, put the first element at its start. Otherwise the dict has an "offset".
    keys: entries that replace the true ones in the dict, legal or not. The value `ABSENT` removes a key.

    `calls` gains an item each time the attribute is read, and `storage` is the memory.

    >>> specimen = ArrayInterfaceSpecimen(np.arange(3), keys={"strides": ABSENT})
    >>> np.asarray(specimen).tolist()
    [0, 1, 2]
    """

    def __new__(cls, values: Array, *, data: DataForm = "pointer", **_: Any) -> ArrayInterfaceSpecimen:
        return bytearray.__new__(_OwnBufferSpecimen) if data == "self" else object.__new__(cls)

    def __init__(
        self,
        values: Array,
        *,
        data: DataForm = "pointer",
        at_start: bool = False,
        keys: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__(values, "cpu", keys)
        self._form = data
        first = self.storage.ptr - self.storage.base
        self._first = 0 if at_start else first
        self._offset = ABSENT if at_start else first
        self._buffer: Any = self.storage.image.data
        if at_start:
            self._buffer = bytearray(self._buffer[first : self.storage.layout.bounds[1] - self.storage.base])
        if not values.flags.writeable:
            self._buffer = bytes(self._buffer)
        if isinstance(self, bytearray):
            self[:] = self._buffer

    @property
    def layout(self) -> Layout:
        """Where the exported elements are: in `storage`, or in a buffer that is a further copy."""
        if self._form == "pointer":
            return self.storage.layout
        buffer = np.frombuffer(self if isinstance(self, bytearray) else self._buffer, np.uint8)
        return replace(self.storage.layout, ptr=address_of(buffer) + self._first)

    @property
    def __array_interface__(self) -> dict[str, Any]:
        if self._form == "pointer":
            return self._describe()
        return self._describe(data=self._buffer if self._form == "buffer" else None, offset=self._offset)


class _OwnBufferSpecimen(ArrayInterfaceSpecimen, bytearray):
    pass


class CudaArrayInterfaceSpecimen(_DictSpecimen):
    """A producer of `__cuda_array_interface__`, for testing a consumer.

    values: the NumPy array to export. The specimen holds a copy with the same strides and alignment.
    kind: the memory to use: cuda, cuda_host or cuda_managed. "cpu" needs no GPU, and still shows how a
        consumer reads the dict.
    stream: the value of the "stream" key.
    keys: entries that replace the true ones in the dict, legal or not. The value `ABSENT` removes a key.

    `calls` gains an item each time the attribute is read, and `storage` is the memory.
    """

    def __init__(
        self,
        values: Array,
        *,
        kind: str = "cuda",
        stream: int | None = None,
        keys: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__(values, kind, keys)
        self.stream = stream

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        layout = self.storage.layout
        return self._describe(data=(layout.ptr if layout.size else 0, layout.readonly), stream=self.stream)


class ArrayStructSpecimen:
    """A producer of `__array_struct__`, for testing a consumer.

    values: a NumPy array of plain numbers. The specimen holds a copy with the same strides and alignment.
    stray_descr: an object to put in the struct's `descr`, without the flag that makes that member valid.
        A consumer must ignore it.

    `calls` gains an item each time the attribute is read, and `storage` is the memory.
    """

    def __init__(self, values: Array, *, stray_descr: object = None) -> None:
        self.values = values
        self.storage = Storage(values)
        self.calls: list[dict[str, Any]] = []
        self._descr = stray_descr
        self._extents = np.array([values.shape, values.strides], np.intp)
        self._struct = abi.PyArrayInterface(
            two=2,
            nd=values.ndim,
            typekind=values.dtype.kind.encode(),
            itemsize=values.itemsize,
            flags=abi.NOT_SWAPPED * values.dtype.isnative | abi.WRITEABLE * values.flags.writeable,
            shape=self._extents[0].ctypes.data,
            strides=self._extents[1].ctypes.data,
            data=self.storage.ptr,
            descr=0 if stray_descr is None else id(stray_descr),
        )

    @property
    def __array_struct__(self) -> object:
        self.calls.append({})
        return native.new_capsule(ctypes.addressof(self._struct), None)
