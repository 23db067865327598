"""Producers of a buffer: it stays valid until it is released, and then leaves nothing behind."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress

from conformance.probes import Malformed
from conformance.rules.buffer.fields import MEMBERS, SOUND, request
from conformance.rules.buffer.requests import CONTIGUOUS, REQUESTS
from conformance.rules.harness.declare import producer
from conformance.rules.harness.independence import judge_independence
from conformance.rules.harness.lifetime import LEAK_CASES, DroppableArray, find_small_leak
from conformance.rules.harness.sample import Sample
from conformance.verdicts import Harmful, Hazard, Irrelevant, Leak, Refused

LIFETIME = "buffer.lifetime.data"


@producer(LIFETIME, MEMBERS, on=LEAK_CASES, after=SOUND, may_corrupt=True)
def memory_outlives_the_array(sample: Sample) -> None:
    if sample.is_fixed:
        raise Irrelevant("the object cannot be dropped; name a function that makes it")
    _judge_survival(sample, DroppableArray.drop, "the memory is freed while the buffer is held")


@producer(
    "buffer.lifetime.reallocation", MEMBERS, once=True, after=(LIFETIME,), lenient=True, may_corrupt=True
)
def memory_outlives_reallocation(sample: Sample) -> None:
    message = "giving the array new storage frees memory that a buffer points at"
    try:
        _judge_survival(sample, DroppableArray.reallocate, message)
    except Harmful as harm:
        raise Hazard(harm.message, harm.expected, harm.observed) from None


@producer("buffer.export.independent", MEMBERS, once=True, after=(LIFETIME,), may_corrupt=True)
def buffers_share_no_state(sample: Sample) -> None:
    judge_independence(sample, lambda obj: request(obj).layout)


@producer("buffer.export.no-leak", MEMBERS, on=LEAK_CASES, after=(LIFETIME, CONTIGUOUS), may_corrupt=True)
def requests_leave_nothing(sample: Sample) -> None:
    def request_and_release(obj: object) -> None:
        for name in ("PyBUF_FULL_RO", "PyBUF_WRITABLE"):  # the second is refused for most awkward arrays
            with suppress(Refused):
                request(obj, REQUESTS[name])

    if leak := find_small_leak(sample, request_and_release):
        raise Leak("a buffer that is released or refused leaks", "nothing left behind", leak)


def _judge_survival(sample: Sample, event: Callable[[DroppableArray], object], message: str) -> None:
    source = DroppableArray(sample)
    view = request(source.obj)
    members, layout = view.members(), view.layout()
    snapshot = source.snapshot(layout, message)
    event(source)
    source.confirm(layout, snapshot, message)
    with suppress(Malformed):
        if view.members() == members:
            return
    raise Harmful(message, "format, shape and strides as they were", "other bytes")
