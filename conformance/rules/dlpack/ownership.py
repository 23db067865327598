"""DLPack consumers: taking over a capsule, and letting go of it."""

from __future__ import annotations

import gc
from typing import Any

from conformance.probes import abi, native
from conformance.rules.dlpack.consumer import IMPORTS, require_versioned
from conformance.rules.harness.attempt import Choked, Trial
from conformance.rules.harness.declare import consumer
from conformance.specimens import DLPackSpecimen, Export
from conformance.verdicts import Broken, Harmful, Hazard, Irrelevant, Refused, Unavailable, show, show_error

RENAME = "dlpack.capsule.rename"
ONCE = "dlpack.deleter.once"

_STRUCTS = {"newest": abi.VERSION, "legacy": None}
_REFUSABLE: tuple[dict[str, Any], ...] = (
    {"code": 99},
    {"bits": 24},
    {"lanes": 3, "shape": (2,), "strides": (1,)},
)
_WILD_POINTER = 8


class _ProducersError(BufferError):
    pass


@consumer(RENAME, IMPORTS, on=_STRUCTS, after=("dlpack.version.verify",))
def renames_the_capsule(trial: Trial) -> str | None:
    specimen = _specimen_of_struct(trial, keep_capsules=True)
    result = trial.take(specimen)
    export = specimen.exports[-1]
    name, expected = native.capsule_name(export.capsule), b"used_" + export.name
    if name == export.name:
        shares = _shares(trial, result, export)
        del result
        gc.collect()
        if not shares and not export.deleter_calls:
            return "the consumer copies, and leaves the capsule to its destructor"
    if name != expected:
        raise Broken("the consumed capsule is not renamed as it must be", show(expected), show(name, 40))
    return None


@consumer("dlpack.capsule.name-static", IMPORTS, RENAME, on="name-after-release")
def name_outlives_the_result(trial: Trial) -> None:
    specimen = trial.specimen(keep_capsules=True)
    result = trial.take(specimen)
    capsule = specimen.exports[-1].capsule
    name = native.capsule_name(capsule)
    del result
    gc.collect()
    if native.capsule_name(capsule) != name:
        raise Broken("the capsule's new name is freed with the result", show(name), "other bytes")


@consumer(ONCE, IMPORTS, on=_STRUCTS, after=(RENAME,))
def deletes_once_when_done(trial: Trial) -> None:
    judge_deletion(trial, [_specimen_of_struct(trial, spoil_on_delete=True)])


@consumer("dlpack.deleter.on-refusal", IMPORTS, on="refused-tensor", after=(ONCE, "dlpack.dtype.known-code"))
def deletes_what_it_refuses(trial: Trial) -> None:
    for fields in _REFUSABLE:
        specimen = trial.specimen(fields=fields)
        try:
            trial.take(specimen)
        except (Refused, Choked):
            break
    else:
        raise Irrelevant("the consumer refuses none of the odd tensors")
    _judge_count(trial, specimen.exports, "a refused tensor")


@consumer("dlpack.deleter.nullable", IMPORTS, on=[f"null-deleter-{kind}" for kind in _STRUCTS], after=(ONCE,))
def copes_with_a_null_deleter(trial: Trial) -> None:
    specimen = _specimen_of_struct(trial, fields={"deleter": 0})
    trial.verify(trial.take(specimen), specimen.values)
    # A deferred call of the deleter has happened by the time that a later tensor's has.
    later = trial.specimen()
    trial.take(later)
    trial.settles(lambda: all(export.deleter_calls for export in later.exports))


@consumer(
    "dlpack.capsule.single-use",
    IMPORTS,
    on=[f"consumed-{kind}" for kind in _STRUCTS],
    after=("dlpack.version.verify",),
    taints=True,
)
def refuses_a_consumed_capsule(trial: Trial) -> str:
    specimen = _specimen_of_struct(trial)
    specimen.name = b"used_" + (
        abi.VERSIONED_NAME if specimen.version and _asks_versioned(trial) else abi.LEGACY_NAME
    )
    return trial.must_refuse(specimen, "a capsule that was consumed before")


