"""Whether a consumer's result is as writable as what it was given."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from typing import Any

from conformance import probes
from conformance.rules.harness.attempt import AccidentalError, Attempt
from conformance.subject import DLPACK
from conformance.verdicts import Harmful, Hazard, Irrelevant, Lacking, Refused

WRITABILITY_SCENARIOS = ("stays-read-only", "stays-writable")


def judge_writability(attempt: Attempt) -> str | None:
    readonly = attempt.scenario == "stays-read-only"
    specimen = attempt.specimen(replace(attempt.simplest.case, readonly=readonly).values())
    if attempt.operation:
        return _judge_operation(attempt, specimen, readonly)
    result = attempt.take(specimen)
    layouts = [layout for _, layout in probes.layouts(result)]
    views = [layout for layout in layouts if specimen.storage.holds(layout.ptr)]
    if layouts and not views:
        return "the consumer copies"
    opinions = {view.readonly for view in views} - {None}
    if not opinions:
        raise Irrelevant("the result does not say whether it is writable")
    if readonly and True not in opinions:
        if attempt.protocol == DLPACK and not _has_read_only_arrays(attempt):
            note = "the flag is ignored, as the standard advises a library with no read-only arrays"
            raise Lacking(note, "read-only views")
        raise Hazard(
            "read-only memory becomes writable", "a read-only view, a copy or a refusal", "a writable view"
        )
    if not readonly and False not in opinions:
        raise Hazard("writable memory becomes read-only", "a writable view", "a read-only view")
    return None


def _has_read_only_arrays(attempt: Attempt) -> bool:
    """Whether the library's own `make` keeps the flag, so that it could have kept it here."""
    with suppress(Exception):
        values = replace(attempt.simplest.case, readonly=True).values()
        made = attempt.subject.make(values) if attempt.subject.make else None
        return any(layout.readonly for _, layout in probes.layouts(made))
    return False


def _judge_operation(attempt: Attempt, specimen: Any, readonly: bool) -> str | None:
    if not (readonly and attempt.writes):
        attempt.verify(attempt.take(specimen), specimen.values)
        return None
    before, note = specimen.storage.contents(), "the consumer writes nothing"
    try:
        attempt.take(specimen)
    except (Refused, AccidentalError) as refusal:
        note = refusal.observed or refusal.message
    if (specimen.storage.contents() != before).any():
        # The array API standard alone lets a consumer ignore the flag, and leaves the rest to its user.
        finding = Hazard if attempt.protocol == DLPACK else Harmful
        raise finding("the consumer writes to read-only memory", "a refusal", "changed values")
    return note
