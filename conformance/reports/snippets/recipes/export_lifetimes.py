"""Recipes for how long a producer's memory lasts."""

import ctypes
import gc
from typing import Any

from conformance.reports.snippets.recipes import for_producers
from conformance.reports.snippets.recipes.arrays import assert_no_leak, assert_same, error_of
from conformance.reports.snippets.recipes.capsules import (
    address,
    consume,
    delete,
    elements_of,
    export,
    exports,
    name_of,
    unpack,
)
from conformance.reports.snippets.recipes.given import ATTRIBUTE, new_array, reallocate, values_at


@for_producers("dlpack.lifetime.data", saying="legacy capsule")
def legacy_copy_outlives_the_array() -> None:
    array = new_array()
    before, managed = elements_of(export(array)), unpack(array.__dlpack__(copy=True))
    del array
    gc.collect()
    later = [unpack(new_array().__dlpack__(copy=True)) for _ in range(64)]
    assert address(managed) not in map(address, later), "a new copy got an export's memory"
    assert_same(before, elements_of(managed))


@for_producers("dlpack.lifetime.data")
def memory_outlives_the_array() -> None:
    array = new_array()
    live = [(managed, address(managed), elements_of(managed)) for managed in exports(array)]
    del array
    gc.collect()
    for managed, start, before in live:
        assert_same(before, elements_of(managed))
        later = [(other := new_array(), export(other)) for _ in range(64)]
        assert start not in [address(each) for _, each in later], "a new array got an export's memory"


@for_producers("dlpack.lifetime.reallocation")
def memory_outlives_reallocation() -> None:
    array = new_array()
    managed = export(array)
    before = elements_of(managed)
    error_of(reallocate, array)  # declining is as good as keeping the memory
    later = [export(new_array()) for _ in range(64)]
    assert address(managed) not in map(address, later), "a new array got the export's memory"
    assert_same(before, elements_of(managed))


@for_producers("dlpack.capsule.name-static")
def name_outlives_the_array() -> None:
    array = new_array()
    capsule = export(array).capsule
    before = name_of(capsule)
    del array
    gc.collect()
    assert name_of(capsule) == before, "the capsule's name is freed with the array"


@for_producers("dlpack.capsule.pending-exception")
def exception_in_flight() -> None:
    array = new_array()
    error = error_of(lambda: [export(array).capsule, 1 / 0])  # the capsule dies as the exception unwinds
    assert isinstance(error, ZeroDivisionError), f"ZeroDivisionError has become {error!r}"


@for_producers("dlpack.capsule.used-pending-exception")
def exception_in_flight_past_a_used_capsule() -> None:
    managed = export(new_array())
    capsules = [managed.capsule]
    consume(managed)
    error = error_of(lambda: [capsules.pop(), 1 / 0])  # the capsule dies as the exception unwinds
    assert isinstance(error, ZeroDivisionError), f"ZeroDivisionError has become {error!r}"


@for_producers("dlpack.export.no-leak", "dlpack.export.refusal-leak")
def exports_leave_nothing() -> None:
    def export_and_drop(array: Any) -> None:
        error_of(array.__dlpack__)
        for keywords in ({}, {"copy": True}, {"dl_device": (4, 0)}):
            error_of(array.__dlpack__, max_version=(1, 3), **keywords)

    assert_no_leak(export_and_drop, new_array())


@for_producers("ai.dict.no-leak", "cai.dict.no-leak")
def dicts_leave_nothing() -> None:
    assert_no_leak(lambda array: getattr(array, ATTRIBUTE), new_array())


@for_producers("dlpack.capsule.destructor")
def destructor() -> None:
    assert_no_leak(lambda array: list(exports(array)), new_array())
    for managed in map(consume, exports(new_array())):
        delete(managed)  # a second deletion, if the destructor ignores the capsule's new name


@for_producers("dlpack.deleter.releases", "dlpack.deleter.present")
def deleter() -> None:
    assert_no_leak(lambda array: list(map(delete, map(consume, exports(array)))), new_array())


@for_producers("dlpack.deleter.gil")
def deleter_without_the_gil() -> None:
    for managed in [consume(managed) for managed in exports(new_array())]:
        delete(managed, ctypes.CFUNCTYPE)  # which, unlike PYFUNCTYPE, releases the GIL


@for_producers("dlpack.deleter.thread")
def deleter_on_a_native_thread() -> None:
    libc, thread = ctypes.CDLL(None), ctypes.c_void_p()
    for managed in [consume(managed) for managed in exports(new_array())]:
        libc.pthread_create(
            ctypes.byref(thread), None, ctypes.c_void_p(managed.deleter), ctypes.byref(managed)
        )
        libc.pthread_join(thread, None)


@for_producers("dlpack.deleter.finalized")
def deleter_after_shutdown() -> None:
    managed = consume(export(new_array()))
    at_exit = ctypes.CDLL(None)["__cxa_atexit"]  # its functions run once the interpreter is gone
    at_exit(ctypes.c_void_p(managed.deleter), ctypes.byref(managed), None)


@for_producers("ai.data.lifetime", "cai.data.lifetime")
def memory_lasts_as_long_as_the_object() -> None:
    array = new_array()
    keys = dict(getattr(array, ATTRIBUTE))
    before = values_at(keys)
    getattr(array, ATTRIBUTE)
    gc.collect()
    assert_same(before, values_at(keys))
    later = [(other := new_array(), getattr(other, ATTRIBUTE)["data"]) for _ in range(64)]
    assert keys["data"] not in [data for _, data in later], "a new array got this one's memory"
