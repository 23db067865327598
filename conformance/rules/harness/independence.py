"""Whether one export is disturbed by another, as when all share one array for their shapes."""

from __future__ import annotations

import gc
from collections.abc import Callable
from typing import Any

from conformance.cases import Array, Case
from conformance.probes import Layout, Malformed, Unreadable
from conformance.rules.harness.compare import contrast, same_values
from conformance.rules.harness.sample import Sample
from conformance.verdicts import Harmful, Irrelevant, Refused

Look = Callable[[], Layout]
"""Holds one export, and reads anew what it says."""


def judge_independence(sample: Sample, export: Callable[[Any], Look]) -> None:
    if sample.case is None:
        raise Irrelevant("needs a `make(values)`")
    try:
        other = sample.build(Case(sample.case.dtype, tuple(n + 1 for n in sample.case.shape)).values(1))
    except Refused:
        other = sample.build(sample.case.values(1))
    look = export(sample.obj)
    layout = look()
    try:
        values = layout.read()
    except Unreadable as error:
        raise Irrelevant(f"the memory cannot be read to begin with: {error}") from None
    for obj, which in ((other, "an export of another array"), (sample.obj, "a second export")):
        later = export(obj)
        _confirm(look, layout, values, f"{which} changes an earlier export")
        del later
        gc.collect()
        _confirm(look, layout, values, f"releasing {which} changes an earlier export")


def _confirm(look: Look, layout: Layout, values: Array, message: str) -> None:
    try:
        if (now := look()) != layout:
            raise Harmful(message, _spell(layout), _spell(now))
        observed = now.read()
    except (Malformed, Unreadable) as error:
        raise Harmful(message, _spell(layout), str(error)) from None
    if not same_values(values, observed):
        raise Harmful(message, *contrast(values, observed))


def _spell(layout: Layout) -> str:
    return f"{layout.dtype} of shape {layout.shape} and byte strides {layout.strides} at {layout.ptr:#x}"
