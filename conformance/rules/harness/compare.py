"""Compares exported values with true ones, and names the field that is to blame."""

from __future__ import annotations

import sys
from collections.abc import Sized
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from conformance import probes
from conformance.cases import STANDARD, Array, address_of
from conformance.probes import Layout, Unreadable
from conformance.rules.harness.sample import Sample
from conformance.verdicts import Harmful, Hazard, Irrelevant, Unavailable, show
from interop import driver

Cause = Literal["shape", "dtype", "byte order", "strides", "pointer", "values"]

_UNMAPPED = ("readable memory", "memory that is not mapped")
_CAST_OR_MISLABELLED = (
    "the type changes its sign, in `make` or in the export; give the Subject a `read` to tell"
)
_MESSAGES: dict[Cause, str] = {
    "shape": "the exported shape is not the array's",
    "dtype": "the exported type is not the array's, so the values read wrong",
    "byte order": "the bytes are not in the order that the export claims",
    "strides": "the exported strides lead to the wrong elements",
    "pointer": "the export does not point at the first element",
    "values": "the exported memory does not hold the array's values",
}


@dataclass(frozen=True)
class Difference:
    cause: Cause
    expected: str
    observed: str
    doubt: str = ""
    """Why the export may yet be right."""


def is_opaque(dtype: np.dtype[Any]) -> bool:
    return dtype.type is np.void and not dtype.names


def may_be_raw_bits(reading: Array, dtype: np.dtype[Any]) -> bool:
    """For a type that NumPy lacks, a library's `numpy()` may give just the bits, as unsigned integers."""
    return dtype.isbuiltin == 2 and (reading.dtype.kind == "u" or is_opaque(reading.dtype))


def same_type(first: np.dtype[Any], second: np.dtype[Any]) -> bool:
    """Whether they differ at most in byte order."""
    return first.newbyteorder("=") == second.newbyteorder("=")


def same_values(first: Array, second: Array) -> bool:
    return first.shape == second.shape and not _mismatches(first, second).any()


def contrast(expected: Array, observed: Array) -> tuple[str, str]:
    """The first point at which two arrays differ, as the two halves of a finding."""
    if expected.shape != observed.shape:
        return f"shape {expected.shape}", f"shape {observed.shape}"
    index = tuple(int(i) for i in np.argwhere(np.atleast_1d(_mismatches(expected, observed)))[0])
    index = index[: expected.ndim]
    halves = [f"{_spell(side, index)} ({side.dtype.name})" for side in (expected, observed)]
    # They may differ only in digits that a narrow type does not print.
    if _spell(expected, index) == _spell(observed, index):
        halves[1] = f"{observed[index].item()} ({observed.dtype.name})"
    return f"{halves[0]} at {list(index)}", halves[1]


def _spell(array: Array, index: tuple[int, ...]) -> str:
    """NumPy makes a character of any four bytes, and Python cannot encode a string of invalid ones."""
    element = array[tuple(slice(at, at + 1) for at in index) or None].reshape(())
    return f"bytes {element.tobytes().hex(' ', -4)}" if _has_invalid_text(element) else str(element[()])


def _has_invalid_text(array: Array) -> bool:
    if array.dtype.names:
        return any(_has_invalid_text(array[name]) for name in array.dtype.names)
    if array.dtype.kind != "U" or not array.size:
        return False
    codes = np.frombuffer(array.tobytes(), np.dtype(np.uint32).newbyteorder(array.dtype.byteorder))
    return bool((codes > sys.maxunicode).any())


def blame(sample: Sample, layout: Layout, *causes: Cause) -> None:
    """Fails if the export is wrong for one of `causes`. Another cause is left to its own rule."""
    difference = diagnose(sample, layout)
    if difference and difference.cause in causes:
        finding = Hazard if difference.doubt else Harmful
        raise finding(
            difference.doubt or _MESSAGES[difference.cause], difference.expected, difference.observed
        )
    if difference:
        raise Irrelevant(f"another rule reports that {_MESSAGES[difference.cause]}")


