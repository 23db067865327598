"""DLPack consumers: `device`, and the corners of `copy`."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from typing import Any

from conformance.cases import Case, resolve_dtype
from conformance.probes import abi
from conformance.rules.dlpack.consumer import IMPORTS, device_of, shares_with_copy
from conformance.rules.harness.attempt import AccidentalError, Attempt
from conformance.rules.harness.compare import own_attribute
from conformance.rules.harness.declare import consumer
from conformance.specimens import DLPackSpecimen
from conformance.verdicts import Broken, Hazard, Irrelevant, NotOffered, Outcome, Refused, show, show_error


class _OnlyCopies:
    """A producer that cannot share, as one with another memory layout cannot."""

    def __init__(self, specimen: DLPackSpecimen) -> None:
        self._specimen = specimen

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._specimen.__dlpack_device__()

    def __dlpack__(self, *, copy: bool | None = None, **keywords: Any) -> object:
        if copy is False:
            raise BufferError("this array can be exported only as a copy")
        return self._specimen.__dlpack__(copy=True, **keywords)


@consumer(
    "dlpack.copy.impossible",
    IMPORTS,
    on=("producer-only-copies", "copy-false-unaligned", "copy-false-stepped"),
    unless=("dlpack.copy.false", "dlpack.import.propagate"),
    controls={
        name: (f"dlpack.copy.false/{name}",) for name in ("copy-false-unaligned", "copy-false-stepped")
    },
)
def refuses_copy_false_as_it_must(attempt: Attempt) -> None:
    shares_with_copy(attempt, attempt.specimen(), None)
    with suppress(Refused):
        shares_with_copy(attempt, attempt.specimen(), False)
        source = _source_that_may_need_a_copy(attempt)
        attempt.take(source)
        try:
            attempt.call(source, copy=False)
        except (BufferError, ValueError):
            return
        except Outcome:
            raise
        except Exception as error:
            message = "copy=False raises the wrong type where a copy is needed"
            raise Broken(message, "BufferError or ValueError", show_error(error)) from None
        if isinstance(source, _OnlyCopies):
            raise Hazard("copy=False returns a copy that the producer made", "BufferError", "a result")
    raise Irrelevant("the consumer needs no copy for this array, or takes it in no way")


@consumer(
    "dlpack.copy.eager",
    IMPORTS,
    on=("copy-true", "copy-true-legacy-producer"),
    controls={name: (f"dlpack.copy.true/{name}",) for name in ("copy-true", "copy-true-legacy-producer")},
)
def has_copied_on_return(attempt: Attempt) -> None:
    if attempt.group:
        raise Irrelevant("a copy on a GPU may be pending on a stream")
    if not attempt.takes_keyword("copy"):
        raise NotOffered("the consumer has no copy keyword")
    legacy = attempt.scenario.endswith("legacy-producer")
    specimen = attempt.specimen(legacy_signature=True, version=None) if legacy else attempt.specimen()
    result = attempt.take(specimen, copy=True)
    specimen.storage.spoil()
    attempt.verify(
        result, specimen.values, "a write to the source after copy=True has returned reaches the copy"
    )


@consumer(
    "dlpack.import.device",
    IMPORTS,
    on=("own-device", "to-the-host", "no-device"),
    unless=("dlpack.import.same-device",),
)
def honours_the_device(attempt: Attempt) -> None:
    attempt.require_result()
    if not attempt.takes_keyword("device"):
        raise NotOffered("the consumer has no device keyword")
    if (attempt.scenario, bool(attempt.group)) in (("to-the-host", False), ("no-device", True)):
        raise Irrelevant("the other kind of memory shows it")
    if attempt.scenario == "no-device":
        with suppress(Refused, AccidentalError):
            attempt.take(attempt.specimen(), device=object())
            raise Hazard("device is ignored: even a plain object passes for one", "an exception", "a result")
        return
    # The standard has no name for a device but the `device` of an array that is there.
    there = replace(attempt, group="") if attempt.scenario == "to-the-host" else attempt
    resident = there.take(there.specimen())
    if (device := own_attribute(resident, "device")) is None:
        raise Irrelevant("the consumer's arrays have no `device`")
    specimen = attempt.specimen()
    result = attempt.take(specimen, device=device)
    attempt.verify(result, specimen.values)
    wanted, given = device_of(resident), device_of(result)
    if wanted and given and wanted != given and not {wanted[0], given[0]} <= abi.HOST_DEVICES:
        raise Broken(f"device={show(device, 40)} gives a result on another device", str(wanted), str(given))


def _source_that_may_need_a_copy(attempt: Attempt) -> object:
    plain = attempt.simplest.case
    itemsize = resolve_dtype(plain.dtype).itemsize
    if attempt.scenario == "copy-false-unaligned":
        return attempt.specimen(replace(plain, offset=itemsize).values())
    if attempt.scenario == "copy-false-stepped":
        return attempt.specimen(Case(plain.dtype, (6,), (2 * itemsize,)).values())
    return _OnlyCopies(attempt.specimen())
