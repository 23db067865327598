"""Whether a consumer's result is as writable as what it was given."""

from __future__ import annotations

from dataclasses import replace

from conformance import probes
from conformance.rules.harness.attempt import Attempt
from conformance.verdicts import Hazard, Irrelevant

WRITABILITY_SCENARIOS = ("stays-read-only", "stays-writable")


def judge_writability(attempt: Attempt) -> str | None:
    readonly = attempt.scenario == "stays-read-only"
    specimen = attempt.specimen(replace(attempt.simplest.case, readonly=readonly).values())
    result = attempt.take(specimen)
    layouts = [layout for _, layout in probes.layouts(result)]
    views = [layout for layout in layouts if specimen.storage.holds(layout.ptr)]
    if layouts and not views:
        return "the consumer copies"
    opinions = {view.readonly for view in views} - {None}
    if not opinions:
        raise Irrelevant("the result does not say whether it is writable")
    if readonly and True not in opinions:
        raise Hazard(
            "read-only memory becomes writable", "a read-only view, a copy or a refusal", "a writable view"
        )
    if not readonly and False not in opinions:
        raise Hazard("writable memory becomes read-only", "a writable view", "a read-only view")
    return None