def diagnose(sample: Sample, layout: Layout) -> Difference | None:
    truth = sample.truth
    if truth is None:
        if _read_or_skip(layout) is None:
            if _read_or_skip(replace(layout, shape=(), strides=())) is None:
                return Difference("pointer", *_UNMAPPED)
            if not layout.on_device:  # there, the allocation's bounds tell more
                return Difference("strides", *_UNMAPPED)
        raise Irrelevant("the true values are unknown; name a `make(values)` or give the Subject a `read`")
    if np.ma.is_masked(sample.reading):
        raise Irrelevant("masked elements have no true value")
    if truth.shape != layout.shape:
        if not _make_reshaped(sample, truth, layout):
            return Difference("shape", show(truth.shape), show(layout.shape))
        truth = truth.reshape(layout.shape)
    if (
        may_be_raw_bits(truth, layout.dtype)
        and sample.values is not None
        and sample.values.dtype == layout.dtype
    ):
        truth = sample.values
    observed = _read_or_skip(layout)
    if observed is not None and (same_values(truth, observed) or _make_converted(sample, layout, observed)):
        return None
    if layout.ptr == 0 and layout.size:
        return Difference("pointer", "the address of the first element", "NULL")
    expected, seen = _UNMAPPED if observed is None else contrast(truth, observed)
    cause = _find_cause(sample, truth, layout)
    if (
        cause in ("strides", "dtype", "values")
        and observed is not None
        and _exports_small_numbers(sample, layout)
    ):
        cause = _cause_that_depends_on_the_values(sample, truth, layout)
    if cause == "strides":
        seen += f", by byte strides {layout.strides}"
    if cause == "byte order" and sample.reading is None:
        seen += " (or `make` itself misread the bytes; a `read` in the Subject would tell)"
    return Difference(cause, expected, seen, _CAST_OR_MISLABELLED * _may_be_a_cast(sample, truth, layout))


def own_attribute(obj: object, name: str) -> Any:
    try:
        return getattr(obj, name)
    except Exception:
        return None


def admits_dtype(obj: object, dtype: np.dtype[Any]) -> bool:
    """Whether the object itself claims to be of that type, in whatever notation its library has."""
    return str(own_attribute(obj, "dtype")).rpartition(".")[2] == dtype.name


def _read_or_skip(layout: Layout) -> Array | None:
    try:
        return layout.read()
    except Unreadable:
        if layout.on_device and not driver.available():
            raise Unavailable(f"reading device memory needs a GPU: {driver.unavailable_reason()}") from None
        return None


def _find_cause(sample: Sample, truth: Array, layout: Layout) -> Cause:
    if layout.dtype != truth.dtype and layout.dtype.newbyteorder() == truth.dtype:
        with suppress(Unreadable):
            if same_values(truth, replace(layout, dtype=truth.dtype).read()):
                return "byte order"
    first = None
    with suppress(Unreadable):
        first = replace(layout, shape=(), strides=()).read()
    if first is not None and same_values(truth.reshape(-1)[:1].reshape(()), first):
        return "values" if layout.packed_bits else "strides"
    if not same_type(layout.dtype, truth.dtype) and first is not None:
        return "dtype"
    is_displaced = (
        sample.values is not None and sample.wraps(layout) and layout.ptr != address_of(sample.values)
    )
    return "pointer" if first is None or is_displaced else "values"


def _exports_small_numbers(sample: Sample, layout: Layout) -> bool:
    """The control: the same layout, with values that every type holds. If it is right, so are the strides."""
    if sample.case is None or sample.values is None or sample.values.dtype.kind not in "iuf":
        return False
    values = replace(sample.case, readonly=False).values()
    values[...] = (np.arange(values.size) % 100 + 1).reshape(values.shape)
    values.flags.writeable = not sample.case.readonly
    with suppress(Exception):
        # Only exports that have the suspect's type and strides can speak for it.
        twins = [
            other
            for _, other in probes.layouts(sample.build(values))
            if (other.dtype, other.steps) == (layout.dtype, layout.steps)
        ]
        return bool(twins) and all(same_values(values, twin.read()) for twin in twins)
    return False


