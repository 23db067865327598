"""Gives the fitted cases a shape and a type that the subject takes, so that only their strides are news."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace

from conformance.cases import FITTED, Case, fitted
from conformance.rules.harness.sample import Sample
from conformance.verdicts import Outcome, Refused

IMAGES = ((2, 3, 4), (2, 4, 3))
BATCHES = ((2, 3, 4, 4), (2, 4, 4, 3), (2, 3, 2, 4, 3))
_SHAPES = (*IMAGES, *BATCHES, (3, 4), (4, 4), (4, 3), (4, 2), (12,), (3,), (4,))
_DTYPES = (
    *("float32", "float64", "int64", "int32", "uint8", "int16", "uint16"),
    *("float16", "int8", "uint32", "uint64", "complex64", "complex128", "bool"),
)
_PLAIN = [Case(dtype, shape) for shape in _SHAPES for dtype in _DTYPES]

_plain_of_maker: dict[object, Case] = {}


def first_taken(candidates: Iterable[Case], offer: Callable[[Case], object]) -> Case | None:
    """The first that `offer` does not refuse. Any other outcome ends the search; the checks will meet it."""
    with suppress(Outcome):
        for case in candidates:
            with suppress(Refused):
                offer(case)
                return case
    return None


def fit_to_maker(sample: Sample, maker: str) -> Sample:
    """`maker` is the name of the variant that the sample comes from, or "" for `make`."""
    if sample.case is None or sample.case.label not in FITTED:
        return sample
    key = (sample.subject, maker)
    if key not in _plain_of_maker:
        _plain_of_maker[key] = first_taken(_PLAIN, lambda case: sample.build(case.values())) or _PLAIN[0]
    return replace(sample, case=fitted(sample.case.label, _plain_of_maker[key]))
