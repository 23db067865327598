"""Runs a consumer that returns no array, and judges it by its sum or by what it wrote."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from conformance import probes
from conformance.cases import Array
from conformance.operations import Operation
from conformance.probes import Layout
from conformance.rules.harness.compare import contrast, same_values
from conformance.verdicts import Harmful, Hazard, Irrelevant, Unavailable, show

_FILL = 2  # every numeric type holds it exactly
_FLOAT32_EPSILON = 2.0**-23


@dataclass(frozen=True)
class Effect:
    """What one call of an operation did. It holds no specimen, so that it does not prolong one's life.

    observed: the sum, or the values of the array that was to be written.
    fault: what was wrong with it, if anything.
    """

    observed: Array
    fault: tuple[type[Exception], tuple[str, ...]] | None = None

    def judge(self, message: str | None = None) -> None:
        """Raises the finding, if there is one. `message` names its cause better than the effect can."""
        if self.fault:
            finding, (own_message, *details) = self.fault
            raise finding(message if message and finding is Harmful else own_message, *details)


def make_summable(values: Array) -> None:
    """Overwrites `values` with small whole numbers, whose sum is exact in any order and any wide enough type.

    None is 0, so that a missed element shows, and the first needs the type's sign or top bit.
    """
    if not _is_number(values.dtype) or not values.size or values.dtype.kind == "b":
        return
    numbers = (np.arange(values.size) % 7 + 1).astype(values.dtype)
    if values.dtype.kind == "u":
        numbers[0] = 1 << 8 * values.itemsize - 1
    elif values.dtype.name != "float8_e8m0fnu":  # it has no sign
        numbers[0] = -3 + 2j if "complex" in values.dtype.name else -3
    writable, values.flags.writeable = values.flags.writeable, True
    values[...] = numbers.reshape(values.shape)
    values.flags.writeable = writable


def perform(operation: Operation, specimen: Any, writes: bool, partner_of: Callable[[Array], Any]) -> Effect:
    """Calls the operation on `specimen`. Its exception comes through.

    writes: for a copy, whether the specimen is the destination.
    partner_of: makes the other, plain argument of a copy from values.
    """
    values = getattr(specimen, "values", np.zeros(1, np.float32))  # some specimens are no array at all
    if operation.kind == "sums":
        watch = _Watch(specimen)
        total = operation(specimen)
        return watch.unchanged() or _judge_sum(values, total)
    if operation.kind == "fills":
        if not _is_number(values.dtype):
            raise Irrelevant("only arrays of numbers are filled")
        filled = np.full(values.shape, _FILL, values.dtype)
        watch = _Watch(specimen)
        operation(specimen, np.array(_FILL, values.dtype).item())
        return watch.holds(filled)
    other = _other_values(values)
    if writes:
        source, destination, copied = partner_of(other), specimen, other
    else:
        source, destination, copied = specimen, partner_of(other), values
    reading, writing = _Watch(source), _Watch(destination)
    operation(source, destination)
    return reading.unchanged() or writing.holds(copied)


class _Watch:
    """Compares a specimen's memory with what it held before the call."""

    def __init__(self, specimen: Any) -> None:
        self._specimen = specimen
        self._before = specimen.storage.contents() if hasattr(specimen, "storage") else None

    def unchanged(self) -> Effect | None:
        if self._before is None or np.array_equal(self._before, self._specimen.storage.contents()):
            return None
        details = ("the consumer writes to an array that it should only read", "no write", "other bytes")
        return Effect(np.zeros(1), (Harmful, details))

    def holds(self, expected: Array) -> Effect:
        if self._before is None:
            return Effect(expected)
        storage = self._specimen.storage
        layout: Layout = getattr(self._specimen, "layout", storage.layout)
        observed = layout.read()
        strays = storage.changes_outside_the_array(self._before)
        if strays:
            details = ("the consumer writes outside the array", "its elements only", f"{strays} other bytes")
            return Effect(observed, (Harmful, details))
        if 0 in layout.steps and not _is_uniform(expected):
            return Effect(observed, (Irrelevant, ("a broadcast array cannot hold distinct values",)))
        if same_values(expected, observed):
            return Effect(observed)
        if _is_copied_in_memory_order(expected, layout):
            message = "dense arrays of different orders are copied byte for byte, which permutes the values"
            return Effect(observed, (Hazard, (message, *contrast(expected, observed))))
        return Effect(observed, (Harmful, ("the values written are wrong", *contrast(expected, observed))))


