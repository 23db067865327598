"""DLPack's C exchange table: producers that have one, and consumers that use it."""

from __future__ import annotations

import ctypes
from contextlib import suppress
from dataclasses import replace

from conformance.cases import STANDARD
from conformance.probes import abi, dlpack, exchange
from conformance.rules.dlpack.consumer import IMPORTS
from conformance.rules.dlpack.fields import METHODS, STRUCT, VALUE_RULES
from conformance.rules.dlpack.ownership import ONCE, judge_deletion
from conformance.rules.harness.attempt import Attempt
from conformance.rules.harness.compare import blame
from conformance.rules.harness.declare import consumer, producer
from conformance.rules.harness.lifetime import eventually, find_leak
from conformance.rules.harness.sample import Sample
from conformance.specimens import DLPackSpecimen, with_exchange_table
from conformance.verdicts import (
    Broken,
    Harmful,
    Hazard,
    Irrelevant,
    Lacking,
    NotOffered,
    Outcome,
    Refused,
    show_error,
)

ATTRIBUTE = "dlpack.capi.attribute"
SLOTS = "dlpack.capi.slots"
ERRORS = "dlpack.capi.errors"
AGREES = "dlpack.capi.agrees"
OWNERSHIP = "dlpack.capi.ownership"

_OLD_ATTRIBUTE = "__c_dlpack_exchange_api__"
_OPTIONAL_SLOTS = ("prev_api", "dltensor_from_py_object_no_sync")
_KIND_OF_DEVICE = {device: kind for kind, device in abi.DEVICE_OF_KIND.items()}


@producer(ATTRIBUTE, METHODS, once=True)
def table_is_on_the_type(sample: Sample) -> None:
    kind = type(sample.obj)
    if hasattr(kind, _OLD_ATTRIBUTE) and not hasattr(kind, abi.TABLE_ATTRIBUTE):
        raise Hazard("the table has the form of version 1.2", abi.TABLE_ATTRIBUTE, _OLD_ATTRIBUTE)
    exchange.find_table(sample.obj)


@producer(SLOTS, ATTRIBUTE, once=True)
def required_slots_are_filled(sample: Sample) -> None:
    table = exchange.find_table(sample.obj)
    for slot, *_ in table._fields_[2:]:
        if slot not in _OPTIONAL_SLOTS and not getattr(table, slot):
            raise Broken(f"{slot} is NULL", "a function", "NULL")


@producer(ERRORS, SLOTS, METHODS, after=("dlpack.export.capsule",))
def export_slots_report_errors(sample: Sample) -> None:
    with suppress(Refused):
        dlpack.release(export_by_table(sample.obj))
    with suppress(Refused):
        _borrow(sample.obj)


@producer("dlpack.capi.allocator", SLOTS, STRUCT, once=True)
def allocator_allocates_or_reports(sample: Sample) -> None:
    tensor = sample.tensor
    shape = (ctypes.c_int64 * 2)(2, 3)
    for code in (tensor.dtype[0], abi.LAST_CODE + 81):
        prototype = abi.DLTensor(0, *tensor.device, 2, code, *tensor.dtype[1:], ctypes.addressof(shape))
        try:
            result, address, errors = exchange.allocate(sample.obj, prototype)
        except Exception as error:
            raise Broken(
                "the allocator raises a Python error in place of SetError",
                "a call of SetError",
                show_error(error),
            ) from None
        if (result == 0) == bool(errors) or (result == 0 and not address):
            observed = f"{result}, with {len(errors)} calls of SetError"
            raise Broken(
                "the allocator misreports its outcome", "0 and a tensor, or -1 and SetError", observed
            )
        if result == 0:
            made = dlpack.decode_managed(address, versioned=True)
            dlpack.release(made)
            wanted = ((2, 3), (code, *tensor.dtype[1:]), tensor.device)
            if (made.shape, made.dtype, made.device) != wanted:
                raise Broken(
                    "the allocator ignores its prototype",
                    str(wanted),
                    str((made.shape, made.dtype, made.device)),
                )


