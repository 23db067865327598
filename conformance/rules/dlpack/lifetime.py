"""DLPack producers: who keeps the memory alive, and who lets it go."""

from __future__ import annotations

import gc
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from conformance.probes import Malformed, dlpack, native
from conformance.rules.dlpack.fields import STRUCT, VALUE_RULES
from conformance.rules.dlpack.requests import FRESH
from conformance.rules.harness.compare import diagnose
from conformance.rules.harness.declare import producer
from conformance.rules.harness.independence import Look, judge_independence
from conformance.rules.harness.lifetime import DroppableArray, find_leak
from conformance.rules.harness.sample import Declined, Sample
from conformance.verdicts import Broken, Harmful, Hazard, Irrelevant, Leak, NotOffered, Unavailable, show

LIFETIME = "dlpack.lifetime.data"
DESTRUCTOR = "dlpack.capsule.destructor"
RELEASES = "dlpack.deleter.releases"
GIL = "dlpack.deleter.gil"
UNDER_EXCEPTION = "dlpack.capsule.pending-exception"
USED_UNDER_EXCEPTION = "dlpack.capsule.used-pending-exception"


@producer("dlpack.capsule.name-static", STRUCT, once=True)
def name_outlives_the_array(sample: Sample) -> None:
    source = DroppableArray(sample)
    capsule = sample.export(source.obj).capsule
    name = native.capsule_name(capsule)
    source.drop()
    later_arrays = [bytes(length) for length in range(8, 32) for _ in range(16)]
    if native.capsule_name(capsule) != name:
        raise Broken("the capsule's name is freed with the array", show(name), "other bytes")
    del later_arrays


@producer(LIFETIME, STRUCT, after=(*VALUE_RULES, "dlpack.capsule.name-static"), may_corrupt=True)
def memory_outlives_the_array(sample: Sample) -> None:
    if sample.is_fixed:
        raise Irrelevant("the object cannot be dropped; name a function that makes it")
    requests: list[dict[str, Any]] = [{"legacy": legacy} for legacy in sample.struct_kinds]
    for keywords in (*requests, *sample.in_both_structs(copy=True)):
        source = DroppableArray(sample)
        with suppress(Declined):
            tensor = sample.export(source.obj, **keywords)
            if "copy" in keywords and _is_wrong(sample, tensor):
                continue  # the rule on copies says so, and memory outside the copy may change at any time
            what = "a copy made for a legacy capsule" if {"copy", "legacy"} <= set(keywords) else "the memory"
            _judge_survival(source, tensor, source.drop, f"{what} is freed while the capsule is alive")


@producer(DESTRUCTOR, STRUCT, FRESH, once=True, after=(LIFETIME,), may_corrupt=True)
def destructor_follows_the_name(sample: Sample) -> None:
    for legacy in sample.struct_kinds:
        _judge_consumed(sample, legacy)
    for legacy in sample.struct_kinds:  # only now, since a leak lets later rules run
        _judge_unconsumed(sample, legacy)


@producer(RELEASES, STRUCT, DESTRUCTOR, once=True, may_corrupt=True)
def deleter_releases(sample: Sample) -> None:
    _require_deleter(sample)

    def consume_and_release(obj: Any, **keywords: Any) -> None:
        with suppress(Declined):
            dlpack.release(dlpack.consume(sample.export(obj, **keywords)))

    requests: list[dict[str, Any]] = [{"legacy": legacy} for legacy in sample.struct_kinds]
    for keywords in (*requests, *sample.in_both_structs(copy=True)):
        if leak := find_leak(sample, partial(consume_and_release, **keywords)):
            raise Harmful("the deleter does not release the export", "nothing left once it has run", leak)


@producer(GIL, STRUCT, DESTRUCTOR, once=True, after=(RELEASES,))
def deleter_takes_the_gil(sample: Sample) -> None:
    _delete_last_owner(sample, native.call_deleter_without_gil)


@producer("dlpack.deleter.thread", STRUCT, GIL, once=True)
def deleter_runs_on_any_thread(sample: Sample) -> None:
    _delete_last_owner(sample, native.call_deleter_in_thread)


@producer("dlpack.deleter.finalized", STRUCT, GIL, once=True, lenient=True, at_exit=True)
def deleter_survives_shutdown(sample: Sample) -> None:
    tensor = dlpack.consume(sample.export(sample.build()))
    native.call_deleter_at_exit(tensor.deleter, tensor.address)


@producer(UNDER_EXCEPTION, STRUCT, DESTRUCTOR, once=True, lenient=True, may_corrupt=True)
def destructor_keeps_a_pending_exception(sample: Sample) -> None:
    for legacy in sample.struct_kinds:
        holder = [sample.export(sample.build(), legacy=legacy).capsule]
        if not native.drop_while_raising(holder):
            raise Broken(
                "dropping a capsule loses the exception in flight", "the same exception", "none, or another"
            )


