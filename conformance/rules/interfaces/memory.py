"""Producers of the two interfaces and of `__array_struct__`: where the memory is, and how long it lasts."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from conformance.probes import Unreadable, interface, native
from conformance.probes.memory import read_host
from conformance.rules.harness import memory
from conformance.rules.harness.compare import blame
from conformance.rules.harness.declare import producer
from conformance.rules.harness.independence import Look, judge_independence
from conformance.rules.harness.lifetime import DroppableArray, find_small_leak
from conformance.rules.harness.sample import Sample
from conformance.rules.interfaces.fields import InterfaceExport, interface_producer, value_rules
from conformance.verdicts import Broken, Harmful, Hazard, Irrelevant, Leak, NotOffered, Unavailable

STRUCT = "ai.struct.capsule"


class Dangling(Hazard):
    """Only a warning, but later rules must not write to that memory."""

    blocks = True


class SystemMemory(Hazard):
    """Only a warning, but the later rules need memory that CUDA knows."""

    blocks = True


@interface_producer("ai.data.read-only", "cai.data.read-only", late=True, after=memory.EVERY_EXPORT)
def read_only_is_marked(export: InterfaceExport) -> None:
    memory.judge_read_only(export.sample, export.layout)


@interface_producer("ai.data.lifetime", "cai.data.lifetime", reads=True, late=True, may_corrupt=True)
def memory_lasts_as_long_as_the_object(export: InterfaceExport) -> None:
    message = "the memory is freed while the exporter is alive"
    source = DroppableArray(export.sample)
    layout = interface.layout(source.obj, export.attribute)
    try:
        snapshot = source.snapshot(layout, message)
        # A second look must not retire what the first one was given.
        getattr(source.obj, export.attribute)
        source.confirm(layout, snapshot, message)
    except Harmful as harm:
        if export.prefix == "ai":
            raise
        # The CUDA interface leaves it to the user to keep the owner alive.
        raise Dangling(harm.message, harm.expected, harm.observed) from None


@interface_producer(
    "ai.dict.no-leak", "cai.dict.no-leak", on=("float32", "1-d", "stepped", "record"), may_corrupt=True
)
def reading_the_dict_leaves_nothing(export: InterfaceExport) -> None:
    if leak := find_small_leak(export.sample, lambda obj: getattr(obj, export.attribute)):
        raise Leak(f"reading {export.attribute} leaks", "nothing left once the dict is gone", leak)


@interface_producer(
    "ai.dict.independent",
    "cai.dict.independent",
    reads=True,
    late=True,
    once=True,
    after=("{}.data.lifetime",),
)
def dicts_share_no_state(export: InterfaceExport) -> None:
    def read(obj: object) -> Look:
        return partial(interface.layout, obj, export.attribute, export.keys_of(obj))

    judge_independence(export.sample, read)


@interface_producer("cai.data.device-accessible", late=True)
def a_gpu_can_reach_the_memory(export: InterfaceExport) -> None:
    try:
        memory.locate(export.layout)
    except Harmful:
        with suppress(Unreadable):
            read_host(export.layout.ptr, 1)
            raise SystemMemory(
                "the pointer is in system memory, which a GPU reaches only under HMM or ATS",
                "device, pinned or managed memory",
                "host memory that is unknown to CUDA",
            ) from None
        raise


@producer("cai.data.in-allocation", "cai.data.device-accessible")
def strides_stay_in_the_allocation(sample: Sample) -> None:
    layout = InterfaceExport(sample, "cai").layout
    memory.judge_bounds(layout, memory.locate(layout))


@producer(STRUCT, after=("ai.attribute.hasattr", *value_rules("ai")), may_corrupt=True)
def struct_is_right_and_holds_its_owner(sample: Sample) -> None:
    capsule = _struct_of(sample.obj)
    with suppress(Irrelevant):
        blame(
            sample,
            interface.struct_layout(capsule),
            "shape",
            "dtype",
            "byte order",
            "strides",
            "pointer",
            "values",
        )
    if not native.has_destructor(capsule):
        raise Broken("the capsule has no destructor", "one that frees the struct and drops the owner", "none")
    message = "the memory is freed while the capsule is alive"
    source = DroppableArray(sample)
    layout = interface.struct_layout(_struct_of(source.obj))
    with suppress(Unavailable):
        snapshot = source.snapshot(layout, message)
        source.drop()
        source.confirm(layout, snapshot, message)


@producer("ai.struct.no-realloc", STRUCT, once=True, may_corrupt=True)
def memory_stays_put_while_referenced(sample: Sample) -> None:
    message = "the memory moves while a capsule refers to the array"
    source = DroppableArray(sample)
    capsule = _struct_of(source.obj)
    layout = replace(interface.struct_layout(capsule), keep=capsule)
    snapshot = source.snapshot(layout, message)
    source.reallocate()
    source.confirm(layout, snapshot, message)


def _struct_of(obj: Any) -> object:
    try:
        return obj.__array_struct__
    except Exception:
        raise NotOffered(f"the object does not offer {interface.STRUCT}") from None
