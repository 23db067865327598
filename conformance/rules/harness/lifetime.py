"""Ways to see whether a producer's memory is freed too early, or never."""

from __future__ import annotations

import ctypes
import gc
import sys
import time
import weakref
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from conformance.cases import Array, Case, address_of, resolve_dtype
from conformance.probes import Layout, Unreadable
from conformance.rules.harness import heap
from conformance.rules.harness.compare import contrast, same_values
from conformance.rules.harness.sample import Sample
from conformance.specimens.storage import require_gpu
from conformance.verdicts import Harmful, Irrelevant, Outcome

LEAK_CASES = (
    *(
        "float32",
        "bool",
        "1-d",
        "1-d-uint8",
        "0-d",
        "empty",
        "empty-1-d",
        "fortran",
        "stepped",
        "stepped-1-d",
    ),
    *("reversed", "broadcast", "unaligned", "odd-stride", "read-only", "read-only-1-d", "byte-swapped"),
    *("record", "datetime", "bfloat16"),
)
"""The cases that tend to take paths of their own through an export, and so to leak on their own."""

_SETTLING_ROUNDS = 25
_REPEATS = 8
_HEAVY_BYTES = 1 << 18


def eventually(
    condition: Callable[[], bool], nudge: Callable[[], object], rounds: int = _SETTLING_ROUNDS
) -> bool:
    """Gives a release that is deferred, to a collection, a thread or the next call, time to happen."""
    for number in range(rounds):
        gc.collect()
        if condition():
            return True
        with suppress(Outcome):
            nudge()
        time.sleep(0.002 * number)
    return condition()


class DroppableArray:
    """A new object of the subject's, which can be dropped to see what then becomes of its memory."""

    def __init__(self, sample: Sample) -> None:
        self._sample = sample
        # Held until the exports exist, so that none of them can land in its memory by chance.
        self._values = sample.case.values() if sample.case else None
        block = None if self._values is None else self._values.base
        self._block = None if block is None else weakref.ref(block)
        self._range = (
            range(0) if block is None else range(address_of(block), address_of(block) + block.nbytes)
        )
        self.obj: Any = sample.build(self._values)

    def drop(self) -> None:
        self.obj = self._values = None
        gc.collect()

    def reallocate(self) -> None:
        """Asks for new storage. Declining, because the old is in use, is as good as keeping it."""
        if self._sample.subject.reallocate is None:
            raise Irrelevant("the Subject has no `reallocate`")
        with suppress(Exception):
            self._sample.subject.reallocate(self.obj)
        gc.collect()

    def watchers(self) -> dict[str, Callable[[], object]]:
        """Weak references to whatever an export may be holding."""
        found: dict[str, Callable[[], object]] = {"its memory": self._block} if self._block else {}
        with suppress(TypeError):
            found["the array"] = weakref.ref(self.obj)
        return found

    def snapshot(self, layout: Layout, message: str) -> Array:
        if layout.size == 0:
            raise Irrelevant("an empty array has no memory")
        try:
            layout.read()
        except Unreadable as error:
            if layout.on_device:
                require_gpu()
            raise Irrelevant(f"the memory cannot be read to begin with: {error}") from None
        self._values = None
        return self._read(layout, message)

    def confirm(self, layout: Layout, snapshot: Array, message: str) -> None:
        """Fails unless the memory still holds `snapshot`, after allocations that would reuse it."""
        self._read(layout, message)
        later_arrays: list[object] = [np.full(snapshot.nbytes, 0xDD, np.uint8) for _ in range(_REPEATS)]
        case = self._sample.case
        with suppress(Outcome):
            later_arrays += [self._sample.build(case.values(seed) if case else None) for seed in (1, 2, 3)]
        now = self._read(layout, message)
        if not same_values(snapshot, now):
            raise Harmful(message, contrast(snapshot, now)[0], "another value: the memory has been reused")

    def _read(self, layout: Layout, message: str) -> Array:
        if self._block and layout.ptr in self._range and self._block() is None:
            raise Harmful(
                message, "memory that is still allocated", "the NumPy array that owns it was collected"
            )
        try:
            return layout.read()
        except Unreadable as error:
            raise Harmful(message, "memory that is still allocated", str(error)) from None


def find_leak(sample: Sample, exercise: Callable[[Any], object]) -> str | None:
    """Says what stays behind when `exercise` is done to an array, and does not stay otherwise."""
    return find_held(sample, exercise) or _heap_growth(sample, exercise)


def find_held(sample: Sample, exercise: Callable[[Any], object]) -> str | None:
    """As `find_leak`, but only for the array itself and the memory that `make` was given."""
    return _reference_drift(sample, exercise) or _survivor(sample, exercise)


def find_small_leak(sample: Sample, exercise: Callable[[Any], object]) -> str | None:
    """As `find_leak`, but in the sample's own layout, and down to a few bytes each time."""

    def repeat(count: int) -> None:
        obj = sample.build()  # a new one, so that what an array gathers while it lives does not count
        for _ in range(count):
            exercise(obj)

    return find_held(sample, exercise) or heap.steady_growth(repeat)


def _reference_drift(sample: Sample, exercise: Callable[[Any], object]) -> str | None:
    obj = sample.build()
    spare_references = [obj] * (2 * _REPEATS)  # so that releasing too often is counted and does not crash
    exercise(obj)
    gc.collect()
    before = sys.getrefcount(obj)
    for _ in range(_REPEATS):
        exercise(obj)
    if not eventually(lambda: sys.getrefcount(obj) < before + _REPEATS, lambda: exercise(sample.build())):
        return "each export leaves a reference to the array behind"
    if sys.getrefcount(obj) <= before - _REPEATS:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(spare_references))
        raise Harmful(
            "the array is released more often than it is held", "a steady reference count", "a falling one"
        )
    return None


def _survivor(sample: Sample, exercise: Callable[[Any], object]) -> str | None:
    control, source = DroppableArray(sample), DroppableArray(sample)
    untouched, watched = control.watchers(), source.watchers()
    exercise(source.obj)
    control.drop()
    source.drop()

    def survivors() -> list[str]:
        return [name for name, ref in watched.items() if ref() is not None and untouched[name]() is None]

    is_freed = eventually(lambda: not survivors(), lambda: exercise(sample.build()))
    return None if is_freed else f"{survivors()[0]} is never freed"


def _heap_growth(sample: Sample, exercise: Callable[[Any], object]) -> str | None:
    """Finds a leaked private copy, which no weak reference can reach."""
    if sample.case is None or heap.bytes_in_use() is None:
        return None
    length = _HEAVY_BYTES // resolve_dtype(sample.case.dtype).itemsize
    heavy = replace(sample, case=Case(sample.case.dtype, (length, *[1] * (len(sample.case.shape) - 1))))

    def growth(action: Callable[[Any], object]) -> int:
        before = heap.bytes_in_use() or 0
        for _ in range(_REPEATS):
            action(heavy.build())
        gc.collect()
        return (heap.bytes_in_use() or 0) - before

    with suppress(Outcome):
        # A cache fills once; only a leak grows round after round.
        if all(growth(exercise) - max(growth(id), 0) > 0.9 * _REPEATS * _HEAVY_BYTES for _ in range(4)):
            return "the heap grows by the size of the array with each export"
    return None
