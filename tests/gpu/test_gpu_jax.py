"""JAX on a GPU. Its compute stream is hidden, so it is stalled by handing it a gated input."""

import gc
import itertools
import time
import weakref

import pytest

import interop
from interop import driver

from support.rigs import FRAMEWORKS, N, drains, gate, rig, unordered, with_control

pytestmark = pytest.mark.gpu
others = pytest.mark.parametrize("other", FRAMEWORKS)
UNSEEN = itertools.count(100)  # values that no block in a pool holds yet


@pytest.fixture(scope="module")
def jax():
    return pytest.importorskip("jax")


@pytest.fixture(scope="module")
def add(jax):
    compiled = jax.jit(lambda a, b: a + b)
    for _ in range(2):
        shared = interop.to_jax(rig("cupy").full(0, 0))
        compiled(shared, shared).block_until_ready()
    return compiled


@pytest.fixture(scope="module")
def idle():
    return driver.create_stream()


def finishes(result):
    deadline = time.monotonic() + 0.4
    while not result.is_ready() and time.monotonic() < deadline:
        time.sleep(0.001)
    return result.is_ready()


def to_jax(producer, array, stream=None):
    with producer.on(producer.stream):
        return interop.to_jax(array if stream is None else unordered(array, stream), stream=stream)


@others
@with_control
def test_jax_waits_for_the_write(add, idle, other, ordered):
    producer = rig(other)
    array = producer.full(1, producer.stream)
    producer.values(array)
    with gate(producer.stream) as shut:
        producer.fill(array, 7, producer.stream)
        received = to_jax(producer, array, None if ordered else idle)
        result = add(received, received)
        assert shut.is_shut
        assert finishes(result) != ordered
    assert set(result.tolist()) == {14 if ordered else 2}


@others
@with_control
def test_a_reader_waits_for_jax(add, other, ordered):
    helper, consumer = rig("cupy"), rig(other)
    stall, fresh = driver.create_stream(), next(UNSEEN)
    seed, out = helper.full(1, stall), consumer.full(0, consumer.stream)
    consumer.values(out)
    with gate(stall) as shut:
        helper.fill(seed, fresh, stall)
        with helper.on(stall):
            pending = interop.to_jax(seed)
        result = add(pending, pending)
        source = result if ordered else unordered(result, consumer.stream)
        consumer.copy(out, consumer.receive(source, consumer.stream, ignore_readonly=True), consumer.stream)
        assert shut.is_shut
        assert drains(consumer.stream) != ordered
    assert (set(consumer.values(out)) == {2 * fresh}) == ordered


@others
@with_control
def test_jax_does_not_reuse_memory_under_a_pending_read(add, other, ordered):
    consumer = rig(other)
    ones, nines = (interop.to_jax(rig("cupy").full(value, 0)) for value in (0.5, 4.5))
    out = consumer.full(0, consumer.stream)
    gc.collect()
    array = add(ones, ones).block_until_ready()
    consumer.values(out)
    with gate(consumer.stream) as shut:
        source = array if ordered else unordered(array, consumer.stream)
        consumer.copy(out, consumer.receive(source, consumer.stream, ignore_readonly=True), consumer.stream)
        del source, array
        newcomers = [add(nines, nines).block_until_ready() for _ in range(32)]
        assert shut.is_shut and newcomers
    assert set(consumer.values(out)) == {1 if ordered else 9}
    assert interop.release_parked() == 0


@others
@with_control
def test_memory_is_not_reused_under_a_read_by_jax(add, idle, other, ordered):
    producer, helper, stall = rig(other), rig("cupy"), driver.create_stream()
    array, zeros = producer.full(1, producer.stream), helper.full(0, stall)
    producer.values(array)
    pointer = interop.View.from_pointer(
        producer.ptr(array), (N,), "f4", owner=None, device="cuda", stream=idle
    )
    lent = array[:]
    owner = weakref.ref(lent)
    received = to_jax(producer, lent) if ordered else interop.to_jax(pointer, stream=idle)
    with gate(stall) as shut:
        with helper.on(stall):
            result = add(received, interop.to_jax(zeros))
        del received, lent
        time.sleep(0.1)
        interop.release_parked()
        if owner() is None:  # let go, so a pool could give the block to its next user
            producer.fill(array, 9, producer.stream)
            drains(producer.stream)
        assert shut.is_shut
    assert set(result.tolist()) == {1 if ordered else 9}


def test_sync_false_orders_nothing_and_raises_nothing(jax):
    view = interop.view(jax.numpy.arange(4.0), sync=False)
    assert (view.stream, view.readonly, view.device) == (None, True, "cuda:0")


def test_a_capture_cannot_wait_for_jax(jax):
    array, stream = jax.numpy.arange(4.0), driver.create_stream()
    driver.begin_capture(stream.handle)
    try:
        with pytest.raises(interop.UnsupportedError, match="capture"):
            interop.view(array, stream=stream)
    finally:
        driver.end_capture(stream.handle)
