"""Stream capture and graphs on the simulator."""

import ctypes
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from conformance import simulator

from support.bindings import GLOBAL, RELAXED, THREAD_LOCAL, begin, cu, mode, refused, simulated


def user_object(destroyed):
    """Its handle, and the destructor, which the caller must keep alive."""
    handle, destroy = ctypes.c_size_t(), ctypes.CFUNCTYPE(None, ctypes.c_void_p)(destroyed.append)
    create = simulator.library().cuUserObjectCreate
    assert create(ctypes.byref(handle), ctypes.c_void_p(5), destroy, 1, 1) == 0
    return handle.value, destroy


def empty_graph(stream):
    begin(stream)
    return cu.StreamEndCapture(stream)


@simulated
def test_captured_work_runs_and_races_only_at_a_launch_and_in_the_graphs_own_order():
    cu.use()
    (a, b), memory, out = cu.streams(2), cu.MemAlloc(1), cu.MemAlloc(1)
    for forks_after_the_write, races in [(True, []), (False, ["read-after-write"])]:
        cu.MemsetD8(out, 0, 1), cu.CtxSynchronize()
        seen = simulator.watch()
        begin(a)
        cu.order(a, b)
        cu.MemsetD8Async(memory, 7, 1, a)
        if forks_after_the_write:
            cu.order(a, b)
        cu.MemcpyAsync(out, memory, 1, b)
        cu.order(b, a)
        graph = cu.StreamEndCapture(a)
        executable = cu.GraphInstantiate(graph, 0)
        cu.GraphDestroy(graph)
        assert simulator.peek(out, 1) == b"\0" and seen.findings == [] and cu.StreamIsCapturing(b) == 0
        cu.GraphLaunch(executable, a)
        cu.GraphLaunch(executable, b)
        simulator.launch(b, writes=[(memory, 1)])
        assert simulator.peek(out, 1) == b"\7"
        assert [finding.kind for finding in seen.findings] == races * 2


@simulated
def test_what_voids_a_capture():
    cu.use()
    stream, (other, second) = cu.StreamCreate(0), cu.streams(2)
    event = cu.EventCreate(2)
    begin(stream)
    graph = cu.StreamEndCapture(stream)
    begin(second, RELAXED)

    def query_a_captured_event():
        cu.EventRecord(event, stream)
        cu.EventQuery(event)

    for step, error in [
        (lambda: cu.StreamSynchronize(stream), "STREAM_CAPTURE_UNSUPPORTED"),
        (lambda: cu.StreamQuery(other), "STREAM_CAPTURE_UNSUPPORTED"),
        (lambda: cu.MemAlloc(8), "STREAM_CAPTURE_UNSUPPORTED"),
        (lambda: cu.GraphInstantiate(graph, 0), "STREAM_CAPTURE_UNSUPPORTED"),
        (lambda: cu.order(other, stream), "STREAM_CAPTURE_ISOLATION"),
        (lambda: cu.EventRecord(event, 1), "STREAM_CAPTURE_IMPLICIT"),
        (query_a_captured_event, "CAPTURED_EVENT"),
        (lambda: cu.order(second, stream), "STREAM_CAPTURE_MERGE"),
        (cu.CtxSynchronize, "STREAM_CAPTURE_UNSUPPORTED"),
    ]:
        begin(stream)
        with refused("STREAM_CAPTURE_IMPLICIT"):
            cu.StreamIsCapturing(1)
        assert cu.StreamIsCapturing(stream) == 1
        with refused(error):
            step()
        assert cu.StreamIsCapturing(stream) == 2
        with refused("STREAM_CAPTURE_INVALIDATED"):
            cu.StreamEndCapture(stream)
    cu.StreamDestroy(second)
    cu.GraphDestroy(graph)
    assert simulator.live()["graphs"] == 0


@simulated
def test_a_capture_must_end_where_it_began_with_every_branch_joined():
    cu.use()
    a, b = cu.streams(2)
    with refused("STREAM_CAPTURE_UNSUPPORTED"):
        begin(1)
    with refused("ILLEGAL_STATE"):
        cu.StreamEndCapture(a)
    for end_on, error in [(a, "STREAM_CAPTURE_UNJOINED"), (b, "STREAM_CAPTURE_UNMATCHED")]:
        begin(a)
        cu.order(a, b)
        simulator.launch(b)
        with refused(error):
            cu.StreamEndCapture(end_on)


