"""Who may touch the memory next: allocators, producers, destroyed streams and contexts, parked owners."""

import ctypes
import gc
import weakref
from ctypes import byref, c_void_p

import numpy as np
import pytest

import interop
from conformance.gate import Gate
from interop import driver

from support.forgery import OnlyDLPack
from support.isolation import isolated, soon
from support.rigs import (
    FRAMEWORKS,
    PAIRS,
    N,
    drains,
    gate,
    hand,
    on_device,
    pairs,
    prepared,
    rig,
    with_control,
)

pytestmark = pytest.mark.gpu


@pairs
@with_control
def test_the_producer_waits_for_a_pending_read_once_the_result_has_died(source, target, ordered):
    producer, consumer = rig(source), rig(target)
    array, out = prepared(producer, consumer)
    with gate(consumer.stream) as shut:
        consumer.copy(out, hand(array, producer, consumer, ordered), consumer.stream)
        producer.fill(array, 9, producer.stream)
        assert shut.is_shut
        assert drains(producer.stream) != ordered
    assert set(consumer.values(out)) == {1 if ordered else 9}


@pytest.mark.parametrize(("source", "target"), [pair for pair in PAIRS if pair[0] != "numba"])
@pytest.mark.parametrize("current", ["the loader", "the consumer's", "its own", "a foreign one"])
@pytest.mark.parametrize("copy", [False, True], ids=["shared", "copied"])
@with_control
def test_a_block_is_not_reused_by_the_stream_that_allocated_it(source, target, current, copy, ordered):
    producer, consumer = rig(source), rig(target)
    loader = producer.stream
    on = {
        "the loader": loader,
        "the consumer's": consumer.stream,
        "its own": producer.second_stream,
        "a foreign one": driver.create_stream(),
    }[current]
    array, out = prepared(producer, consumer, copy=copy)
    interop.release_parked()
    with gate(consumer.stream) as shut:
        consumer.copy(out, hand(array, producer, consumer, ordered, on=on, copy=copy), consumer.stream)
        del array
        newcomers = [producer.full(9, loader) for _ in range(64)]
        drains(loader, 0.05 if ordered else 2)
        assert shut.is_shut and newcomers
    assert set(consumer.values(out)) == {1 if ordered else 9}


@isolated
def test_cupy_parks_nothing_until_it_has_allocated_on_a_second_stream():
    producer = rig("cupy")
    array = producer.full(1, producer.stream)
    others = []
    for expected in (0, 1):
        with gate(producer.stream), producer.on(producer.stream):
            interop.to_cupy(array, copy=True)
            assert interop.release_parked() == expected
        others.append(producer.full(1, producer.second_stream))


@pytest.mark.parametrize("target", ["torch", "cupy"])
def test_a_result_keeps_the_stream_of_use_stream(target):
    class Holder:
        stream = driver.create_stream()

        def __cuda_stream__(self):
            return self.stream.__cuda_stream__()

    producer, consumer, holder = rig("numba"), rig(target), Holder()
    array, alive = producer.full(1, producer.stream), weakref.ref(holder)
    with interop.use_stream(holder):
        received = getattr(interop, f"to_{target}")(array)
    del holder
    gc.collect()
    assert alive() is not None
    assert set(consumer.values(received)) == {1}
    del received
    interop.release_parked()
    gc.collect()
    assert alive() is None


def in_a_block(array, write):
    with interop.borrow(array) as view:
        return write(view)


def in_a_call(array, write):
    @interop.takes_views
    def call(view: interop.View):
        return write(view)

    return call(array)


@pairs
@pytest.mark.parametrize("way", [in_a_block, in_a_call, None], ids=["borrow", "takes_views", "control"])
def test_a_write_through_a_hand_off_of_a_borrowed_view_is_ordered(source, target, way):
    producer, writer = rig(source), rig(target)
    array, out = prepared(producer, producer)

    def write(view):
        received = writer.receive(view, writer.stream)
        writer.fill(received, 7, writer.stream)
        return received

    with gate(writer.stream) as shut, producer.on(producer.stream):
        kept = way(array, write) if way else write(array)
        producer.copy(out, array, producer.stream)
        assert shut.is_shut and kept is not None
        assert drains(producer.stream) != bool(way)
    assert set(producer.values(out)) == {7 if way else 1}


