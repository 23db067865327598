"""DLPack at the edges of its fields: 64-bit extents, empty arrays and the bytes of booleans."""

from __future__ import annotations

from conformance.rules.dlpack.consumer import IMPORTS
from conformance.rules.dlpack.fields import STRUCT, VALUE_RULES
from conformance.rules.harness import forms, wide
from conformance.rules.harness.declare import consumer, producer
from conformance.rules.harness.sample import Sample

WIDE = "dlpack.tensor.wide"
BOOL_BYTES = "dlpack.dtype.bool-bytes"


@producer(WIDE, STRUCT, once=True, after=VALUE_RULES)
def exports_all_64_bits(sample: Sample) -> str:
    return wide.judge_wide_export(sample, lambda obj: sample.export(obj).layout())


@producer(BOOL_BYTES, STRUCT, on=forms.BOOL_CASES, after=VALUE_RULES)
def booleans_are_zero_or_one(sample: Sample) -> None:
    forms.judge_exported_bools(sample.tensor.layout())


consumer(
    WIDE, IMPORTS, on=wide.WIDE_SCENARIOS, controls=wide.wide_controls(IMPORTS, "dlpack.strides.elements")
)(wide.judge_wide_import)
consumer(BOOL_BYTES, IMPORTS, on="bool-bytes", unless=("dlpack.dtype.bool",))(forms.judge_imported_bools)
consumer(
    "dlpack.import.empty-forms",
    IMPORTS,
    on=("empty-zero-strides", "empty-sliced"),  # dlpack.data.empty-null has the NULL pointer
    controls=forms.empty_controls(IMPORTS),
)(forms.judge_empty_form)
