"""Whether a consumer that returns no array lets go of memory before it has finished with it."""

from __future__ import annotations

from collections.abc import Sequence

from conformance.cases import Array
from conformance.rules.harness.attempt import Attempt
from conformance.specimens import Storage
from conformance.verdicts import Harmful


def judge_use_after_release(
    attempt: Attempt, effect: object, values: Array, released: Sequence[Storage], message: str
) -> None:
    """`released` is memory that was spoiled at the moment of its release, if it is on the host."""
    if not attempt.writes:
        attempt.verify(effect, values, message)
    elif any(storage.kind == "cpu" and not storage.is_spoiled for storage in released):
        raise Harmful(message, "no write after the release", "a write")
