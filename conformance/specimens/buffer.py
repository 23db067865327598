"""A producer of the buffer protocol, which counts the releases of each buffer."""

from __future__ import annotations

import ctypes
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from conformance.cases import Array
from conformance.probes import abi, native
from conformance.probes.buffer import asks, orders_asked
from conformance.specimens.storage import Storage, store


@dataclass(frozen=True)
class Loan:
    """One buffer that a `BufferSpecimen` has handed out. `arrays` holds what its pointers lead to."""

    block: native.CountedBlock
    storage: Storage
    arrays: object

    @property
    def releases(self) -> int:
        return self.block.calls


class BufferSpecimen(native.BufferExporter):
    """A producer of the buffer protocol, for testing a consumer. It refuses a request that it cannot meet.

    values: the NumPy array to export. The specimen holds a copy with the same strides and alignment.
    fields: raw values for members of the `Py_buffer`. `format` takes bytes, and `shape`, `strides` and
        `suboffsets` a tuple; None is NULL. A request that does not ask for one of these still gets NULL.
    spoil_on_release: give each buffer memory of its own, and overwrite that when the buffer is released.

    `calls` holds the flags of each request, `loans` has the count of `releases` for each buffer handed out,
    and `storage` is the memory.

    >>> specimen = BufferSpecimen(np.arange(3, dtype="int32"), fields={"format": b"=l"})
    >>> np.array(specimen).tolist(), specimen.loans[0].releases
    ([0, 1, 2], 1)
    """

    def __init__(
        self, values: Array, *, fields: Mapping[str, Any] | None = None, spoil_on_release: bool = False
    ) -> None:
        self.values = values
        self.storage = store(values)
        self.calls: list[dict[str, Any]] = []
        self.loans: list[Loan] = []
        self._fields = {"format": values.data.format.encode(), **(fields or {})}
        self._spoils = spoil_on_release

    def fill_buffer(self, address: int, flags: int) -> None:
        """What the type's `bf_getbuffer` calls."""
        self.calls.append({"flags": flags})
        self._check_request(flags)
        storage = Storage(self.values) if self._spoils else self.storage
        block = native.CountedBlock(ctypes.sizeof(ctypes.c_void_p), 0)
        if self._spoils:
            block.spoil_when_deleted(storage.base, len(storage.image))
        fields = self._true_fields(storage, flags) | self._fields
        pointers = {"format": abi.FORMAT, "shape": abi.ND, "strides": abi.STRIDES, "suboffsets": abi.INDIRECT}
        arrays = {
            key: _as_c_array(fields[key])
            for key, flag in pointers.items()
            if asks(flags, flag) and fields[key]
        }
        fields |= {key: arrays[key].ctypes.data if key in arrays else 0 for key in pointers}
        view = abi.PyBuffer.from_address(address)
        for key, value in (fields | {"internal": block.address}).items():
            setattr(view, key, value)
        self.loans.append(Loan(block, storage, arrays))

    def _check_request(self, flags: int) -> None:
        layout = self.storage.layout
        if asks(flags, abi.WRITABLE) and layout.readonly:
            raise BufferError("the array is read-only")
        if (orders := orders_asked(flags)) and not any(map(layout.is_compact, orders)):
            raise BufferError("the array is not contiguous in the order asked for")
        if self._fields.get("suboffsets") and not asks(flags, abi.INDIRECT):
            raise BufferError("the array needs suboffsets")

    def _true_fields(self, storage: Storage, flags: int) -> dict[str, Any]:
        values = self.values
        return {
            "buf": storage.ptr,
            "len": values.nbytes,
            "itemsize": values.itemsize,
            "readonly": not values.flags.writeable,
            "ndim": values.ndim if asks(flags, abi.ND) else 1,
            "shape": values.shape,
            "strides": values.strides,
            "suboffsets": None,
        }


def _as_c_array(items: bytes | tuple[int, ...]) -> Array:
    return np.frombuffer(items + b"\0", np.uint8) if isinstance(items, bytes) else np.array(items, np.intp)
