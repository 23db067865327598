"""Order, reuse, a free host and capture. Every test runs beside a control that orders nothing, and fails."""

import gc
import weakref

import numpy as np
import pytest

import interop
from interop import driver

from support.rigs import FRAMEWORKS, PAIRS, N, drains, gate, rig, unordered

pytestmark = pytest.mark.gpu
pairs = pytest.mark.parametrize(("source", "target"), PAIRS)
with_control = pytest.mark.parametrize("ordered", [True, False], ids=["ordered", "control"])


def hand(array, producer, consumer, ordered, *, on=None, to=None, **options):
    on, to = on or producer.stream, to or consumer.stream
    with producer.on(on):
        return consumer.receive(array if ordered else unordered(array, to), to, **options)


def prepared(producer, consumer, **options):
    """An array of ones and an output of zeros, after one rehearsal of the hand-off."""
    array, out = producer.full(1, producer.stream), consumer.full(0, consumer.stream)
    consumer.copy(out, hand(array, producer, consumer, True, **options), consumer.stream)
    consumer.fill(out, 0, consumer.stream)
    consumer.values(out)
    return array, out


@pairs
@with_control
@pytest.mark.parametrize("copy", [False, True], ids=["shared", "copied"])
def test_the_reader_waits_for_the_write_and_the_host_does_not(source, target, ordered, copy):
    producer, consumer = rig(source), rig(target)
    array, out = prepared(producer, consumer, copy=copy)
    with gate(producer.stream) as shut:
        producer.fill(array, 7, producer.stream)
        received = hand(array, producer, consumer, ordered, copy=copy)
        consumer.copy(out, received, consumer.stream)
        assert shut.is_shut, "the hand-off blocked the host"
        assert drains(consumer.stream) != ordered
    assert set(consumer.values(out)) == {7 if ordered else 1}


def test_control_a_hand_off_that_blocks_the_host_is_noticed():
    from conformance.gate import Gate

    producer, cuda = rig("cupy"), rig("numba").cuda
    array = producer.full(1, producer.stream)
    with Gate(producer.stream.ptr, 0.3) as shut, producer.on(producer.stream):
        cuda.as_cuda_array(array)
        assert not shut.is_shut


@pairs
@with_control
def test_released_memory_is_not_reused_under_a_pending_read(source, target, ordered):
    producer, consumer = rig(source), rig(target)
    gc.collect()
    array, out = prepared(producer, consumer)
    address = producer.ptr(array)
    # Numba has no pool, so a second reference plays the block that a pool would hand out again.
    spare = array if source == "numba" else None
    with gate(consumer.stream) as shut:
        received = hand(array, producer, consumer, ordered)
        consumer.copy(out, received, consumer.stream)
        del received, array
        newcomers = [spare] if source == "numba" else [producer.full(9, producer.stream) for _ in range(8)]
        assert address in map(producer.ptr, newcomers)
        producer.fill(newcomers[0], 9, producer.stream)
        assert shut.is_shut
        assert drains(producer.stream) != ordered
    assert set(consumer.values(out)) == {1 if ordered else 9}


class Capture:
    def __init__(self, stream):
        self.stream = interop.to_cupy_stream(stream)

    def __enter__(self):
        gc.collect()
        self.stream.begin_capture(rig("cupy").cupy.cuda.runtime.streamCaptureModeGlobal)
        return self

    def __exit__(self, *error):
        self.graph = self.stream.end_capture()

    def replay(self):
        self.graph.launch(self.stream)
        self.stream.synchronize()


@pairs
@with_control
def test_a_capture_spans_two_streams(source, target, ordered):
    producer, consumer = rig(source), rig(target)
    array, out = prepared(producer, consumer)
    with Capture(producer.stream) as capture:
        producer.fill(array, 7, producer.stream)
        received = hand(array, producer, consumer, ordered)
        consumer.copy(out, received, consumer.stream)
        del received  # joins the consumer's stream back
    assert set(consumer.values(out)) == {0 if ordered else 1}
    capture.replay()
    assert set(consumer.values(out)) == {7 if ordered else 1}


@pairs
def test_a_capture_on_one_stream(source, target):
    producer, consumer = rig(source), rig(target)
    array, out = prepared(producer, consumer)
    with Capture(producer.stream) as capture:
        producer.fill(array, 7, producer.stream)
        consumer.copy(out, hand(array, producer, consumer, True, to=producer.stream), producer.stream)
    assert set(consumer.values(out)) == {0}
    capture.replay()
    assert set(consumer.values(out)) == {7}


