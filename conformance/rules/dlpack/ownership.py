"""DLPack consumers: taking over a capsule, and letting go of it."""

from __future__ import annotations

import gc
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from conformance.probes import abi, native
from conformance.rules.dlpack.consumer import IMPORTS, LEGACY_ANSWER, require_versioned
from conformance.rules.harness import release
from conformance.rules.harness.attempt import AccidentalError, Attempt
from conformance.rules.harness.declare import consumer
from conformance.specimens import DLPackSpecimen, Export
from conformance.verdicts import (
    Broken,
    Harmful,
    Hazard,
    Irrelevant,
    Refused,
    Slip,
    Unavailable,
    show,
    show_error,
)

RENAME = "dlpack.capsule.rename"
ONCE = "dlpack.deleter.once"
ON_REFUSAL = "dlpack.deleter.on-refusal"

_STRUCTS = {"newest": abi.VERSION, "legacy": None}
_REFUSABLE: tuple[dict[str, Any], ...] = (
    {"code": 99},
    {"bits": 24},
    {"lanes": 3, "shape": (2,), "strides": (1,)},
)
_LAYOUTS = (*release.LAYOUTS, "empty-null-data")
_WILD_POINTER = 8
_EARLY = "the deleter runs while the memory is still in use"


class _ProducersError(BufferError):
    pass


class _Forwarder:
    """Offers a NumPy array through DLPack alone."""

    def __init__(self, values: Any) -> None:
        self._values = values

    def __dlpack__(self, **keywords: Any) -> object:
        return self._values.__dlpack__(**keywords)

    def __dlpack_device__(self) -> object:
        return self._values.__dlpack_device__()


def _controls(first: str) -> dict[str, tuple[str, ...]]:
    null_data = (first, f"{IMPORTS}/empty", "dlpack.data.empty-null/empty-null-data")
    return release.layout_controls(IMPORTS, "dlpack.strides.elements", first) | {
        "empty-null-data": null_data,
        "read-only": (first, "dlpack.flags.read-only-ignored/read-only"),
    }


@consumer(RENAME, IMPORTS, on=_STRUCTS, controls={"legacy": LEGACY_ANSWER})
def renames_the_capsule(attempt: Attempt) -> str | None:
    specimen = _specimen_of_struct(attempt, keep_capsules=True)
    result = attempt.take(specimen)
    export = specimen.exports[-1]
    name, expected = native.capsule_name(export.capsule), b"used_" + export.name
    if name == export.name:
        shares = _shares(attempt, result, export)
        del result
        gc.collect()
        if not shares and not export.deleter_calls:
            return "the consumer copies, and leaves the capsule to its destructor"
        # Whether that frees the memory early, or twice, is for the rule on the deleter to say.
        raise Hazard("the consumed capsule keeps its name", show(expected), show(name, 40))
    if name != expected:
        raise Slip("the consumed capsule is not renamed as it must be", show(expected), show(name, 40))
    return None


@consumer("dlpack.capsule.name-static", IMPORTS, on="name-after-release")
def name_outlives_the_result(attempt: Attempt) -> None:
    specimen = attempt.specimen(keep_capsules=True)
    result = attempt.take(specimen)
    capsule = specimen.exports[-1].capsule
    name = native.capsule_name(capsule)
    del result
    gc.collect()
    if native.capsule_name(capsule) != name:
        raise Broken("the capsule's new name is freed with the result", show(name), "other bytes")


@consumer(
    ONCE,
    IMPORTS,
    on=_STRUCTS,
    added=dict.fromkeys(_LAYOUTS, 2),
    controls={"legacy": LEGACY_ANSWER, **_controls(f"{ONCE}/newest")},
)
def deletes_once_when_done(attempt: Attempt) -> None:
    make = _specimen_of_struct if attempt.scenario in _STRUCTS else _specimen_of_layout
    judge_deletion(attempt, [make(attempt, spoil_on_delete=True)])