def call(name, *arguments):
    assert getattr(ctypes.CDLL("libcuda.so.1"), name)(*arguments) == 0


def foreign_array():
    class Array:
        memory = on_device(np.ones(N, "f4"))
        __cuda_array_interface__ = memory.__cuda_array_interface__

    return Array()


@isolated
def test_an_owner_waits_for_a_stream_of_another_context():
    array, context, stream = foreign_array(), c_void_p(), c_void_p()
    call("cuCtxCreate_v2", byref(context), 0, 0)
    call("cuStreamCreate", byref(stream), 1)
    call("cuCtxPopCurrent_v2", byref(context))
    alive = weakref.ref(array)
    with Gate(stream.value, 5) as shut:
        with interop.borrow(
            interop.View.from_pointer(
                interop.view(array).ptr, (N,), "f4", owner=array, device="cuda:0", readonly=True
            ),
            stream=stream.value,
        ):
            del array
        assert (interop.release_parked(), alive() is None, shut.is_shut) == (1, False, True)
    assert soon(lambda: alive() is None)


@isolated
def test_nothing_cached_outlives_its_context():
    outer, context = foreign_array(), c_void_p()
    for _ in range(2):
        call("cuCtxCreate_v2", byref(context), 0, 0)
        inner = on_device(np.arange(8.0)[::-2])
        assert interop.to_numpy(inner, copy=None).tolist() == [7, 5, 3, 1]
        del inner
        call("cuCtxDestroy_v2", context)
        assert set(interop.to_numpy(outer, copy=None)) == {1}


@pytest.mark.parametrize("target", FRAMEWORKS)
@pytest.mark.parametrize("plain", [False, True], ids=["adapted", "plain DLPack"])
@pytest.mark.parametrize("way", ["copy", "call"])
def test_nothing_is_held_once_the_device_has_finished(target, plain, way):
    producer, consumer = rig("cupy"), rig(target)
    array, _ = prepared(producer, consumer, copy=True)
    source, alive = OnlyDLPack(array) if plain else array, weakref.ref(array)

    @interop.takes_views
    def launch(view: interop.View, stream):
        assert stream == consumer.stream

    with gate(consumer.stream), producer.on(producer.stream):
        if way == "copy":
            kept = consumer.receive(source, consumer.stream, copy=True)
        else:
            kept = launch(source, consumer.stream)
        del source, array
        assert alive() is not None or not plain  # an adapter can hold back the allocator instead
    assert soon(lambda: alive() is None)
    del kept


@pytest.mark.parametrize("way", ["copy", "call", "borrow", "hand-off", "control"])
def test_a_donating_step_can_follow(way):
    jax, torch = pytest.importorskip("jax"), rig("torch").torch
    step = jax.jit(lambda array: array + 1, donate_argnums=0)
    seen, kept = torch.zeros(20, device="cuda"), []

    def read(index, array, **options):
        torch.cuda._sleep(2_000_000)
        seen[index] = interop.to_torch(array, **options)[-1]

    state = step(jax.numpy.zeros(1 << 20))
    if way == "control":
        kept.append(torch.from_dlpack(state))
        with pytest.raises(Exception, match=r"(?i)donat"):
            step(state)
        return
    for index in range(20):
        if way == "copy":
            read(index, state, copy=True)
        elif way == "hand-off":  # the only way whose end is unknown to JAX, so the host has to wait
            read(index, state, ignore_readonly=True)
            torch.cuda.synchronize()
        else:
            scope = in_a_call if way == "call" else in_a_block
            scope(state, lambda view, index=index: read(index, view, ignore_readonly=True))
        state = step(state)
    assert seen.tolist() == list(range(1, 21))


def most_parked():
    producer, consumer = rig("cupy"), rig("torch")
    arrays, counts = [producer.full(1, producer.stream) for _ in range(32)], []
    with Gate(consumer.stream.cuda_stream, 1):
        for array in arrays:
            hand(OnlyDLPack(array), producer, consumer, True)
            counts.append(interop.release_parked())
    return max(counts)


@isolated(env=lambda: {"INTEROP_PARKED_BYTES": str(4 * N * 4)})
def test_past_the_cap_the_host_waits_for_the_oldest():
    assert most_parked() == 5


def test_control_below_the_cap_it_does_not():
    assert most_parked() >= 32
