"""Order, and a free host. Every test runs beside a control that orders nothing, and fails."""

import numpy as np
import pytest

import interop
from interop import driver

from support.rigs import FRAMEWORKS, drains, gate, hand, pairs, prepared, rig, unordered, with_control

pytestmark = pytest.mark.gpu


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
