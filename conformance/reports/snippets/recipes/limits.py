"""Recipes that are the same for every protocol: wide arrays, booleans, records and shared state."""

import contextlib
import gc
import mmap
from typing import Any

import numpy as np

from conformance.reports.snippets.recipes import for_consumers, for_producers
from conformance.reports.snippets.recipes.arrays import as_numpy, assert_same, error_of, laid_out
from conformance.reports.snippets.recipes.given import (
    check_import,
    make,
    new_array,
    offer,
    read,
    sample,
    take,
    values_at,
    watch,
)
from conformance.reports.snippets.recipes.imports import shares

_WIDE = ("dlpack.tensor.wide", "ai.int.wide", "cai.int.wide", "buffer.int.wide")
_BOOL_BYTES = ("dlpack.dtype.bool-bytes", "ai.typestr.bool-bytes", "cai.typestr.bool-bytes")


def wide_array(form: str, length: int = (1 << 32) + 64) -> Any:
    """`length` is one of its extents or strides. It takes address space, but next to no memory."""
    plain = sample()
    size, ones = plain.itemsize, (1,) * (plain.ndim - 1)
    if form in ("empty", "broadcast"):
        shape = (0, *ones[1:], length) if form == "empty" else (*ones, length)
        strides = (length * size,) * (len(shape) - 1) + (size * (form == "empty"),)
        return laid_out(np.ones(tuple(min(n, 1) for n in shape), plain.dtype), shape, strides, 0)
    unreserved = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | 0x4000  # MAP_NORESERVE
    block = np.frombuffer(mmap.mmap(-1, (length + 1024) * size, unreserved), plain.dtype)
    if form == "dense":
        block[0] = 1
        return block[:length].reshape(*ones, length)
    row = np.ones(plain.shape[1:], plain.dtype)
    values: Any = np.ndarray((2, *row.shape), plain.dtype, block, 0, (length * size, *row.strides))
    values[0], values[1] = row, 2 * row
    return values


def shape_of(array: Any) -> Any:
    keys = getattr(array, "__cuda_array_interface__", {})
    return tuple(getattr(array, "shape", None) or keys.get("shape") or as_numpy(array).shape)


@for_producers(*_WIDE)
def wide_export() -> None:
    for form in ("empty", "broadcast", "dense", "stride"):
        with contextlib.suppress(BufferError, TypeError, ValueError):
            narrow = wide_array(form, 64)
            if narrow.size and watch(make(narrow))()["data"][0] != narrow.ctypes.data:
                continue  # the library would copy gigabytes
            values = wide_array(form)
            keys = watch(array := make(values))()
            assert keys["shape"] == values.shape, f"the shape is {keys['shape']}, not {values.shape}"
            if form == "stride":
                assert keys["strides"] == values.strides, f"the strides are {keys['strides']} bytes"
            del array


@for_consumers(*_WIDE, when="stride")
def wide_stride() -> None:
    values = wide_array("stride")
    check_import(offer(values), values)


@for_consumers(*_WIDE)
def wide_extent() -> None:
    for form in ("broadcast", "dense") if sample().size else ("empty",):
        narrow, values = wide_array(form, 64), wide_array(form)
        if error_of(take, offer(narrow)) or (narrow.size and not shares(take(offer(narrow)), narrow)):
            continue  # the library would copy gigabytes
        shape = shape_of(take(offer(values)))
        assert shape == values.shape, f"the shape is {shape}, not {values.shape}"
        return


@for_producers(*_BOOL_BYTES)
def exported_booleans() -> None:
    look = watch(array := new_array())
    largest = values_at({**look(), "typestr": "|u1", "descr": [("", "|u1")]}).max()
    assert largest <= 1, f"a true value of {type(array).__name__} has the byte {largest}"


@for_consumers(*_BOOL_BYTES)
def imported_booleans() -> None:
    values = sample()
    values.view(np.uint8).flat[:5] = 2, 0, 255, 1, 128
    observed = np.asarray(read(take(offer(values))))
    assert_same(
        values.view(np.uint8) != 0, (observed.view(np.uint8) if observed.dtype == bool else observed) != 0
    )


@for_producers("ai.descr.fields", "cai.descr.fields")
def exported_fields() -> None:
    look = watch(array := new_array())
    assert values_at(look()).dtype.names, f"the records of {type(array).__name__} are opaque bytes"


@for_consumers("ai.descr.fields", "cai.descr.fields")
def imported_fields() -> None:
    assert np.asarray(read(take(offer(sample())))).dtype.names, "the records become opaque bytes"


@for_producers("dlpack.export.independent", "ai.dict.independent", "cai.dict.independent")
@for_producers("buffer.export.independent")
def exports_share_no_state() -> None:
    plain = sample()
    array, other = new_array(), make(np.zeros([length + 1 for length in plain.shape], plain.dtype))
    look = watch(array)
    keys, values = look(), values_at(look())
    for each in (other, array):
        later = watch(each)
        assert look() == keys, f"a later export changes {keys} into {look()}"
        del later
        gc.collect()
        assert look() == keys, f"releasing a later export changes {keys} into {look()}"
        assert_same(values, values_at(keys))
