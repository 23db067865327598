"""Consumers of `__array_interface__`: what they hold besides the exporter, and that they let go of it.

The specification names only the exporter. In practice the memory may belong to the dict, to the buffer in
it, or to the capsule of `__array_struct__`.
"""

from __future__ import annotations

import gc
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

from conformance.cases import Array
from conformance.rules.harness import release
from conformance.rules.harness.attempt import AccidentalError, Attempt
from conformance.rules.harness.declare import consumer
from conformance.specimens import BufferSpecimen
from conformance.verdicts import Broken, Leak, NotOffered, Refused

IMPORTS = "ai.import.values"
HOLDS_EXPORTER = "ai.lifetime.hold-ref"


@consumer("ai.lifetime.hold-dict", IMPORTS, on="owner-in-the-dict", unless=(HOLDS_EXPORTER,))
def holds_the_dict(attempt: Attempt) -> str | None:
    return _judge_temporary(
        attempt, "__array_interface__", lambda array: array.__array_interface__ | {"__ref": array}, "dict"
    )


@consumer("ai.struct.hold-capsule", IMPORTS, on="owner-in-the-capsule", unless=(HOLDS_EXPORTER,))
def holds_the_capsule(attempt: Attempt) -> str | None:
    return _judge_temporary(attempt, "__array_struct__", lambda array: array.__array_struct__, "capsule")


@consumer("ai.lifetime.hold-buffer", IMPORTS, "ai.data.buffer", on="buffer-in-use", unless=(HOLDS_EXPORTER,))
def holds_the_buffer(attempt: Attempt) -> str | None:
    attempt.require_result()
    values = attempt.case.values()
    data = BufferSpecimen(values.reshape(-1).view(np.uint8))
    result = attempt.take(attempt.specimen(values, keys={"data": data}))
    gc.collect()
    if not attempt.shares(result, data.storage):
        return "the consumer copies"
    if all(loan.releases for loan in data.loans):
        raise Broken(
            "the buffer is released while the result views it", "a buffer that stays acquired", "none"
        )
    del result
    if not attempt.settles(lambda: all(loan.releases for loan in data.loans)):
        raise Leak("the buffer is never released", "a release once the result is gone", "none")
    return None


@consumer("ai.import.no-leak", IMPORTS, on="many-imports", unless=(HOLDS_EXPORTER,))
def imports_leave_nothing(attempt: Attempt) -> None:
    values = attempt.case.values()
    release.judge_small_leaks(attempt, _offering("__array_interface__", lambda: values.__array_interface__))


def _offering(attribute: str, make: Callable[[], object]) -> object:
    """An exporter that makes the attribute's value anew each time, and keeps no reference to it."""
    return type("Exporter", (), {attribute: property(lambda _: make())})()


def _judge_temporary(
    attempt: Attempt, attribute: str, wrap: Callable[[Any], object], holder: str
) -> str | None:
    """`wrap` makes the value of `attribute`, which is then all that holds the array that it is given."""
    attempt.require_result()
    storage = attempt.specimen().storage
    temporaries: list[weakref.ref[Array]] = []

    def describe_a_temporary() -> object:
        layout = storage.layout
        array: Array = np.ndarray(layout.shape, layout.dtype, storage.image, layout.ptr - storage.base)
        temporaries.append(weakref.ref(array))
        return wrap(array)

    try:
        result = attempt.take(_offering(attribute, describe_a_temporary))
    except (Refused, AccidentalError):
        if temporaries:
            raise Refused(f"the consumer refuses such a {holder}") from None
    if not temporaries:
        raise NotOffered(f"the consumer does not read {attribute}")
    gc.collect()
    if any(temporary() is not None for temporary in temporaries):
        return None
    if attempt.shares(result, storage):
        message = f"the result views memory that belonged to the {holder}, which is gone"
        raise Broken(message, f"a reference to the {holder}", "none")
    return "the consumer copies"