@simulated
def test_the_modes_say_whose_allocations_a_capture_forbids():
    cu.use()
    (stream,) = cu.streams(1)

    def may_allocate(own_mode):
        before = cu.ThreadExchangeStreamCaptureMode(mode(own_mode))
        code = simulator.library().cuMemAlloc_v2(ctypes.byref(ctypes.c_size_t()), ctypes.c_size_t(8))
        cu.ThreadExchangeStreamCaptureMode(mode(before))
        return code == 0

    forbidden = {"here": set(), "there": set()}
    with ThreadPoolExecutor(1, initializer=cu.use) as pool:
        for capture in range(3):
            begin(stream, capture)
            forbidden["here"] |= {(capture, own) for own in range(3) if not may_allocate(own)}
            forbidden["there"] |= {
                (capture, own) for own in range(3) if not pool.submit(may_allocate, own).result()
            }
            simulator.library().cuStreamEndCapture(ctypes.c_size_t(stream), None)
    strict = (GLOBAL, THREAD_LOCAL)
    assert forbidden == {"here": {(a, b) for a in strict for b in strict}, "there": {(GLOBAL, GLOBAL)}}


@simulated
def test_user_objects_and_memory_last_until_the_graph_its_executable_and_its_launch_have_gone():
    cu.use()
    (stream,), destroyed = cu.streams(1), []
    handle, _destroy = user_object(destroyed)
    seen, (available, _) = simulator.watch(), cu.MemGetInfo()
    begin(stream)
    cu.GraphRetainUserObject(cu.StreamGetCaptureInfo(stream)[2], handle, 1, 1)
    memory = cu.MemAllocAsync(8, stream)
    cu.MemsetD8Async(memory, 0, 8, stream)
    cu.MemFreeAsync(memory, stream)
    graph = cu.StreamEndCapture(stream)
    executable = cu.GraphInstantiate(graph, 0)
    with simulator.hold(stream):
        for _ in range(2):
            cu.GraphLaunch(executable, stream)
        cu.GraphDestroy(graph), cu.GraphExecDestroy(executable)
        simulator.settle()
        assert destroyed == [] and cu.MemGetInfo()[0] == available - 8
    simulator.settle()
    assert destroyed == [5] and simulator.allocations() == [] and seen.findings == []
    assert cu.MemGetInfo()[0] == available


@simulated
def test_an_executable_keeps_the_user_objects_that_its_graph_had_when_it_was_made():
    cu.use()
    graph, destroyed = empty_graph(*cu.streams(1)), []
    handle, _destroy = user_object(destroyed)
    too_early = cu.GraphInstantiate(graph, 0)
    cu.GraphRetainUserObject(graph, handle, 2, 0)
    cu.UserObjectRelease(handle, 1)
    executable = cu.GraphInstantiate(graph, 0)
    for _ in range(2):
        cu.GraphReleaseUserObject(graph, handle, 1)
    with refused("INVALID_VALUE"):
        cu.GraphReleaseUserObject(graph, handle, 1)
    simulator.settle()
    assert destroyed == []
    cu.GraphExecDestroy(executable)
    simulator.settle()
    assert destroyed == [5]
    cu.GraphExecDestroy(too_early), cu.GraphDestroy(graph)
    simulator.settle()
    assert destroyed == [5]


@simulated
def test_an_instantiation_reports_how_it_went_and_an_upload_follows_the_last_launch():
    from cuda.bindings import driver

    cu.use()
    (a, b, gone), memory = cu.streams(3), cu.MemAlloc(1)
    graph, wanted = empty_graph(a), driver.CUDA_GRAPH_INSTANTIATE_PARAMS()
    wanted.flags = driver.CUgraphInstantiate_flags.CUDA_GRAPH_INSTANTIATE_FLAG_UPLOAD
    cu.StreamDestroy(gone)
    wanted.hUploadStream = gone
    with refused("INVALID_HANDLE"):
        cu.GraphInstantiateWithParams(graph, wanted)
    assert wanted.result_out.name == "CUDA_GRAPH_INSTANTIATE_ERROR"
    wanted.hUploadStream = a
    executable = cu.GraphInstantiateWithParams(graph, wanted)
    assert wanted.result_out.name == "CUDA_GRAPH_INSTANTIATE_SUCCESS"

    for uploaded, races in [(executable, []), (cu.GraphInstantiate(graph, 0), ["read-after-write"])]:
        cu.CtxSynchronize()
        with simulator.watch() as seen:
            cu.MemsetD8Async(memory, 1, 1, a)
            cu.GraphLaunch(executable, a)
            cu.GraphUpload(uploaded, b)
            simulator.launch(b, reads=[(memory, 1)])
        assert [finding.kind for finding in seen.findings] == races


