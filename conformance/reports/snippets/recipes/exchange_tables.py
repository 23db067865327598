"""Recipes for the C exchange table."""

import ctypes
import gc
from typing import Any

from conformance.reports.snippets.recipes import for_consumers, for_producers
from conformance.reports.snippets.recipes.arrays import assert_exported, assert_no_leak, error_of
from conformance.reports.snippets.recipes.capsules import (
    Versioned,
    consume,
    delete,
    elements_of,
    export,
    name_of,
    new_capsule,
    pointer_of,
)
from conformance.reports.snippets.recipes.given import (
    check_import,
    new_array,
    offer,
    sample,
    take,
    true_values,
)
from conformance.reports.snippets.recipes.stand_ins import EXPORTED, Producer, count_deletions


def table_of(array: Any) -> Any:
    """The words of the table: the version, prev_api, and then the functions."""
    capsule = type(array).__dlpack_c_exchange_api__
    assert name_of(capsule) == b"dlpack_exchange_api", f"the table's capsule is named {name_of(capsule)}"
    return (ctypes.c_void_p * 7).from_address(pointer_of(capsule, name_of(capsule)))


def export_by_table(array: Any) -> Any:
    function, out = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.c_void_p), ctypes.c_size_t()
    status = function(table_of(array)[3])(array, ctypes.byref(out))
    assert status == 0, f"managed_tensor_from_py_object_no_sync returns {status}, and sets no exception"
    return Versioned.from_address(out.value)


def with_a_table(producer: Any, major: int) -> Any:
    """The producer's type also gets a table, of which only the function that exports does anything."""

    def export_to(obj: Any, out: Any) -> int:
        out[0], producer.table_used = ctypes.addressof(consume(export(producer))), True
        return 0

    export_it = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.POINTER(ctypes.c_size_t))(export_to)
    idle = ctypes.PYFUNCTYPE(ctypes.c_int)(lambda: -1)
    table = (ctypes.c_void_p * 7)(3 << 32 | major, None, *[ctypes.cast(idle, ctypes.c_void_p)] * 5)
    table[3], table[5], producer.table_used = ctypes.cast(export_it, ctypes.c_void_p), None, False
    EXPORTED.append((table, export_it, idle, name := b"dlpack_exchange_api"))
    capsule = new_capsule(ctypes.addressof(table), name, None)
    producer.__class__ = type("WithTable", (Producer,), {"__dlpack_c_exchange_api__": capsule})
    return producer


@for_producers("dlpack.capi.attribute", "dlpack.capi.slots")
def required_functions() -> None:
    table = table_of(new_array())
    assert all(table[word] for word in (2, 3, 4, 6)), f"a required function is NULL: {table[2:]}"


@for_producers("dlpack.capi.agrees", "dlpack.capi.errors")
def table_agrees_with_the_method() -> None:
    array = new_array()
    managed = export_by_table(array)
    assert_exported(true_values(array), elements_of(managed))
    assert managed.flags & 1 == export(array).flags & 1, "the table and __dlpack__ differ on READ_ONLY"


@for_producers("dlpack.capi.ownership")
def deleter_of_the_table() -> None:
    assert_no_leak(lambda array: delete(export_by_table(array)), new_array())
    producer, array = Producer(sample()), ctypes.c_void_p()
    calls = count_deletions(producer)
    to_array = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)(table_of(new_array())[4])
    to_array(ctypes.addressof(consume(export(producer))), ctypes.byref(array))
    ctypes.pythonapi.Py_DecRef(array)
    gc.collect()
    assert len(calls) == 1, f"the deleter of an imported tensor has run {len(calls)} times"


@for_consumers("dlpack.capi.ownership", kinds=("", "sums"))
def deletion_after_an_import_by_table() -> None:
    producer = with_a_table(offer(sample()), major=1)
    calls = count_deletions(producer)
    check_import(producer, sample())
    gc.collect()
    assert len(calls) == 1, f"the deleter has run {len(calls)} times"


@for_consumers("dlpack.capi.version")
def table_of_a_newer_major() -> None:
    producer = with_a_table(offer(sample()), major=2)
    error_of(take, producer)
    assert not producer.table_used, "the consumer calls into a table of major version 2"