def _is_number(dtype: np.dtype[Any]) -> bool:
    return dtype.kind in "biufc" or "float" in dtype.name or "complex" in dtype.name


def _is_uniform(values: Array) -> bool:
    return len({element.tobytes() for element in values.reshape(-1, 1)}) <= 1


def _other_values(values: Array) -> Array:
    """A compact array of the same shape and type that differs from `values` in every element."""
    other = np.array(values, order="C")
    # The lowest bit of the first byte: it cannot make a bool, a character or a number invalid.
    raw = other.reshape(-1).view(np.uint8).reshape(-1, values.itemsize)
    raw[:, 0 if values.dtype.isnative else -1] ^= 1
    return other


def _is_copied_in_memory_order(source: Array, destination: Layout) -> bool:
    """Whether the two are dense, differ in order, and now hold the same bytes, as after an MPI transfer."""
    layouts = (Layout.of(source), destination)
    if any(each.bounds != (each.ptr, each.ptr + source.nbytes) for each in layouts):
        return False
    flat = [replace(each, shape=(each.size,), strides=(source.itemsize,)) for each in layouts]
    return layouts[0].steps != destination.steps and same_values(flat[0].read(), flat[1].read())


def _judge_sum(values: Array, returned: object) -> Effect:
    if not _is_number(values.dtype):
        return Effect(np.zeros(1), (Irrelevant, ("only arrays of numbers have a sum",)))
    total = _as_number(returned)
    if total is None:
        reason = f"the function given to `sums` returns {show(returned, 60)}, which is not one number"
        return Effect(np.zeros(1), (Unavailable, (reason,)))
    numbers = values.astype(object).reshape(-1).tolist() if values.dtype.kind in "biu" else None
    exact = sum(numbers) if numbers is not None else values.astype(np.complex128).sum().item()
    observed = np.array([total], np.complex128)
    if total == exact or _is_explained_by_the_type(values, exact, total):
        return Effect(observed)
    expected = exact if "complex" in values.dtype.name else exact.real
    return Effect(observed, (Harmful, ("the sum is wrong", str(expected), str(total))))


def _as_number(returned: Any) -> complex | None:
    if isinstance(returned, int | float | complex):
        return returned
    with suppress(Exception):
        number = probes.read_values(returned).item()
        if isinstance(number, int | float | complex):
            return number
    return None


def _is_explained_by_the_type(values: Array, exact: complex, total: complex) -> bool:
    """Whether adding in the array's own type, or in float32, could give `total`."""
    dtype, bits = values.dtype, 8 * values.itemsize
    if dtype.kind == "b":
        return total == bool(exact)
    if dtype.kind in "iu" and isinstance(total, int):
        # A sum may wrap in the array's type or in int64, but only if it does not fit there.
        fits = np.iinfo(dtype).min <= exact.real <= min(np.iinfo(dtype).max, (1 << 63) - 1)
        return not fits and (total - int(exact.real)) % (1 << bits) == 0
    magnitudes = np.abs(values.astype(np.complex128))
    epsilon = _FLOAT32_EPSILON if dtype.kind in "iu" or not _is_narrow(dtype) else _epsilon(dtype)
    if (magnitudes.sum() * epsilon <= 2) and np.array_equal(
        values.astype(np.complex128).real % 1, 0 * magnitudes
    ):
        return False  # every partial sum is a whole number that the type holds
    return bool(abs(total - exact) <= magnitudes.sum() * epsilon * values.size**0.5)


def _is_narrow(dtype: np.dtype[Any]) -> bool:
    return dtype.itemsize <= (4 if "complex" in dtype.name else 2)


def _epsilon(dtype: np.dtype[Any]) -> float:
    """The gap above 1, found by trial since `numpy.finfo` knows none of the types of ml_dtypes."""
    gaps = 2.0 ** -np.arange(12)
    return float(gaps[(1 + gaps).astype(dtype).astype(complex) == 1 + gaps].min())