@consumer(
    "dlpack.import.misnamed",
    IMPORTS,
    on="misnamed",
    after=("dlpack.capsule.single-use",),
    lenient=True,
    taints=True,
)
def refuses_a_foreign_capsule(trial: Trial) -> str:
    return trial.must_refuse(trial.specimen(name=b"something_else"), "a capsule of another name")


@consumer("dlpack.version.major-mismatch", IMPORTS, on="foreign-major", taints=True)
def refuses_a_foreign_major_version(trial: Trial) -> None:
    version = (max(require_versioned(trial)[0], abi.VERSION[0]) + 1, 0)
    # The second time, all that follows the flags is garbage, as it could be in another ABI.
    for fields in ({}, {"data": _WILD_POINTER, "shape": None, "strides": None, "ndim": 3}):
        specimen = trial.specimen(version=version, fields=fields)
        trial.must_refuse(specimen, f"a tensor of major version {version[0]}")
        if all(export.versioned for export in specimen.exports) and _releases_at_all(trial):
            _judge_count(trial, specimen.exports, "a tensor of a foreign version")


@consumer("dlpack.import.propagate", IMPORTS, on="producer-raises")
def lets_the_producers_exception_through(trial: Trial) -> None:
    error = _ProducersError("this array cannot be exported")
    try:
        trial.call(trial.specimen(error=error))
    except BufferError:
        return
    except Exception as other:
        raise Broken("the producer's exception is replaced", "its BufferError", show_error(other)) from None
    raise Broken("the producer's exception is swallowed", "its BufferError", "a result")


@consumer("dlpack.import.no-protocol", IMPORTS, on="no-protocol", lenient=True)
def refuses_an_object_with_no_protocol(trial: Trial) -> None:
    expected = "AttributeError or TypeError"
    try:
        trial.call(object())
    except (AttributeError, TypeError):
        return
    except Exception as error:
        raise Hazard(
            "an object with no protocol raises the wrong type", expected, show_error(error)
        ) from None
    raise Hazard("an object with no protocol is accepted", expected, "a result")


def judge_deletion(trial: Trial, holder: list[DLPackSpecimen]) -> None:
    """Imports the specimen in `holder`, which must be the only reference to it."""
    exports, values = holder[0].exports, holder[0].values
    result = trial.take(holder.pop())
    gc.collect()
    if deleted := [export for export in exports if export.deleter_calls]:
        try:
            trial.read(result)  # lets a copy that is still under way finish
            for export in deleted:
                export.storage.spoil()
            trial.verify(result, values, "the deleter runs while the memory is still in use")
        except Unavailable:
            pass
    del result
    _judge_count(trial, exports, "an imported tensor")


def _judge_count(trial: Trial, exports: list[Export], what: str) -> None:
    if not trial.settles(lambda: all(export.deleter_calls for export in exports)):
        raise Harmful(f"the deleter of {what} never runs", "1 call", "0 calls")
    if (most := max((export.deleter_calls for export in exports), default=1)) > 1:
        raise Harmful(f"the deleter of {what} runs more than once", "1 call", f"{most} calls")


def _releases_at_all(trial: Trial) -> bool:
    """If not, that is another rule's finding."""
    specimen = trial.specimen()
    trial.take(specimen)
    return trial.settles(lambda: all(export.deleter_calls == 1 for export in specimen.exports))


def _asks_versioned(trial: Trial) -> bool:
    try:
        return bool(require_versioned(trial))
    except Refused:
        return False


def _specimen_of_struct(trial: Trial, **options: Any) -> DLPackSpecimen:
    """A specimen of the struct that the scenario's name ends in."""
    version = _STRUCTS[trial.scenario.rpartition("-")[2]]
    if version is None and not _asks_versioned(trial):
        raise Irrelevant("the newest struct that the consumer knows is the legacy one")
    specimen: DLPackSpecimen = trial.specimen(version=version, **options)
    return specimen


def _shares(trial: Trial, result: Any, export: Export) -> bool:
    try:
        return trial.shares(result, export.storage)
    except Unavailable:
        return False