def _cause_that_depends_on_the_values(sample: Sample, truth: Array, layout: Layout) -> Cause:
    if same_type(truth.dtype, layout.dtype):
        return "values"
    if sample.reading is None and not sample.wraps(layout) and not _relabels(truth.dtype, layout.dtype):
        raise Irrelevant("`make` converts the values to another type; give the Subject a `read`")
    return "dtype"


def _relabels(first: np.dtype[Any], second: np.dtype[Any]) -> bool:
    """Casting between signed and unsigned gives the same bits as mislabelling them."""
    return {first.kind, second.kind} == {"i", "u"} and first.itemsize == second.itemsize


def _may_be_a_cast(sample: Sample, truth: Array, layout: Layout) -> bool:
    """Whether `make` took a copy, and nothing tells if it changed the sign of the type or the export did."""
    is_told = sample.reading is not None or sample.wraps(layout) or admits_dtype(sample.obj, truth.dtype)
    if is_told or not _relabels(truth.dtype, layout.dtype):
        return False
    observed = _read_or_skip(layout)
    return observed is not None and same_values(truth, observed.astype(truth.dtype))


def _make_reshaped(sample: Sample, truth: Array, layout: Layout) -> bool:
    """Whether it was `make`, and not the export, that changed the shape."""
    if sample.reading is not None:
        return False
    own = own_attribute(sample.obj, "shape")
    if own is None and isinstance(sample.obj, Sized) and layout.shape == (truth.size,):
        own = (len(sample.obj),)  # a flat container, such as array.array
    if isinstance(own, tuple | list):
        if tuple(own) == layout.shape and truth.size != layout.size:
            raise Irrelevant("`make` changes the number of elements; give the Subject a `read`")
        return tuple(own) == layout.shape
    # np.ascontiguousarray, the usual way to compact an input, also gives a scalar one axis.
    return (truth.shape, layout.shape) == ((), (1,)) and _compacts_input(sample)


def _compacts_input(sample: Sample) -> bool:
    other = Sample(sample.subject, sample.factory, STANDARD["stepped"])
    with suppress(Exception):
        return not any(other.wraps(layout) for _, layout in probes.layouts(other.obj))
    return False


def _make_converted(sample: Sample, layout: Layout, observed: Array) -> bool:
    """Whether it was `make`, and not the export, that changed the type."""
    truth = sample.truth
    if sample.reading is not None or truth is None or same_type(truth.dtype, observed.dtype):
        return False
    admitted = admits_dtype(sample.obj, observed.dtype)
    if admitted or not (_relabels(truth.dtype, observed.dtype) or sample.wraps(layout)):
        with suppress(TypeError, ValueError):
            if same_values(truth.astype(observed.dtype).reshape(observed.shape), observed):
                return True
    if admitted:
        raise Irrelevant("`make` reinterprets the values; give the Subject a `read`")
    return False


def _mismatches(first: Array, second: Array) -> Array:
    if is_opaque(first.dtype) or is_opaque(second.dtype):
        if first.itemsize != second.itemsize:
            return np.ones(first.shape, bool)
        # Compared in the known type, if there is one, since padding may hold anything.
        dtype = second.dtype if is_opaque(first.dtype) else first.dtype
        first, second = (side.view(dtype) for side in (first, second))
    if first.dtype.names or second.dtype.names:
        names = first.dtype.names or ()
        if not names or not set(names) <= set(second.dtype.names or ()):
            return np.ones(first.shape, bool)
        fields = [_mismatches(first[name], second[name]) for name in names]
        return np.asarray(np.any([f.any(axis=tuple(range(first.ndim, f.ndim))) for f in fields], axis=0))
    if not same_type(first.dtype, second.dtype) and (_has_invalid_text(first) or _has_invalid_text(second)):
        return np.ones(first.shape, bool)
    are_times = first.dtype.kind == second.dtype.kind in "mM"
    if not are_times and not same_type(first.dtype, second.dtype):
        # Python numbers compare exactly, where NumPy would round both sides to a common type.
        first, second = first.astype(object), second.astype(object)
    return np.asarray((first != second) & ((first == first) | (second == second)), bool)
