"""Arrays whose extent or stride needs more than 32 bits, and which cost next to no memory.

Each is empty, or broadcast from one element, or lies in address space of which only the ends are written. A
library that copied one whole would need gigabytes. So each form is first tried in a narrow version, which is
also the control: the wide one follows only if the library got that right without spelling it out.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from conformance import guarded, probes
from conformance.cases import Array, Case, address_of, compact_strides, extent, resolve_dtype
from conformance.probes import Layout, Malformed, Unreadable
from conformance.rules.harness.attempt import Attempt
from conformance.rules.harness.compare import contrast, same_values
from conformance.rules.harness.sample import Sample
from conformance.verdicts import Harmful, Irrelevant, Lacking, Refused, Unavailable

WIDE_SCENARIOS = ("wide-empty", "wide-extent", "wide-stride")

_NARROW = 64
_WIDE = (1 << 32) + _NARROW  # cut to 32 bits, it leads to memory that is there, and wrong
_MESSAGES = {
    "empty": "an extent beyond 32 bits comes out wrong",
    "broadcast": "an extent beyond 32 bits comes out wrong",
    "dense": "an extent beyond 32 bits comes out wrong",
    "stride": "a stride beyond 32 bits comes out wrong",
}


def wide_controls(import_rule: str, stride_rule: str) -> dict[str, tuple[str, ...]]:
    return {
        "wide-empty": (f"{import_rule}/empty",),
        "wide-extent": (f"{stride_rule}/broadcast",),
        "wide-stride": (f"{stride_rule}/padded-rows",),
    }


def judge_wide_export(sample: Sample, layout_of: Callable[[Any], Layout]) -> str:
    """`layout_of` exports one of the subject's arrays, and raises `Refused` if that is declined."""
    if sample.case is None:
        raise Irrelevant("needs a `make(values)`")
    passed, refusals = [], {}
    for form in _MESSAGES:
        try:
            narrow = _values(form, sample.case, _NARROW)
            control = layout_of(array := sample.build(narrow))
            is_cheap = control.ptr == address_of(narrow) or (
                form in ("empty", "broadcast") and not any(control.steps)
            )
            if not is_cheap or _difference(narrow, control):
                continue
        except (Refused, Malformed):
            continue
        wide = _values(form, sample.case, _WIDE)
        try:
            array = sample.build(wide)
            if difference := _difference(wide, layout_of(array)):
                raise Harmful(_MESSAGES[form], *difference)
            passed.append(form)
        except Malformed as error:
            raise Harmful(_MESSAGES[form], f"shape {wide.shape}", error.observed or error.message) from None
        except Refused as refusal:
            refusals[form] = refusal.message
    if reason := next(iter(refusals.values()), None):
        raise Lacking(reason, *(f"wide-{form}" for form in refusals)) if passed else Refused(reason)
    if not passed:
        raise Irrelevant("`make` would copy a wide array whole")
    return f"tried as: {', '.join(passed)}"


def judge_wide_import(attempt: Attempt) -> None:
    if attempt.scenario == "wide-extent":
        _judge_wide_view(attempt)
        return
    form, plain = attempt.scenario.removeprefix("wide-"), attempt.simplest.case
    if form == "empty":
        attempt.require_result()  # a kernel may loop over the long axis first
    elif attempt.kind != "cpu":
        raise Irrelevant("device memory cannot be reserved without using it")
    for length in (_NARROW, _WIDE):
        values = _values(form, plain, length)
        specimen = attempt.specimen(values)
        result = attempt.take(specimen)
        try:
            attempt.verify(result, values, _MESSAGES[form])
        except Harmful:
            if length == _NARROW:
                raise Irrelevant("another rule reports that such a layout is read wrong") from None
            raise
        layout = None if attempt.operation else attempt.layout_of(result)
        if layout and layout.size and not specimen.storage.holds(layout.ptr) and not layout.is_compact("C"):
            raise Irrelevant("the consumer copies the gaps between elements too")


def _judge_wide_view(attempt: Attempt) -> None:
    attempt.require_result()
    for form in ("broadcast", "dense") if attempt.kind == "cpu" else ("broadcast",):
        if not (protocols := _protocols_that_share(attempt, _values(form, attempt.simplest.case, _NARROW))):
            continue
        values = _values(form, attempt.simplest.case, _WIDE)
        specimen = attempt.specimen(values)
        result = attempt.take(specimen)
        differences = [_difference(values, layout) for _, layout in probes.layouts(result, protocols)]
        if not differences:
            shape = tuple(getattr(result, "shape", values.shape))
            if shape == values.shape:
                raise Unavailable("the result does not export so large an array")
            differences = [(f"shape {values.shape}", f"shape {shape}")]
        if all(differences):
            raise Harmful(_MESSAGES[form], *differences[0] or ())
        return
    raise Irrelevant("the consumer would copy a wide array whole")


def _protocols_that_share(attempt: Attempt, values: Array) -> list[str]:
    """Those by which the consumer's result shows the specimen's own memory, and shows it right."""
    with suppress(Refused):
        specimen = attempt.specimen(values)
        result = attempt.take(specimen)
        return [
            protocol
            for protocol, layout in probes.layouts(result)
            if specimen.storage.holds(layout.ptr) and not _difference(values, layout)
        ]
    return []


def _values(form: str, plain: Case, length: int) -> Array:
    """An array of the plain case's type, with as many axes, and with `length` as one extent or stride."""
    dtype, ones = resolve_dtype(plain.dtype), (1,) * max(len(plain.shape) - 1, 0)
    shapes = {"empty": (0, *ones[1:], length), "stride": (2, *plain.shape[1:])}
    shape = shapes.get(form, (*ones, length))
    strides = compact_strides(shape, dtype.itemsize)
    if form == "broadcast":
        strides = (*strides[:-1], 0)
    elif form == "stride":
        strides = (length * dtype.itemsize, *strides[1:])
    try:
        block = guarded.reserve(max(extent(shape, strides, dtype.itemsize)[1], 1))
    except OSError as error:
        raise Unavailable(f"the address space for a wide array cannot be reserved: {error}") from None
    values: Array = np.ndarray(shape, dtype, block, 0, strides)
    if form == "stride":
        values[...] = Case(plain.dtype, shape).values()
    elif math.prod(shape):
        values[..., 0], values[..., -1] = Case(plain.dtype, (2,)).values()
    return values


def _difference(values: Array, layout: Layout) -> tuple[str, str] | None:
    """Compares the shapes, and the first and the last element."""
    if layout.shape != values.shape:
        return f"shape {values.shape}", f"shape {layout.shape}"
    if not values.size:
        return None
    try:
        expected, observed = _ends(Layout.of(values)), _ends(layout)
    except Unreadable:
        return f"byte strides {values.strides}", f"{layout.strides}, which lead to memory that is not mapped"
    if same_values(expected, observed):
        return None
    first, second = contrast(expected, observed)
    return f"{first} of the two ends", f"{second}, by byte strides {layout.strides}"


def _ends(layout: Layout) -> Array:
    last = sum((length - 1) * stride for length, stride in zip(layout.shape, layout.strides, strict=True))
    return replace(layout, shape=(2,), strides=(last,)).read()
