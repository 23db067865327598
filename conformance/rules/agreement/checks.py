"""An object's protocols, compared with each other. This needs no known values."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import combinations

from conformance import probes
from conformance.probes import Layout, Unreadable
from conformance.rules.dlpack.fields import CAPSULE, STRUCT, VALUE_RULES
from conformance.rules.harness.compare import contrast, is_opaque, same_type, same_values
from conformance.rules.harness.declare import producer
from conformance.rules.harness.sample import Sample
from conformance.rules.interfaces.fields import value_rules
from conformance.subject import ARRAY_INTERFACE, CUDA_ARRAY_INTERFACE, DLPACK
from conformance.verdicts import Broken, Harmful, Irrelevant

VALUES = "protocols.agree.values"


@producer(VALUES, after=(CAPSULE, STRUCT, *VALUE_RULES, *value_rules("ai"), *value_rules("cai")))
def same_values_everywhere(sample: Sample) -> None:
    for names, first, second in _pairs(sample):
        try:
            ours, theirs = first.read(), second.read()
        except Unreadable as error:
            raise Irrelevant(f"the memory cannot be read: {error}") from None
        if not same_values(ours, theirs):
            raise Harmful(f"{names} give different values", *contrast(ours, theirs))


@producer("protocols.agree.dtype", VALUES)
def same_type_everywhere(sample: Sample) -> None:
    for names, first, second in _pairs(sample):
        if not (is_opaque(first.dtype) or is_opaque(second.dtype) or same_type(first.dtype, second.dtype)):
            raise Broken(f"{names} give different types", str(first.dtype), str(second.dtype))


def _pairs(sample: Sample) -> Iterator[tuple[str, Layout, Layout]]:
    layouts = dict(probes.layouts(sample.obj, (ARRAY_INTERFACE, DLPACK, CUDA_ARRAY_INTERFACE)))
    if len(layouts) < 2:
        raise Irrelevant("no case offers two array protocols")
    for first, second in combinations(layouts, 2):
        yield f"{first} and {second}", layouts[first], layouts[second]
