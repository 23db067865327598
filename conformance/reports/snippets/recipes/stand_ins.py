"""The producers that a snippet hands to a consumer."""

import ctypes
from typing import Any

from conformance.reports.snippets.recipes.capsules import (
    DLTensor,
    Legacy,
    Versioned,
    name_at,
    name_of,
    new_capsule,
)
from conformance.reports.snippets.recipes.given import ATTRIBUTE

EXPORTED: list[Any] = []  # No memory is ever freed, so a consumer's mistake shows and does not crash.


class Producer:
    """Offers a NumPy array through DLPack alone. `fields` replace those of the true DLTensor."""

    deleter: Any = ctypes.pythonapi.Py_IsInitialized  # any C function that does no harm
    destructor: Any = None

    def __init__(
        self, values: Any, version: Any = (1, 3), name: Any = None, on: int = 1, **fields: Any
    ) -> None:
        self.values, self.version, self.name, self.on, self.fields = values, version, name, on, fields

    def __dlpack_device__(self) -> Any:
        return self.on, 0

    def __dlpack__(self, *, stream: Any = None, max_version: Any = None, **keywords: Any) -> Any:
        self.stream, self.max_version, copied = stream, max_version, bool(keywords.get("copy"))
        values = self.values.copy() if copied else self.values
        fields = {
            "data": values.ctypes.data - self.fields.get("byte_offset", 0),
            "device_type": self.on,
            "ndim": len(self.fields.get("shape") or values.shape),
            "code": {"i": 0, "u": 1, "f": 2, "c": 5, "b": 6}.get(values.dtype.kind),
            "bits": 8 * values.itemsize,
            "lanes": 1,
            "shape": values.shape,
            "strides": [step // values.itemsize for step in values.strides],
            "flags": (not values.flags.writeable) | 2 * copied,
        } | self.fields
        for key in ("shape", "strides"):
            if fields[key] is not None:
                fields[key] = (ctypes.c_int64 * len(fields[key]))(*fields[key])
        managed: Any = Legacy()
        if self.version and max_version and max_version[0] >= 1:
            managed = Versioned(self.version, flags=fields.pop("flags"))
        elif fields.pop("flags") & 1:
            raise BufferError("a legacy capsule cannot be marked read-only")
        managed.tensor, managed.deleter = DLTensor(**fields), ctypes.cast(self.deleter, ctypes.c_void_p)
        EXPORTED.append((managed, values))
        name = self.name or (b"dltensor_versioned" if managed.version else b"dltensor")
        return new_capsule(ctypes.addressof(managed), name, self.destructor)


def with_the_old_signature(producer: Any) -> Any:
    """Before 2023, `stream` was the only keyword."""

    class Old:
        __dlpack_device__ = producer.__dlpack_device__

        def __dlpack__(self, stream: Any = None) -> Any:
            return producer.__dlpack__(stream=stream)

    return Old()


def keeping_capsules(producer: Any) -> Any:
    """Each capsule is also put in the producer's `capsules`, and its first name in `name_given`."""

    class Keeper:
        __dlpack_device__ = producer.__dlpack_device__

        def __dlpack__(self, **keywords: Any) -> Any:
            producer.capsules.append(producer.__dlpack__(**keywords))
            producer.name_given = name_of(producer.capsules[-1])
            return producer.capsules[-1]

    producer.capsules = []
    return Keeper()


def count_deletions(producer: Any) -> Any:
    """A list that grows with each call of the deleter, which zeroes the values as if it had freed them."""
    calls, values = [], producer.values

    def deleter(managed: int) -> None:
        calls.append(managed)
        values.base[:] = 0

    def destructor(capsule: int) -> None:
        if not name_at(capsule).startswith(b"used_"):
            deleter(0)

    producer.deleter, producer.destructor = map(
        ctypes.PYFUNCTYPE(None, ctypes.c_void_p), (deleter, destructor)
    )
    EXPORTED.append((producer.deleter, producer.destructor))
    return calls


class Exporter:
    """Offers a NumPy array through one array interface alone, with some keys changed or left out."""

    def __init__(self, values: Any, without: Any = (), **changes: Any) -> None:
        keys = values.__array_interface__ | changes
        self.values = values
        setattr(self, ATTRIBUTE, {key: keys[key] for key in keys if key not in without})