@pairs
def test_a_wait_that_would_void_the_capture_is_refused(source, target):
    producer, consumer = rig(source), rig(target)
    array, out = prepared(producer, consumer)
    with Capture(consumer.stream) as capture:
        with pytest.raises(interop.UnsupportedError, match="captur"):
            hand(array, producer, consumer, True)
        consumer.fill(out, 5, consumer.stream)
    capture.replay()
    assert set(consumer.values(out)) == {5}


def test_control_an_unguarded_wait_voids_the_capture():
    first, then, event = driver.create_stream(), driver.create_stream(), driver.Event()
    driver.begin_capture(then.handle)
    event.record(first.handle)
    with pytest.raises(interop.DriverError):
        event.hold(then.handle)
    with pytest.raises(interop.DriverError, match="CAPTURE"):
        driver.end_capture(then.handle)


def test_hand_offs_inside_a_pytorch_graph():
    torch, cupy = rig("torch").torch, rig("cupy").cupy
    x = torch.zeros(N, device="cuda")
    cupy.add(interop.to_cupy(x), 1)
    interop.to_torch(interop.to_cupy(x)[::-1], copy=None)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for refused in (interop.to_cupy, interop.to_jax, lambda x: interop.to_numpy(x, copy=None)):
            with pytest.raises(interop.UnsupportedError, match="captur"):
                refused(x)
        with interop.use_stream(torch.cuda.current_stream()):
            shared = interop.to_cupy(x)
            shared += 1
            backwards = interop.to_torch(shared[::-1], copy=None)
    x.copy_(torch.arange(N))
    graph.replay()
    assert backwards.tolist() == list(range(N, 0, -1))


@pytest.mark.parametrize("captured", ["producer", "consumer"])
def test_an_array_that_dies_inside_a_capture_is_parked(captured):
    producer, consumer = rig("torch"), rig("cupy")
    array, _ = prepared(producer, consumer)
    received, owner = hand(array, producer, consumer, True), weakref.ref(array)
    del array
    with Capture((producer if captured == "producer" else consumer).stream):
        del received
        assert owner() is not None
    interop.view(b"any later call")
    assert owner() is None


@pytest.mark.parametrize("source", FRAMEWORKS)
@with_control
def test_borrow_orders_both_ways(source, ordered):
    producer, helper = rig(source), rig("cupy")
    array, out = prepared(producer, producer)
    side = driver.create_stream()
    with gate(side), producer.on(producer.stream):
        with interop.borrow(array if ordered else unordered(array, side), stream=side) as view:
            assert view.stream == side
            helper.fill(helper.receive(unordered(view, side), side), 7, side)
        producer.copy(out, array, producer.stream)
        assert drains(producer.stream) != ordered
    assert set(producer.values(out)) == {7 if ordered else 1}


@pytest.mark.parametrize("sync", [True, False])
@pytest.mark.parametrize("protocol", [None, "dlpack", "cuda-array-interface"])
@pytest.mark.parametrize("source", ["torch", "cupy"])
def test_view_orders_the_given_stream(source, protocol, sync):
    producer, side = rig(source), driver.create_stream()
    array = producer.full(1, producer.stream)
    with producer.on(producer.stream), gate(producer.stream) as shut:
        assert interop.view(array, protocol=protocol).stream == producer.stream
        view = interop.view(array, stream=side, sync=sync, protocol=protocol)
        assert view.stream == (side if sync else producer.stream)
        assert shut.is_shut
        assert drains(side) != sync


@pytest.mark.parametrize("target", ["torch", "cupy"])
def test_a_view_honours_the_stream_of_a_foreign_consumer(target):
    producer, consumer = rig("numba"), rig(target)
    array, out = prepared(producer, consumer)
    with gate(producer.stream) as shut, consumer.on(consumer.stream):
        producer.fill(array, 7, producer.stream)
        consumer.copy(out, getattr(consumer, target).from_dlpack(interop.view(array)), consumer.stream)
        assert shut.is_shut
        assert not drains(consumer.stream)
    assert set(consumer.values(out)) == {7}


def test_an_upload_does_not_wait_for_the_stream_and_takes_a_snapshot():
    consumer = rig("cupy")
    values = np.arange(1 << 20, dtype="f4")
    consumer.receive(values, consumer.stream, copy=None)
    with gate(consumer.stream) as shut:
        received = consumer.receive(values, consumer.stream, copy=None)
        assert shut.is_shut
        values[:] = 0
    assert np.array_equal(consumer.values(received), np.arange(1 << 20))


def test_a_download_waits_for_the_write():
    from conformance.gate import Gate

    producer = rig("torch")
    array = producer.full(1, producer.stream)
    with Gate(producer.stream.cuda_stream, 0.3), producer.on(producer.stream):
        producer.fill(array, 7, producer.stream)
        assert set(interop.to_numpy(array, copy=None)) == {7}
