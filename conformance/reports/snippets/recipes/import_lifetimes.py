"""Recipes for how a consumer takes memory over, and lets it go."""

import gc
import weakref

from conformance.reports.snippets.recipes import for_consumers
from conformance.reports.snippets.recipes.arrays import error_of
from conformance.reports.snippets.recipes.capsules import name_of
from conformance.reports.snippets.recipes.given import check_import, offer, sample, take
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
        producer = offer(sample(), version=version)
        calls = count_deletions(producer)
        result = take(producer)
        gc.collect()
        producer.values[...] = 1
        assert not (calls and shares(result, producer.values)), "the deleter runs while the memory is in use"
        del result
        take(offer(sample()))  # some libraries release things on their next call
        gc.collect()
        assert len(calls) == 1, f"the deleter has run {len(calls)} times"


@for_consumers("dlpack.deleter.once", kinds=("sums", "copies"))
def deletion_after_a_read() -> None:
    for version in ((1, 3), None):
        producer = offer(sample(), version=version)
        calls = count_deletions(producer)
        check_import(producer, sample())
        gc.collect()
        assert len(calls) == 1, f"the deleter has run {len(calls)} times"


@for_consumers("dlpack.deleter.once", kinds=("fills", "copies-into"))
def deletion_after_a_write() -> None:
    for version in ((1, 3), None):
        producer = offer(sample(), version=version)
        calls = count_deletions(producer)
        take(producer)
        gc.collect()
        assert len(calls) == 1, f"the deleter has run {len(calls)} times"
        assert not producer.values.any(), "the memory is written after its deleter has run"


@for_consumers("dlpack.deleter.on-refusal")
def deletion_after_a_refusal() -> None:
    producer = offer(sample(), code=99)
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
