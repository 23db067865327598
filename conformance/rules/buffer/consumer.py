"""Consumers of a buffer."""

from __future__ import annotations

import gc
from dataclasses import replace

import numpy as np

from conformance.cases import Case
from conformance.rules.harness import forms, release, wide
from conformance.rules.harness.attempt import (
    STRIDE_SCENARIOS,
    VALUE_SCENARIOS,
    AccidentalError,
    Attempt,
    stride_controls,
)
from conformance.rules.harness.declare import consumer
from conformance.rules.harness.writability import WRITABILITY_SCENARIOS, judge_writability
from conformance.verdicts import Irrelevant, Leak, Refused

IMPORTS = "buffer.import.values"
STRIDES = "buffer.strides.bytes"
RELEASES = "buffer.release.once"

_TYPES = ("bool", "byte-swapped", "bytes", "record-packed", "record-nested", "read-only")
# Spellings that NumPy's own buffers do not use, and the scenario that has the same type in the usual one.
_FORMATS = {
    "format-native": (b"@f", "float32", "plain"),
    "format-little-endian": (b"<d", "<f8", "float64"),
    "format-network": (b"!f", ">f4", "byte-swapped"),
    "format-standard-long": (b"=l", "int32", "int32"),
    "format-long-long": (b"q", "int64", "int64"),
    "format-size": (b"n", "intp", "int64"),
}


@consumer(IMPORTS, on=(*VALUE_SCENARIOS, *_TYPES))
def imports_the_values(attempt: Attempt) -> str | None:
    return attempt.imports_the_scenario()


@consumer(
    "buffer.format.matches",
    IMPORTS,
    on=_FORMATS,
    controls={name: (f"{IMPORTS}/{usual}",) for name, (_, _, usual) in _FORMATS.items()},
)
def reads_every_spelling_of_a_format(attempt: Attempt) -> str | None:
    text, dtype, _ = _FORMATS[attempt.scenario]
    return attempt.imports(replace(attempt.simplest.case, dtype=dtype), fields={"format": text})


@consumer(STRIDES, IMPORTS, on=(*STRIDE_SCENARIOS, "odd-stride"), controls=stride_controls(IMPORTS))
def follows_the_strides(attempt: Attempt) -> str | None:
    return attempt.imports()


@consumer("buffer.strides.null", IMPORTS, on="null-strides", lenient=True)
def reads_null_strides_as_c_order(attempt: Attempt) -> str | None:
    return attempt.imports_or_breaks("NULL strides", fields={"strides": None})


@consumer("buffer.import.suboffsets", IMPORTS, on="suboffsets", may_corrupt=True)
def follows_or_refuses_suboffsets(attempt: Attempt) -> None:
    if attempt.writes:
        raise Irrelevant("a write in the wrong place would ruin the table of pointers")
    specimen = attempt.specimen(Case(attempt.simplest.case.dtype, (3, 4)).values())
    values, step = specimen.values, specimen.values.strides[0]
    # Room follows, so that a consumer that takes the pointers for data stays in bounds.
    rows = np.resize(specimen.storage.ptr + step * np.arange(3, dtype=np.intp), 64)
    fields = {"buf": rows.ctypes.data, "strides": (rows.itemsize, values.itemsize), "suboffsets": (0, -1)}
    indirect = attempt.specimen(values, fields=fields)
    result = attempt.take(indirect)
    if isinstance(result, memoryview):
        result = np.array(result.tolist(), values.dtype)
    attempt.verify(result, values, "the suboffsets are ignored")


@consumer(
    "buffer.data.read-only",
    IMPORTS,
    on=WRITABILITY_SCENARIOS,
    controls={"stays-read-only": (f"{IMPORTS}/read-only",)},
)
def keeps_the_read_only_flag(attempt: Attempt) -> str | None:
    return judge_writability(attempt)


@consumer(
    RELEASES,
    IMPORTS,
    on=("released", *release.LAYOUTS, "record-packed"),
    controls=release.layout_controls(IMPORTS, STRIDES, f"{RELEASES}/released")
    | {"record-packed": (f"{RELEASES}/released", f"{IMPORTS}/record-packed")},
)
def releases_each_buffer_when_done(attempt: Attempt) -> str | None:
    holder = [attempt.specimen(release.values_of_layout(attempt), spoil_on_release=True)]
    loans, values = holder[0].loans, holder[0].values
    try:
        result = attempt.take(holder.pop())
    except (Refused, AccidentalError):
        if not loans:
            raise
        what = "a refused"
    else:
        gc.collect()
        released = [loan.storage for loan in loans if loan.releases]
        message = "the buffer is released while its memory is still in use"
        release.judge_early_release(attempt, result, values, released, message)
        del result
        what = "an imported"
    if not attempt.settles(lambda: all(loan.releases for loan in loans)):
        raise Leak(f"{what} buffer is never released", "a call of PyBuffer_Release", "none")
    return release.note_refusal(attempt) if what == "a refused" else None


consumer("buffer.int.wide", IMPORTS, on=wide.WIDE_SCENARIOS, controls=wide.wide_controls(IMPORTS, STRIDES))(
    wide.judge_wide_import
)
consumer("buffer.import.empty-forms", IMPORTS, on=forms.EMPTY_FORMS, controls=forms.empty_controls(IMPORTS))(
    forms.judge_empty_form
)