@consumer(
    ON_REFUSAL,
    IMPORTS,
    on="refused-tensor",
    added=dict.fromkeys(_LAYOUTS, 2),
    after=(ONCE, "dlpack.dtype.known-code"),
    controls=_controls(f"{ON_REFUSAL}/refused-tensor"),
)
def deletes_what_it_refuses(attempt: Attempt) -> None:
    if attempt.scenario in _LAYOUTS:
        specimens: Iterable[DLPackSpecimen] = [_specimen_of_layout(attempt)]
    else:
        specimens = (attempt.specimen(fields=fields) for fields in _REFUSABLE)
    for specimen in specimens:
        try:
            attempt.take(specimen)
        except (Refused, AccidentalError):
            break
    else:
        raise Irrelevant("the consumer refuses none of the odd tensors")
    _judge_count(attempt, specimen.exports, "a refused tensor")


@consumer("dlpack.import.no-leak", IMPORTS, on="many-imports", unless=(ONCE,))
def imports_leave_nothing(attempt: Attempt) -> None:
    if attempt.group:
        raise Irrelevant("needs a consumer of host memory")
    release.judge_small_leaks(attempt, _Forwarder(attempt.case.values()))


@consumer(
    "dlpack.capsule.used-pending-exception",
    IMPORTS,
    on="dropped-while-raising",
    after=(ONCE,),
    lenient=True,
    may_corrupt=True,
)
def result_keeps_a_pending_exception(attempt: Attempt) -> None:
    attempt.require_result()
    if not native.drop_while_raising([attempt.take(attempt.specimen())]):
        message = "dropping an imported array loses the exception in flight"
        raise Broken(message, "the same exception", "none, or another")


@consumer(
    "dlpack.deleter.nullable",
    IMPORTS,
    on=[f"null-deleter-{kind}" for kind in _STRUCTS],
    controls={"null-deleter-legacy": LEGACY_ANSWER},
)
def copes_with_a_null_deleter(attempt: Attempt) -> None:
    specimen = _specimen_of_struct(attempt, fields={"deleter": 0})
    attempt.verify(attempt.take(specimen), specimen.values)
    # A deferred call of the deleter has happened by the time that a later tensor's has.
    later = attempt.specimen()
    attempt.take(later)
    attempt.settles(lambda: all(export.deleter_calls for export in later.exports))


@consumer(
    "dlpack.capsule.single-use",
    IMPORTS,
    on=[f"consumed-{kind}" for kind in _STRUCTS],
    controls={"consumed-legacy": LEGACY_ANSWER},
    lenient=True,
    may_corrupt=True,
)
def refuses_a_consumed_capsule(attempt: Attempt) -> str:
    specimen = _specimen_of_struct(attempt)
    specimen.name = b"used_" + (
        abi.VERSIONED_NAME if specimen.version and _asks_versioned(attempt) else abi.LEGACY_NAME
    )
    return attempt.must_refuse(specimen, "a capsule that was consumed before")


@consumer(
    "dlpack.import.misnamed",
    IMPORTS,
    on="misnamed",
    after=("dlpack.capsule.single-use",),
    lenient=True,
    may_corrupt=True,
)
def refuses_a_foreign_capsule(attempt: Attempt) -> str:
    return attempt.must_refuse(attempt.specimen(name=b"something_else"), "a capsule of another name")


@consumer("dlpack.version.major-mismatch", IMPORTS, on="foreign-major", may_corrupt=True)
def refuses_a_foreign_major_version(attempt: Attempt) -> None:
    version = (max(require_versioned(attempt)[0], abi.VERSION[0]) + 1, 0)
    # The second time, all that follows the flags is garbage, as it could be in another ABI.
    for fields in ({}, {"data": _WILD_POINTER, "shape": None, "strides": None, "ndim": 3}):
        specimen = attempt.specimen(version=version, fields=fields)
        attempt.must_refuse(specimen, f"a tensor of major version {version[0]}")
        if all(export.versioned for export in specimen.exports) and _releases_at_all(attempt):
            _judge_count(attempt, specimen.exports, "a tensor of a foreign version")


