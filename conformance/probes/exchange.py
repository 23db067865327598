"""Finds and calls DLPack's C exchange table."""

from __future__ import annotations

import ctypes
from typing import Any

from conformance.probes import abi, dlpack, native
from conformance.probes.layout import Malformed
from conformance.probes.memory import Unreadable, read_struct
from conformance.verdicts import NotOffered, Unavailable, show, show_error

_LONGEST_CHAIN = 8


class BadReturn(Malformed):
    """A slot's result and the Python error state contradict each other."""

    blocks = True


def find_table(obj: object) -> abi.DLPackExchangeAPI:
    """The table of major version 1, which may lie down the chain of older tables."""
    capsule = getattr(type(obj), abi.TABLE_ATTRIBUTE, None)
    if capsule is None:
        raise NotOffered("the type has no C exchange table")
    if not native.is_capsule(capsule) or native.capsule_name(capsule) != abi.TABLE_NAME:
        expected = f"a capsule named {abi.TABLE_NAME.decode()}"
        raise Malformed(f"{abi.TABLE_ATTRIBUTE} is not the table's capsule", expected, show(capsule))
    address = native.capsule_pointer(capsule)
    for _ in range(_LONGEST_CHAIN):
        try:
            table = read_struct(abi.DLPackExchangeAPI, address)
        except Unreadable as error:
            raise Malformed("the table cannot be read", "a static table", str(error)) from None
        if table.major == 0:
            raise Malformed("the table has no version", "major version 1", f"{table.major}.{table.minor}")
        if table.major == abi.VERSION[0]:
            return table
        if not (address := table.prev_api):
            break
    raise Unavailable("the type offers no table of major version 1")


def export(obj: object) -> dlpack.Tensor:
    """An owned tensor, to be passed to `dlpack.release`. The producer's exception comes through."""
    out = ctypes.c_size_t()
    _call(find_table(obj), "managed_tensor_from_py_object_no_sync", id(obj), out)
    return dlpack.decode_managed(out.value, versioned=True)


def borrow(obj: object) -> dlpack.Tensor | None:
    """What the optional non-owning slot says, or None if the slot is NULL."""
    table, out = find_table(obj), abi.DLTensor()
    if not table.dltensor_from_py_object_no_sync:
        return None
    _call(table, "dltensor_from_py_object_no_sync", id(obj), out)
    return dlpack.decode_tensor(out)


def build(obj: object, managed_tensor: int) -> Any:
    """Has the library of `obj` wrap a managed tensor in an array of its own."""
    out = ctypes.c_size_t()
    _call(find_table(obj), "managed_tensor_to_py_object_no_sync", managed_tensor, out)
    if not out.value:
        raise BadReturn("managed_tensor_to_py_object_no_sync returned 0 but gave no object")
    return native.adopt(out.value)


def current_stream(obj: object, device: tuple[int, int]) -> int:
    out = ctypes.c_size_t()
    result, error = native.call_stream_slot(
        find_table(obj).current_work_stream, *device, ctypes.addressof(out)
    )
    _settle("current_work_stream", result, error)
    return out.value


def allocate(obj: object, prototype: abi.DLTensor) -> tuple[int, int, list[str]]:
    """Returns the allocator's result, the tensor's address, and the errors that it reported."""
    errors: list[str] = []
    pointer, text, out = ctypes.c_void_p, ctypes.c_char_p, ctypes.c_size_t()
    set_error = ctypes.CFUNCTYPE(None, pointer, text, text)(lambda _, kind, __: errors.append(show(kind)))
    allocator = ctypes.PYFUNCTYPE(ctypes.c_int, pointer, pointer, pointer, pointer)
    function = allocator(find_table(obj).managed_tensor_allocator)
    try:
        result = function(ctypes.byref(prototype), ctypes.byref(out), None, set_error)
    except Exception:
        if not errors:
            raise
        result = -1
    return result, out.value, errors


def _call(table: abi.DLPackExchangeAPI, slot: str, source: int, out: Any) -> None:
    if not getattr(table, slot):
        raise Malformed(f"{slot} is NULL", "a function", "NULL")
    _settle(slot, *native.call_slot(getattr(table, slot), source, ctypes.addressof(out)))


def _settle(slot: str, result: int, error: BaseException | None) -> None:
    if (result, error is None) not in ((0, True), (-1, False)):
        observed = f"{result} with {show_error(error) if error else 'no exception'}"
        raise BadReturn(f"{slot} misreports its outcome", "0 with no exception, or -1 with one", observed)
    if error:
        raise error
