"""Gives a DLPack specimen a C exchange table that records the slots called."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from typing import Any

from conformance.probes import abi, native
from conformance.specimens.dlpack import DLPackSpecimen

_POINTER = ctypes.c_void_p
_SIGNATURES = {
    "managed_tensor_allocator": (_POINTER,) * 4,
    "managed_tensor_from_py_object_no_sync": (ctypes.py_object, _POINTER),
    "managed_tensor_to_py_object_no_sync": (_POINTER, _POINTER),
    "current_work_stream": (ctypes.c_int32, ctypes.c_int32, _POINTER),
}

# A table must last as long as the process, and a consumer may cache it by the address of the type.
_kept_forever: list[object] = []


def with_exchange_table(specimen: DLPackSpecimen, *, major: int = abi.VERSION[0]) -> list[str]:
    """Gives a specimen a `__dlpack_c_exchange_api__` table, by moving it to a class of its own.

    specimen: the specimen to change.
    major: the major version that the table claims.

    The table can export a tensor and name the current stream. Its other two slots report failure. Returns a
    list that gains the name of each slot as it is called.
    """
    called: list[str] = []
    stream = specimen.stream or 0

    def export(obj: DLPackSpecimen, out: int) -> None:
        _POINTER.from_address(out).value = obj.export().block.address

    def current_stream(device_type: int, device_id: int, out: int) -> None:
        _POINTER.from_address(out).value = stream

    actions: dict[str, Callable[..., None]] = {
        "managed_tensor_from_py_object_no_sync": export,
        "current_work_stream": current_stream,
    }

    def make_slot(slot: str) -> Callable[..., int]:
        def run(*arguments: Any) -> int:
            called.append(slot)
            if slot not in actions:
                return -1
            actions[slot](*arguments)
            return 0

        return run

    table = abi.DLPackExchangeAPI(major, abi.VERSION[1])
    for slot, signature in _SIGNATURES.items():
        function = ctypes.CFUNCTYPE(ctypes.c_int, *signature)(make_slot(slot))
        setattr(table, slot, ctypes.cast(function, _POINTER).value)
        _kept_forever.append(function)
    capsule = native.new_capsule(ctypes.addressof(table), abi.TABLE_NAME)
    specimen.__class__ = type("ExchangeSpecimen", (type(specimen),), {abi.TABLE_ATTRIBUTE: capsule})
    _kept_forever.extend((table, type(specimen)))
    return called