@consumer("dlpack.import.propagate", IMPORTS, on="producer-raises")
def lets_the_producers_exception_through(attempt: Attempt) -> None:
    error = _ProducersError("this array cannot be exported")
    # The standard binds only from_dlpack. A function with overloads cannot tell which error matters.
    is_bound = "dlpack" in getattr(attempt.subject.consumers[attempt.protocol], "__name__", "").lower()
    try:
        attempt.call(attempt.specimen(error=error))
    except BufferError:
        return
    except Exception as other:
        finding = Broken if is_bound and other.__cause__ is not error else Hazard
        raise finding("the producer's exception is replaced", "its BufferError", show_error(other)) from None
    raise (Broken if is_bound else Hazard)(
        "the producer's exception is swallowed", "its BufferError", "a result"
    )


@consumer("dlpack.import.no-protocol", IMPORTS, on="no-protocol", lenient=True)
def refuses_an_object_with_no_protocol(attempt: Attempt) -> None:
    expected = "AttributeError or TypeError"
    try:
        attempt.call(object())
    except (AttributeError, TypeError):
        return
    except Exception as error:
        raise Hazard(
            "an object with no protocol raises the wrong type", expected, show_error(error)
        ) from None
    raise Hazard("an object with no protocol is accepted", expected, "a result")


def judge_deletion(attempt: Attempt, holder: list[DLPackSpecimen]) -> None:
    """Imports the specimen in `holder`, which must be the only reference to it."""
    exports, values = holder[0].exports, holder[0].values
    result = attempt.take(holder.pop())
    gc.collect()
    deleted = [export.storage for export in exports if export.deleter_calls]
    release.judge_early_release(attempt, result, values, deleted, _EARLY)
    del result
    _judge_count(attempt, exports, "an imported tensor")


def _judge_count(attempt: Attempt, exports: list[Export], what: str) -> None:
    if not attempt.settles(lambda: all(export.deleter_calls for export in exports)):
        raise Harmful(f"the deleter of {what} never runs", "1 call", "0 calls")
    if (most := max((export.deleter_calls for export in exports), default=1)) > 1:
        raise Harmful(f"the deleter of {what} runs more than once", "1 call", f"{most} calls")


def _releases_at_all(attempt: Attempt) -> bool:
    """Whether the consumer ever calls a deleter. If it does not, another rule reports that."""
    specimen = attempt.specimen()
    attempt.take(specimen)
    return attempt.settles(lambda: all(export.deleter_calls == 1 for export in specimen.exports))


def _asks_versioned(attempt: Attempt) -> bool:
    try:
        return bool(require_versioned(attempt))
    except Refused:
        return False


def _specimen_of_struct(attempt: Attempt, **options: Any) -> DLPackSpecimen:
    """A specimen of the struct that the scenario's name ends in."""
    version = _STRUCTS[attempt.scenario.rpartition("-")[2]]
    if version is None and not _asks_versioned(attempt):
        raise Irrelevant("the newest struct that the consumer knows is the legacy one")
    specimen: DLPackSpecimen = attempt.specimen(version=version, **options)
    return specimen


def _specimen_of_layout(attempt: Attempt, **options: Any) -> DLPackSpecimen:
    if attempt.scenario == "empty-null-data":
        attempt, options = replace(attempt, scenario="empty"), options | {"fields": {"data": 0}}
    specimen: DLPackSpecimen = attempt.specimen(release.values_of_layout(attempt), **options)
    return specimen


def _shares(attempt: Attempt, result: Any, export: Export) -> bool:
    try:
        return attempt.shares(result, export.storage)
    except Unavailable:
        return False
