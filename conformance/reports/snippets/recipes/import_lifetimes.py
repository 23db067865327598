"""Recipes for how a consumer takes memory over, and lets it go."""

import gc
import types
import weakref
from typing import Any

from conformance.reports.snippets.recipes import for_consumers
from conformance.reports.snippets.recipes.arrays import assert_no_leak, error_of
from conformance.reports.snippets.recipes.capsules import name_of
from conformance.reports.snippets.recipes.given import check_import, offer, offer_as_in_the_case, sample, take
from conformance.reports.snippets.recipes.imports import shares
from conformance.reports.snippets.recipes.stand_ins import count_deletions, keeping_capsules


@for_consumers("dlpack.capsule.rename")
def renaming() -> None:
    for version in ((1, 3), None):
        producer = offer(sample(), version=version)
        take(keeping_capsules(producer))
        name = name_of(producer.capsules[-1])
        assert name == b"used_" + producer.name_given, f"a consumed {producer.name_given} is named {name}"


@for_consumers("dlpack.capsule.name-static")
def new_name_outlives_the_result() -> None:
    producer = offer(sample())
    result = take(keeping_capsules(producer))
    before = name_of(producer.capsules[-1])
    del result
    gc.collect()
    assert name_of(producer.capsules[-1]) == before, "the capsule's name is freed with the result"


@for_consumers("dlpack.deleter.once", kinds=("",))
def deletion() -> None:
    for version in ((1, 3), None):
        producer = offer_as_in_the_case(sample())
        producer.version = version
        calls = count_deletions(producer)
        result = take(producer)
        gc.collect()
        producer.values.base[:] = 1
        assert not (calls and shares(result, producer.values)), "the deleter runs while the memory is in use"
        del result
        take(offer(sample()))  # some libraries release things on their next call
        gc.collect()
        assert len(calls) == 1, f"the deleter has run {len(calls)} times"


@for_consumers("dlpack.deleter.once", kinds=("sums", "copies"))
def deletion_after_a_read() -> None:
    for version in ((1, 3), None):
        producer = offer_as_in_the_case(sample())
        producer.version = version
        calls = count_deletions(producer)
        check_import(producer, sample())
        gc.collect()
        assert len(calls) == 1, f"the deleter has run {len(calls)} times"


@for_consumers("dlpack.deleter.once", kinds=("fills", "copies-into"))
def deletion_after_a_write() -> None:
    for version in ((1, 3), None):
        producer = offer_as_in_the_case(sample())
        producer.version = version
        calls = count_deletions(producer)
        take(producer)
        gc.collect()
        assert len(calls) == 1, f"the deleter has run {len(calls)} times"
        assert not producer.values.any(), "the memory is written after its deleter has run"


@for_consumers("dlpack.deleter.on-refusal")
def deletion_after_a_refusal() -> None:
    producer = offer_as_in_the_case(sample())
    calls = count_deletions(producer)
    error_of(take, keeping_capsules(producer))
    count = len(producer.capsules)
    producer.capsules.clear()
    gc.collect()
    assert len(calls) == count, f"the deleter of a refused tensor has run {len(calls)} times"


@for_consumers("dlpack.deleter.nullable")
def null_deleter() -> None:
    for version in ((1, 3), None):
        producer = offer(sample(), version=version)
        producer.deleter = None
        take(producer)
        gc.collect()
        take(offer(sample()))  # some libraries release things on their next call


@for_consumers("ai.lifetime.hold-ref", "cai.lifetime.hold-ref", saying="refus")
def refused_exporter_is_let_go() -> None:
    exporter = offer(sample())
    alive = weakref.ref(exporter)
    error_of(take, exporter)
    del exporter
    gc.collect()
    assert not alive(), "a refused exporter is never released"


@for_consumers("ai.lifetime.hold-ref", "cai.lifetime.hold-ref")
def exporter_is_held() -> None:
    values = sample()
    exporter = offer(values)
    alive, result = weakref.ref(exporter), take(exporter)
    del exporter
    gc.collect()
    assert alive() or not shares(result, values), "the result views memory whose exporter is gone"
    del result
    gc.collect()
    assert not alive(), "the exporter is never released"


def assert_temporary_is_held(attribute: str, describe: Any) -> None:
    """`describe(array)` gives the attribute's value, which is then all that holds that array."""
    values, temporaries = sample(), []

    def describe_a_temporary(self: Any) -> Any:
        temporaries.append(weakref.ref(temporary := values.view()))
        return describe(temporary)

    result = take(type("Exporter", (), {attribute: property(describe_a_temporary)})())
    gc.collect()
    is_held = any(temporary() is not None for temporary in temporaries)
    assert is_held or not shares(result, values), f"the result views memory that {attribute} owned"


@for_consumers("ai.lifetime.hold-dict")
def dict_is_held() -> None:
    assert_temporary_is_held(
        "__array_interface__", lambda array: array.__array_interface__ | {"__ref": array}
    )


@for_consumers("ai.struct.hold-capsule")
def capsule_is_held() -> None:
    assert_temporary_is_held("__array_struct__", lambda array: array.__array_struct__)


@for_consumers("ai.lifetime.hold-buffer")
def buffer_is_held() -> None:
    data = bytearray(sample().tobytes())
    result = take(offer(sample(), data=data))
    gc.collect()
    assert error_of(data.extend, bytes(1 << 20)), f"the data can be resized under {type(result).__name__}"
    del result
    gc.collect()
    assert not error_of(data.clear), "the buffer is never released"


@for_consumers("dlpack.import.no-leak")
def tensors_leave_nothing() -> None:
    values = sample()
    methods = {"__dlpack__": values.__dlpack__, "__dlpack_device__": values.__dlpack_device__}
    assert_no_leak(take, types.SimpleNamespace(**methods))


@for_consumers("ai.import.no-leak")
def imports_leave_nothing() -> None:
    assert_no_leak(take, offer(sample()))


@for_consumers("dlpack.capsule.used-pending-exception")
def result_dropped_under_an_exception() -> None:
    error = error_of(lambda: [take(offer(sample())), 1 / 0])  # the result dies as the exception unwinds
    assert isinstance(error, ZeroDivisionError), f"ZeroDivisionError has become {error!r}"
