"""A trace that begins or ends amid a capture, or amid pending work, harms neither and invents no race."""

import contextlib
import ctypes as C
import threading

import pytest

import conformance
from conformance import simulator
from interop import driver

from support import toy_gpu as gpu
from support.simulated import call, on_simulator
from support.toy_gpu import Kernel, counting_kernel, each_mode, kinds, read, write

GLOBAL, LEGACY_STREAM, PER_THREAD_STREAM = 0, 1, 2


def quiet_kernel():
    return Kernel("quiet", "P", lambda out: None)


def end_capture(stream):
    """It fails if the capture was voided."""
    call("cuStreamEndCapture", stream, C.byref(C.c_size_t()))


@each_mode
@on_simulator()
def test_a_trace_may_begin_or_end_inside_a_capture(mode):
    (captured, other), x = gpu.streams(), gpu.allocate()
    quiet, counting = quiet_kernel(), counting_kernel()
    call("cuStreamBeginCapture_v2", captured, mode)
    with conformance.trace() as traced:
        quiet(captured, x)
        write(captured, x)
        gpu.wait(other, captured)
        quiet(other, x)
        gpu.wait(captured, other)
        end_capture(captured)
        counting(other, x, 1)
        call("cuStreamBeginCapture_v2", captured, mode)
        quiet(captured, x)
    end_capture(captured)
    assert (kinds(traced), traced.counts.launches_followed, traced.counts.copies_followed) == ([], 1, 0)


@each_mode
@on_simulator()
def test_a_busy_stream_may_join_a_capture_that_began_before_the_trace(mode):
    (captured, joining, other), x, quiet = gpu.streams(3), gpu.allocate(), quiet_kernel()
    call("cuStreamBeginCapture_v2", captured, mode)
    fork = gpu.record(captured)
    with conformance.trace() as traced:
        write(joining, x)
        call("cuStreamWaitEvent", joining, fork, 0)
        quiet(other, x + 64)
        quiet(joining, x)
        write(joining, x + 64)
    gpu.wait(captured, joining)
    end_capture(captured)
    assert (kinds(traced), traced.counts.copies_followed) == ([], 1)


@each_mode
@pytest.mark.parametrize("flags", [0, gpu.NON_BLOCKING], ids=["blocking", "non-blocking"])
@on_simulator()
def test_work_beside_a_capture_that_the_trace_never_sees_is_followed(mode, flags):
    (captured,), (first, second), x = gpu.streams(1, flags), gpu.streams(), gpu.allocate()
    counting = counting_kernel()
    call("cuStreamBeginCapture_v2", captured, mode)
    with conformance.trace() as traced:
        counting(first, x, 1)
        read(second, x)
    end_capture(captured)
    assert kinds(traced) == ["read-after-write"]


@on_simulator()
def test_one_capture_may_end_in_a_trace_and_another_after_it():
    (first, second, other), x, quiet = gpu.streams(3), gpu.allocate(), quiet_kernel()
    for stream in (first, second):
        call("cuStreamBeginCapture_v2", stream, GLOBAL)
    with conformance.trace() as traced:
        write(first, x)
        write(second, x)
        end_capture(first)
        quiet(other, x)
        write(second, x)
    end_capture(second)
    assert (kinds(traced), traced.counts.copies_followed) == ([], 0)


@each_mode
@on_simulator()
def test_the_threads_capture_mode_is_left_as_it_was(mode):
    def exchange(value):
        call("cuThreadExchangeStreamCaptureMode", C.byref(held := C.c_int(value)))
        return held.value

    (stream,), x = gpu.streams(1), gpu.allocate()
    exchange(mode)
    with conformance.trace():
        write(stream, x)
        assert exchange(mode) == mode
    assert exchange(mode) == mode


def on_the_same_stream():
    (stream,) = gpu.streams(1)
    return stream, stream


ROUTES = {
    "the same stream": on_the_same_stream,
    "the per-thread stream": lambda: (PER_THREAD_STREAM, PER_THREAD_STREAM),
    "from the legacy stream": lambda: (LEGACY_STREAM, *gpu.streams(1, 0)),
    "to the legacy stream": lambda: (*gpu.streams(1, 0), LEGACY_STREAM),
    "an event": gpu.streams,
}


@pytest.mark.parametrize("route", ROUTES)
@on_simulator()
def test_what_earlier_work_writes_to_pinned_memory_is_not_the_hosts(route):
    device, (host, array), may_write = gpu.allocate(), gpu.pinned(), threading.Event()
    writer, uploader = ROUTES[route]()
    array[:] = 0
    refill = gpu.HostFunction(lambda _: may_write.wait(60) and array.fill(1))
    call("cuLaunchHostFunc", writer, refill, None)
    written = gpu.record(writer)
    with conformance.trace() as traced:
        if route == "an event":
            call("cuStreamWaitEvent", uploader, written, 0)
        call("cuMemcpyAsync", device, host, 256, uploader)
        may_write.set()
        simulator.settle()
        call("cuCtxSynchronize")
        assert simulator.peek(device, 1) == b"\1"
        driver.copy(device, host, 256, uploader)  # once that work is done, the host's own write shows
        array[:] = 2
    assert [(race.first.library, race.second.stream, race.count) for race in traced.races] == [
        ("interop", None, 1)
    ]


@pytest.mark.parametrize("by", ["cuGraphLaunch", "cuGraphUpload"])
@on_simulator()
def test_what_an_earlier_launch_of_a_graph_writes_to_pinned_memory_is_not_the_hosts(by):
    (first, second), device, (host, array) = gpu.streams(), gpu.allocate(), gpu.pinned()
    array[:] = 1
    executable = gpu.capture(first, lambda: call("cuMemcpyAsync", host, device, 256, first))
    with contextlib.ExitStack() as holding:
        holding.enter_context(simulator.hold(first))
        call("cuGraphLaunch", executable, first)
        with conformance.trace() as traced:
            call(by, executable, second)
            call("cuMemcpyAsync", device, host, 256, second)
            holding.close()
            call("cuStreamSynchronize", second)
    assert (kinds(traced), array.any()) == ([], False)
