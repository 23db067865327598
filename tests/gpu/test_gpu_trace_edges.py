"""A trace that begins or ends amid a capture, or amid pending work, harms neither and invents no race."""

import contextlib
import gc

import pytest

import conformance

from support.rigs import N, gate, rig, with_control
from support.toy_gpu import each_mode, kinds

pytestmark = pytest.mark.gpu


@pytest.fixture
def cupy():
    gc.collect()  # a free would void a capture
    return rig("cupy").cupy


def streams(cupy, count, non_blocking=True):
    return [cupy.cuda.Stream(non_blocking=non_blocking) for _ in range(count)]


def zeros(cupy, count):
    arrays = [cupy.zeros(N, "f4") for _ in range(count)]
    increase(arrays[0], cupy.cuda.Stream.null, 0)  # loads the kernel
    cupy.cuda.Device().synchronize()
    return arrays


def increase(array, stream, by=1):
    with stream:
        array += by


def values(*arrays):
    return [set(rig("cupy").values(each)) for each in arrays]


@each_mode
def test_a_trace_may_begin_or_end_inside_a_capture(cupy, mode):
    (captured, other), (x,) = streams(cupy, 2), zeros(cupy, 1)
    captured.begin_capture(mode)
    with conformance.trace() as traced:
        increase(x, captured)
        other.wait_event(captured.record())
        increase(x, other)
        captured.wait_event(other.record())
        first = captured.end_capture()
        increase(x, other, 10)
        captured.begin_capture(mode)
        increase(x, captured, 100)
    second = captured.end_capture()
    for graph in (first, second):
        graph.launch(other)
    assert (kinds(traced), traced.counts.launches_followed, values(x)) == ([], 1, [{112}])


@each_mode
def test_a_busy_stream_may_join_a_capture_that_began_before_the_trace(cupy, mode):
    (captured, joining, other), (x, y) = streams(cupy, 3), zeros(cupy, 2)
    captured.begin_capture(mode)
    fork = captured.record()
    with conformance.trace() as traced:
        increase(x, joining)
        joining.wait_event(fork)
        increase(y, other)
        increase(y, joining, 10)
    captured.wait_event(joining.record())
    captured.end_capture().launch(other)
    assert (kinds(traced), values(x, y)) == ([], [{1}, {11}])


@each_mode
@pytest.mark.parametrize("non_blocking", [False, True], ids=["blocking", "non-blocking"])
def test_work_beside_a_capture_that_the_trace_never_sees_is_followed(cupy, mode, non_blocking):
    (captured,), (first, second), (x, y) = streams(cupy, 1, non_blocking), streams(cupy, 2), zeros(cupy, 2)
    captured.begin_capture(mode)
    with conformance.trace() as traced:
        increase(x, first)
        increase(x, second)
    increase(y, captured)
    captured.end_capture().launch(first)
    assert (kinds(traced), values(y)) == (["write-after-write"], [{1}])


def test_one_capture_may_end_in_a_trace_and_another_after_it(cupy):
    (first, second, other), (x,) = streams(cupy, 3), zeros(cupy, 1)
    runtime = cupy.cuda.runtime
    for stream in (first, second):
        stream.begin_capture(runtime.streamCaptureModeGlobal)
    with conformance.trace() as traced:
        increase(x, first)
        ended = runtime.streamEndCapture(first.ptr)  # to instantiate it would void the other
        increase(x, other, 10)
        increase(x, second, 100)
    for graph in (ended, runtime.streamEndCapture(second.ptr)):
        runtime.graphLaunch(runtime.graphInstantiate(graph), other.ptr)
    assert (kinds(traced), values(x)) == ([], [{111}])


def test_a_trace_inside_a_capture_by_pytorch():
    torch = rig("torch").torch
    x, graph = torch.zeros(N, device="cuda"), torch.cuda.CUDAGraph()
    x.add_(x + 0)
    with torch.cuda.graph(graph), conformance.trace() as traced:
        x.add_(x + 1)
    graph.replay()
    assert (kinds(traced), set(x.tolist())) == ([], {1})


@with_control
@pytest.mark.parametrize("by_event", [False, True], ids=["one stream", "an event"])
def test_what_earlier_work_writes_to_pinned_memory_is_not_the_hosts(by_event, ordered):
    made = rig("torch")
    torch, writer = made.torch, made.stream
    uploader = made.second_stream if by_event else writer
    pinned, source, target = torch.zeros(N, pin_memory=True), made.full(1, writer), made.full(0, writer)
    made.values(target)
    with contextlib.ExitStack() as holding:
        holding.enter_context(gate(writer))
        with made.on(writer):
            pinned.copy_(source, non_blocking=True)
        written = writer.record_event()
        with conformance.trace() as traced, made.on(uploader):
            if by_event:
                uploader.wait_event(written)
            target.copy_(pinned, non_blocking=True)
            holding.close()
            assert set(made.values(target)) == {1}
            target.copy_(pinned, non_blocking=True)
            if ordered:
                uploader.synchronize()
            pinned.fill_(2)
    assert kinds(traced) == ([] if ordered else ["write-after-read"])
