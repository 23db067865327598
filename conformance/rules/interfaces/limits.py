"""The two interfaces at the edges of their keys: 64-bit extents, empty arrays, booleans and records."""

from __future__ import annotations

from conformance.probes import interface
from conformance.rules.harness import forms, wide
from conformance.rules.harness.attempt import Attempt
from conformance.rules.harness.compare import is_opaque
from conformance.rules.interfaces.consumer import for_both
from conformance.rules.interfaces.fields import InterfaceExport, interface_producer
from conformance.verdicts import Broken, Irrelevant

_IMPORTS = "{}.import.values"
_RECORDS = ("record", "record-packed", "record-nested")


@interface_producer("ai.int.wide", "cai.int.wide", reads=True, late=True, once=True)
def exports_all_64_bits(export: InterfaceExport) -> str:
    return wide.judge_wide_export(
        export.sample, lambda obj: interface.layout(obj, export.attribute, export.keys_of(obj))
    )


@interface_producer(
    "ai.typestr.bool-bytes", "cai.typestr.bool-bytes", reads=True, late=True, on=forms.BOOL_CASES
)
def booleans_are_zero_or_one(export: InterfaceExport) -> None:
    forms.judge_exported_bools(export.layout)


@interface_producer(
    "ai.descr.fields", "cai.descr.fields", late=True, on=_RECORDS, after=("{}.descr.format", "{}.descr.size")
)
def records_go_out_with_their_fields(export: InterfaceExport) -> None:
    truth = export.sample.truth
    if truth is None or not truth.dtype.names:
        raise Irrelevant("no case of records is exported")
    if is_opaque(export.layout.dtype):
        raise Broken("a record is exported as opaque bytes", f"fields {truth.dtype.names}", "no fields")


@for_both("descr.fields", on=_RECORDS, controls={name: (f"{_IMPORTS}/{name}",) for name in _RECORDS})
def records_come_in_with_their_fields(attempt: Attempt) -> None:
    attempt.require_result()
    values = attempt.case.values()
    specimen = attempt.specimen(values)
    if is_opaque(attempt.read(attempt.take(specimen)).dtype):
        raise Broken("a record is imported as opaque bytes", f"fields {values.dtype.names}", "no fields")


for_both("int.wide", on=wide.WIDE_SCENARIOS, controls=wide.wide_controls(_IMPORTS, "{}.strides.bytes"))(
    wide.judge_wide_import
)
for_both("typestr.bool-bytes", on="bool-bytes", controls={"bool-bytes": (f"{_IMPORTS}/bool",)})(
    forms.judge_imported_bools
)
for_both("import.empty-forms", on=forms.EMPTY_FORMS, controls=forms.empty_controls(_IMPORTS))(
    forms.judge_empty_form
)
