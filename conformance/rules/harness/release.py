"""Whether a consumer lets go of what it imported: not too early, not never, and in every layout."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from conformance.cases import Array, resolve_dtype
from conformance.rules.harness import heap
from conformance.rules.harness.attempt import STRIDE_SCENARIOS, Attempt
from conformance.specimens import Storage
from conformance.verdicts import Harmful, Irrelevant, Lacking, Leak, Unavailable

LAYOUTS = ("empty", "0-d", "fortran", "stepped", "reversed", "read-only", "off-boundary")
"""Scenarios that tend to take paths of their own through an import, such as a copy or an early return."""


def layout_controls(import_rule: str, stride_rule: str, *first: str) -> dict[str, tuple[str, ...]]:
    """For each of `LAYOUTS`, the scenario that shows whether it is imported right at all, after `first`."""
    own = {name: f"{stride_rule if name in STRIDE_SCENARIOS else import_rule}/{name}" for name in LAYOUTS}
    own["off-boundary"] = f"{import_rule}/unaligned"
    return {name: (*first, control) for name, control in own.items()}


def values_of_layout(attempt: Attempt) -> Array:
    """The values for one of `LAYOUTS`, or else the plain ones."""
    plain = attempt.simplest.case
    if attempt.scenario == "read-only" and attempt.writes:
        raise Irrelevant("a read-only array cannot be written")
    cases = {
        "empty": replace(plain, shape=(0, *plain.shape[1:])),
        "read-only": replace(plain, readonly=True),
        "off-boundary": replace(plain, offset=resolve_dtype(plain.dtype).itemsize),
    }
    if len(plain.shape) == 1:
        itemsize = resolve_dtype(plain.dtype).itemsize
        cases |= {
            "stepped": replace(plain, strides=(2 * itemsize,)),
            "reversed": replace(plain, strides=(-itemsize,)),
        }
    return cases.get(attempt.scenario, attempt.case).values()


def note_refusal(attempt: Attempt) -> str:
    """The pass of a clean refusal. For the other layouts, the rules on values and strides show a refusal."""
    note = "the consumer refuses, and keeps nothing"
    if attempt.scenario == "off-boundary":
        raise Lacking(note, "the import")
    return note


def judge_early_release(
    attempt: Attempt, result: object, values: Array, released: Sequence[Storage], message: str
) -> None:
    """Fails if `result` depends on memory that the consumer has `released`.

    Host memory was spoiled at the moment of its release, which shows a use by an operation too.
    """
    if attempt.writes:
        if any(storage.kind == "cpu" and not storage.is_spoiled for storage in released):
            raise Harmful(message, "no write after the release", "a write")
    elif attempt.operation:
        _verify_beside_control(attempt, result, values, message)
    elif released:
        with suppress(Unavailable):
            attempt.read(result)  # lets a copy that is still under way finish
            for storage in released:
                storage.spoil()
            _verify_beside_control(attempt, result, values, message)


def _verify_beside_control(attempt: Attempt, result: object, values: Array, message: str) -> None:
    """The control is the same layout in memory that stays intact."""
    try:
        attempt.verify(result, values, message)
    except Harmful:
        control = attempt.specimen(values)
        try:
            attempt.verify(attempt.take(control), values)
        except Harmful:
            raise Irrelevant("this layout is misread even while its memory is intact") from None
        raise


def judge_small_leaks(attempt: Attempt, source: object) -> None:
    """`source` is a producer that allocates nothing lasting. A specimen would, to record its calls."""
    attempt.require_result()
    attempt.take(source)

    def repeat(count: int) -> None:
        for _ in range(count):
            attempt.take(source)

    if growth := heap.steady_growth(repeat):
        raise Leak("each import leaks memory", "nothing left once the result is gone", growth)