@simulated
def test_cuda_core_builds_and_launches_a_graph():
    from cuda.core import Device

    seen, device, copied = simulator.watch(), Device(0), []
    device.set_current()
    stream = device.create_stream()
    source, target = (device.memory_resource.allocate(8, stream=stream) for _ in range(2))
    builder = device.create_graph_builder().begin_building()
    target.copy_from(source, stream=builder.stream)
    builder.callback(lambda: copied.append(simulator.peek(int(target.handle), 1)))
    graph = builder.end_building().complete()
    graph.upload(stream)
    for value in (3, 4):
        source.fill(value, stream=stream)
        graph.launch(stream)
    stream.sync()
    assert copied == [b"\3", b"\4"]
    graph.close(), builder.close()
    assert seen.findings == [] and seen.refusals == []


@simulated
def test_a_capture_names_the_nodes_that_its_next_one_follows():
    cu.use()
    (a, b), memory = cu.streams(2), cu.MemAlloc(1)

    def last_nodes(stream):
        from cuda.bindings import driver

        *_, nodes, _edges, count = driver.cuStreamGetCaptureInfo(stream)
        assert len(nodes) == count
        return set(map(int, nodes))

    def add_node(stream):
        cu.MemsetD8Async(memory, 0, 1, stream)
        (node,) = last_nodes(stream)
        return node

    begin(a)
    assert last_nodes(a) == set()
    root = add_node(a)
    cu.order(a, b)
    assert last_nodes(b) == {root}
    left, right = add_node(a), add_node(b)
    cu.order(b, a)
    assert last_nodes(a) == {left, right}
    assert len({root, left, right, add_node(a)}) == 4


@simulated
def test_the_flags_of_an_instantiation():
    cu.use()
    graph = empty_graph(*cu.streams(1))
    auto_free, upload, device_launch, node_priority = 1, 2, 4, 8
    cu.GraphInstantiate(graph, auto_free | node_priority)
    for flags in (upload, auto_free | device_launch, 1 << 20):
        with refused("INVALID_VALUE"):
            cu.GraphInstantiate(graph, flags)
    with refused("NOT_SUPPORTED"):
        cu.GraphInstantiate(graph, device_launch)


@simulated
def test_the_capture_of_a_thread_that_has_ended_forbids_nothing_to_the_next():
    context, (stream,), allocated = cu.use(), cu.streams(1), []

    def in_a_new_thread(step):
        thread = threading.Thread(target=lambda: (cu.CtxSetCurrent(context), step()))
        thread.start()
        thread.join()
        while str(thread.native_id) in os.listdir("/proc/self/task"):  # `join` returns before it has gone.
            time.sleep(0.001)

    in_a_new_thread(lambda: begin(stream, THREAD_LOCAL))
    in_a_new_thread(lambda: allocated.append(cu.MemAlloc(1)))
    assert allocated


@pytest.mark.parametrize("copy_is_first", [True, False])
@pytest.mark.parametrize("is_captured", [True, False])
@simulated
def test_a_host_function_races_with_a_branch_that_is_joined_later(is_captured, copy_is_first):
    cu.use()
    (a, b), pinned, memory = cu.streams(2), cu.MemHostAlloc(1, 0), cu.MemAlloc(1)
    refill = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda _: simulator.touch(writes=[(pinned, 1)]))
    steps = [
        lambda: cu.MemcpyAsync(memory, pinned, 1, a),
        lambda: simulator.library().cuLaunchHostFunc(ctypes.c_size_t(b), refill, None),
    ]
    with simulator.watch() as seen:
        with simulator.hold():
            if is_captured:
                begin(a)
            cu.order(a, b)
            for step in steps if copy_is_first else reversed(steps):
                step()
            cu.order(b, a)
            cu.MemsetD8Async(memory, 0, 1, a)
            if is_captured:
                cu.GraphLaunch(cu.GraphInstantiate(cu.StreamEndCapture(a), 0), a)
        cu.StreamSynchronize(a)
    assert [finding.kind for finding in seen.findings] == ["write-after-read"]
