"""Forms of ordinary arrays that libraries really export, though NumPy's plainest arrays do not have them."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from conformance.cases import compact_strides, resolve_dtype
from conformance.probes import Layout, Unreadable
from conformance.rules.harness import hooks
from conformance.rules.harness.attempt import AccidentalError, Attempt
from conformance.subject import BUFFER
from conformance.verdicts import Broken, Irrelevant, Refused

BOOL_CASES = ("bool", "1-d-bool")
EMPTY_FORMS = {
    "empty-zero-strides": "with strides of 0, as NumPy 2 exports it",
    "empty-sliced": "with the strides of the array that it was sliced from",
    "empty-null-pointer": "with a NULL pointer",
}


def empty_controls(import_rule: str) -> dict[str, tuple[str, ...]]:
    return dict.fromkeys(EMPTY_FORMS, (f"{import_rule}/empty", f"{import_rule}/empty-1-d"))


def judge_empty_form(attempt: Attempt) -> str | None:
    """A consumer may refuse every empty array, but hardly because of fields that lead to no element."""
    plain = attempt.simplest.case
    case = replace(plain, shape=(0, *plain.shape[1:]))
    attempt.imports(case)
    options: dict[str, Any] = {}
    if attempt.scenario == "empty-null-pointer":
        options = {"fields": {"buf": 0}} if attempt.protocol == BUFFER else {"keys": {"data": (0, False)}}
    else:
        step = 0 if attempt.scenario == "empty-zero-strides" else 2 * resolve_dtype(case.dtype).itemsize
        case = replace(case, strides=compact_strides(case.shape, step))
    try:
        return attempt.imports(case, **options)
    except hooks.Unclaimed:
        raise
    except (Refused, AccidentalError) as refusal:
        message = f"the consumer takes an empty array, but not one {EMPTY_FORMS[attempt.scenario]}"
        raise Broken(message, "an empty array", refusal.observed or refusal.message) from None


def judge_exported_bools(layout: Layout) -> None:
    if layout.dtype.kind != "b":
        raise Irrelevant("no case of booleans is exported")
    try:
        largest = int(layout.read().view(np.uint8).max(initial=0))
    except Unreadable as error:
        raise Irrelevant(f"the memory cannot be read: {error}") from None
    if largest > 1:
        raise Broken("a true value is exported as a byte other than 1", "0 or 1", str(largest))


def judge_imported_bools(attempt: Attempt) -> None:
    attempt.require_result()
    values = replace(attempt.simplest.case, dtype="bool").values()
    raw = values.view(np.uint8)
    raw[...] = np.resize(np.array([2, 0, 255, 1, 128], np.uint8), raw.shape)
    specimen = attempt.specimen(values)
    observed = attempt.read(attempt.take(specimen))
    truths = observed.view(np.uint8) != 0 if observed.dtype.kind == "b" else observed != 0
    if truths.shape == raw.shape and (wrong := raw[truths != (raw != 0)]).size:
        raise Broken(
            f"a boolean whose byte is {wrong[0]} changes its truth", str(bool(wrong[0])), str(not wrong[0])
        )
