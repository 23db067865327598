"""Recipes for `__array_struct__`."""

import ctypes
import gc
import types
from typing import Any

import numpy as np

from conformance.reports.snippets.recipes import for_consumers, for_producers
from conformance.reports.snippets.recipes.arrays import assert_exported, assert_same, error_of
from conformance.reports.snippets.recipes.capsules import destructor_of, pointer_of
from conformance.reports.snippets.recipes.given import (
    check_import,
    new_array,
    reallocate,
    sample,
    true_values,
)


def view_of_struct(capsule: Any) -> Any:
    return np.asarray(types.SimpleNamespace(__array_struct__=capsule))


@for_producers("ai.struct.capsule")
def struct_holds_its_owner() -> None:
    array = new_array()
    capsule, expected = array.__array_struct__, true_values(array).copy()
    assert destructor_of(capsule), "the capsule has no destructor"
    assert_exported(expected, view_of_struct(capsule))
    del array
    gc.collect()
    later = [view_of_struct(new_array().__array_struct__) for _ in range(64)]
    view = view_of_struct(capsule)
    assert view.ctypes.data not in [each.ctypes.data for each in later], "a new array got the memory"
    assert_exported(expected, view)


@for_producers("ai.struct.no-realloc")
def struct_outlives_reallocation() -> None:
    array = new_array()
    view = view_of_struct(array.__array_struct__)
    before = view.copy()
    error_of(reallocate, array)  # declining is as good as keeping the memory
    later = [np.full_like(before, 99) for _ in range(64)]
    assert_same(before, view)
    del later


@for_consumers("ai.struct.descr-flag")
def descr_without_its_flag() -> None:
    values = sample()
    capsule, descr = values.__array_struct__, [("", f"|S{values.itemsize}")]
    words = (ctypes.c_size_t * 7).from_address(pointer_of(capsule, None))
    words[6] = id(descr)  # the flag 0x800 stays clear, so this member means nothing
    try:
        check_import(types.SimpleNamespace(__array_struct__=capsule), values)
    finally:
        words[6] = 0