@producer(
    USED_UNDER_EXCEPTION,
    STRUCT,
    DESTRUCTOR,
    once=True,
    unless=(UNDER_EXCEPTION,),
    lenient=True,
    may_corrupt=True,
)
def used_capsule_keeps_a_pending_exception(sample: Sample) -> None:
    for legacy in sample.struct_kinds:
        tensor = sample.export(sample.build(), legacy=legacy)
        holder, tensor = [tensor.capsule], dlpack.consume(tensor)
        survived = native.drop_while_raising(holder)
        dlpack.release(tensor)
        if not survived:
            message = "dropping a consumed capsule loses the exception in flight"
            raise Broken(message, "the same exception", "none, or another")


@producer(
    "dlpack.export.independent", STRUCT, FRESH, once=True, after=(LIFETIME, DESTRUCTOR), may_corrupt=True
)
def exports_share_no_state(sample: Sample) -> None:
    def export(obj: object, legacy: bool) -> Look:
        capsule = sample.export(obj, legacy=legacy).capsule
        return lambda: dlpack.decode(capsule).layout()

    for legacy in sample.struct_kinds:
        judge_independence(sample, partial(export, legacy=legacy))


@producer(
    "dlpack.lifetime.reallocation", STRUCT, once=True, after=(LIFETIME,), lenient=True, may_corrupt=True
)
def memory_outlives_reallocation(sample: Sample) -> None:
    source = DroppableArray(sample)
    tensor = sample.export(source.obj)
    try:
        message = "giving the array new storage frees memory that a capsule points at"
        layout = tensor.layout()
        snapshot = source.snapshot(layout, message)
        source.reallocate()
        source.confirm(layout, snapshot, message)
    except Harmful as harm:
        raise Hazard(harm.message, harm.expected, harm.observed) from None


def _is_wrong(sample: Sample, tensor: dlpack.Tensor) -> bool:
    with suppress(Irrelevant):
        return diagnose(sample, tensor.layout()) is not None
    return False


def _judge_survival(
    source: DroppableArray, tensor: dlpack.Tensor, event: Callable[[], object], message: str
) -> None:
    layout = replace(tensor.layout(), keep=None)
    snapshot = source.snapshot(layout, message)
    event()
    source.confirm(layout, snapshot, message)
    with suppress(Malformed):
        now = dlpack.decode_managed(tensor.address, versioned=tensor.version is not None)
        if (now.data, now.shape, now.strides) == (tensor.data, tensor.shape, tensor.strides):
            return
    raise Harmful(message, "the struct, shape and strides as they were", "other bytes")


def _judge_consumed(sample: Sample, legacy: bool) -> None:
    source = DroppableArray(sample)
    holder = [sample.export(source.obj, legacy=legacy)]
    tensor = dlpack.consume(holder[0])
    if tensor.deleter:
        native.tap_deleter(tensor.deleter_field)

    def drop_all() -> None:
        holder.clear()
        source.drop()
        if tensor.deleter and native.tapped_calls():
            raise Harmful("the destructor runs the deleter of a consumed capsule", "no call", "a call")

    try:
        _judge_survival(source, tensor, drop_all, "the memory is freed with a consumed capsule")
    except Unavailable:
        drop_all()
    dlpack.release(tensor)


def _judge_unconsumed(sample: Sample, legacy: bool) -> None:
    tensor = sample.export(legacy=legacy)
    if not tensor.deleter:
        return
    message = "dropping an unconsumed capsule leaks the export"
    if not native.has_destructor(tensor.capsule):
        raise Leak(message, "a destructor that runs the deleter", "no destructor")
    native.tap_deleter(tensor.deleter_field)
    del tensor
    gc.collect()
    # A destructor may also reach the clean-up without going through the struct's pointer.
    if not native.tapped_calls() and (
        leak := find_leak(sample, lambda obj: sample.export(obj, legacy=legacy))
    ):
        raise Leak(message, "a destructor that runs the deleter", leak)


def _require_deleter(sample: Sample) -> None:
    if not sample.tensor.deleter:
        raise NotOffered("the deleter is NULL")


def _delete_last_owner(sample: Sample, call: Callable[[int, int], None]) -> None:
    """The deleter frees Python objects only if it holds the last reference, so that is arranged."""
    _require_deleter(sample)
    for legacy in sample.struct_kinds:
        tensor = dlpack.consume(sample.export(sample.build(), legacy=legacy))
        gc.collect()
        if tensor.deleter:
            call(tensor.deleter, tensor.address)
