"""DLPack producers: leaks that show only in some layouts, on refusal, or after many exports."""

from __future__ import annotations

from contextlib import suppress
from functools import partial
from typing import Any

from conformance.probes import abi, dlpack
from conformance.rules.dlpack.fields import CAPSULE, METHODS, STRUCT
from conformance.rules.dlpack.lifetime import DESTRUCTOR, LIFETIME, RELEASES
from conformance.rules.harness.declare import producer
from conformance.rules.harness.lifetime import LEAK_CASES, find_leak, find_small_leak
from conformance.rules.harness.sample import Sample
from conformance.verdicts import Irrelevant, Leak

PRESENT = "dlpack.deleter.present"

_VERSIONED = {"max_version": abi.VERSION}
_REQUESTS: tuple[dict[str, Any], ...] = ({}, _VERSIONED)
_COPY = {**_VERSIONED, "copy": True}
_FOREIGN_DEVICE = {**_VERSIONED, "dl_device": (abi.OPENCL, 0)}


@producer(PRESENT, STRUCT, on=LEAK_CASES, after=(LIFETIME, DESTRUCTOR))
def holds_nothing_without_a_deleter(sample: Sample) -> None:
    for legacy in {tensor.version is None for tensor in sample.tensors if not tensor.deleter}:
        if leak := find_leak(sample, partial(_consume, sample, legacy)):
            raise Leak("the export holds its array, and has no deleter to release it", "a deleter", leak)


@producer(
    "dlpack.export.no-leak",
    STRUCT,
    on=LEAK_CASES,
    after=(LIFETIME, "dlpack.copy.true"),
    unless=(DESTRUCTOR, RELEASES, PRESENT),
    may_corrupt=True,
)
def released_exports_leave_nothing(sample: Sample) -> None:
    if not all(tensor.deleter for tensor in sample.tensors):
        raise Irrelevant("the deleter is NULL")
    # A copy on a device is queued work, whose bookkeeping may take a while to go.
    requests = (*_REQUESTS, _COPY) if sample.tensor.device[0] == abi.CPU else _REQUESTS
    granted = [keywords for keywords in requests if _is_granted(sample.obj, keywords)]
    _judge(sample, granted, "leaks once it is released")


@producer(
    "dlpack.export.refusal-leak",
    METHODS,
    on=LEAK_CASES,
    after=(CAPSULE, "dlpack.copy.true", "dlpack.dl-device.unsupported"),
    may_corrupt=True,
)
def refused_exports_leave_nothing(sample: Sample) -> None:
    requests = (*_REQUESTS, _COPY, _FOREIGN_DEVICE)
    if not (refused := [keywords for keywords in requests if not _is_granted(sample.obj, keywords)]):
        raise Irrelevant("the producer refuses no request")
    _judge(sample, refused, "leaks when it is refused")


def _judge(sample: Sample, requests: list[dict[str, Any]], verb: str) -> None:
    """All requests are tried together, which is quick, and only after a leak one by one."""
    if find_small_leak(sample, lambda obj: [_is_granted(obj, keywords) for keywords in requests]):
        for keywords in requests:
            if leak := find_small_leak(sample, partial(_is_granted, keywords=keywords)):
                raise Leak(f"__dlpack__({', '.join(keywords)}) {verb}", "nothing left behind", leak)


def _is_granted(obj: Any, keywords: dict[str, Any]) -> bool:
    """Makes the request, and drops the capsule, whose destructor then runs the deleter."""
    with suppress(Exception):
        obj.__dlpack__(**keywords)
        return True
    return False


def _consume(sample: Sample, legacy: bool, obj: object) -> None:
    dlpack.release(dlpack.consume(sample.export(obj, legacy=legacy)))