@producer(AGREES, ERRORS, after=(STRUCT, *VALUE_RULES))
def table_agrees_with_the_method(sample: Sample) -> None:
    owned = export_by_table(sample.obj)
    try:
        for tensor in filter(None, (owned, _borrow(sample.obj))):
            with suppress(Irrelevant):
                blame(sample, tensor.layout(), "shape", "dtype", "byte order", "strides", "pointer", "values")
            with suppress(Refused):
                _compare(sample.tensor, tensor)
    finally:
        dlpack.release(owned)


@producer(OWNERSHIP, ERRORS, STRUCT, once=True, after=(AGREES,), may_corrupt=True)
def table_passes_ownership(sample: Sample) -> str | None:
    if leak := find_leak(sample, lambda obj: dlpack.release(export_by_table(obj))):
        raise Harmful(
            "the deleter of a table export does not release it", "nothing left once it has run", leak
        )
    kind = _KIND_OF_DEVICE.get(sample.tensor.device[0], "cpu")
    export = DLPackSpecimen((sample.case or STANDARD["float32"]).values(), kind=kind).export()
    try:
        array = exchange.build(sample.obj, export.block.address)
    except Outcome:
        raise
    except Exception as error:
        note = f"managed_tensor_to_py_object_no_sync refuses: {show_error(error)}"
        raise Lacking(note, "the import") from None
    with suppress(Refused):
        if export.deleter_calls and export.storage.holds(sample.export(array).layout().ptr):
            raise Harmful("the deleter runs while the new array is alive", "no call yet", "a call")
    del array
    if not eventually(lambda: export.deleter_calls > 0, sample.build) or export.deleter_calls > 1:
        raise Harmful(
            "the new array does not release its tensor once", "1 call", f"{export.deleter_calls} calls"
        )
    return None


@consumer(OWNERSHIP, IMPORTS, on="table", after=(ONCE,))
def releases_what_the_table_gave(attempt: Attempt) -> None:
    holder = [attempt.specimen(spoil_on_delete=True)]
    called = with_exchange_table(holder[0])
    judge_deletion(attempt, holder)
    if not called:
        raise NotOffered("the consumer does not use the C exchange table")


@consumer("dlpack.capi.version", IMPORTS, OWNERSHIP, on="foreign-table")
def checks_the_table_version(attempt: Attempt) -> None:
    specimen = attempt.specimen()
    called = with_exchange_table(specimen, major=abi.VERSION[0] + 98)
    with suppress(Refused):
        attempt.take(specimen)
    if called:
        raise Broken(
            "the consumer calls into a table of a foreign major version", "no call", f"a call of {called[0]}"
        )


def export_by_table(obj: object) -> dlpack.Tensor:
    try:
        return exchange.export(obj)
    except Outcome:
        raise
    except Exception as error:
        raise Refused(f"the table refuses this case: {show_error(error)}") from None


def _borrow(obj: object) -> dlpack.Tensor | None:
    try:
        return exchange.borrow(obj)
    except Outcome:
        raise
    except Exception:
        return None


def _compare(method: dlpack.Tensor, table: dlpack.Tensor) -> None:
    if method.flags & abi.IS_COPIED:
        return
    facts = [
        {
            "device": tensor.device,
            "type": tensor.dtype,
            "shape": tensor.shape,
            "byte strides": tensor.layout().steps,
            "pointer": hex(tensor.layout().ptr * (0 not in tensor.shape)),
            "read-only flag": tensor.flags & abi.READ_ONLY,
        }
        for tensor in (
            method,
            table if table.version and method.version else replace(table, flags=method.flags),
        )
    ]
    for name, expected in facts[0].items():
        if facts[1][name] != expected:
            raise Broken(
                f"the table and __dlpack__ disagree on the {name}", str(expected), str(facts[1][name])
            )
