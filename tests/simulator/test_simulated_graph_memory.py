"""Memory that a captured graph allocates, by the rules that cuda.h gives for its nodes."""

import pytest
from cuda.bindings import driver

from conformance import simulator

from support.bindings import RELAXED, begin, cu, kinds, refused, simulated

AUTO_FREE = 1


def capture(stream, queue):
    """The graph of what `queue` puts on the stream, and what `queue` returns."""
    begin(stream, RELAXED)
    result = queue()
    return cu.StreamEndCapture(stream), result


def allocate(stream, then=lambda memory: None):
    def queue():
        memory = cu.MemAllocAsync(8, stream)
        cu.MemsetD8Async(memory, 7, 8, stream)
        then(memory)
        return memory

    return capture(stream, queue)


def run(graph, stream):
    executable = cu.GraphInstantiate(graph, 0)
    cu.GraphLaunch(executable, stream)
    cu.GraphExecDestroy(executable)


@pytest.mark.parametrize("way", ["on a stream", "by the host", "in another graph"])
@simulated
def test_each_launch_allocates_and_each_free_ends_that(way):
    cu.use()
    (stream,), out, seen = cu.streams(1), cu.MemAlloc(8), simulator.watch()
    graph, memory = allocate(stream)
    free = {
        "on a stream": lambda: cu.MemFreeAsync(memory, stream),
        "by the host": lambda: (cu.StreamSynchronize(stream), cu.MemFree(memory)),
        "in another graph": lambda: run(capture(stream, free["on a stream"])[0], stream),
    }
    executable = cu.GraphInstantiate(graph, 0)
    for _ in range(3):
        assert len(simulator.allocations()) == 1
        cu.GraphLaunch(executable, stream)
        assert len(simulator.allocations()) == 2
        with refused("INVALID_VALUE"):
            cu.GraphLaunch(executable, stream)
        cu.MemcpyAsync(out, memory, 8, stream)
        free[way]()
    assert simulator.peek(out, 8) == b"\7" * 8 and seen.findings == []
    cu.MemcpyAsync(out, memory, 8, stream)
    with refused("INVALID_VALUE"):
        cu.MemFreeAsync(memory, stream)
    assert kinds(seen) == ["use-after-free"] * 2


@simulated
def test_a_use_before_the_first_launch_or_after_the_graphs_own_free():
    cu.use()
    (stream,), seen = cu.streams(1), simulator.watch()
    graph, memory = allocate(stream, lambda memory: cu.MemFreeAsync(memory, stream))
    cu.MemsetD8Async(memory, 0, 8, stream)
    assert kinds(seen) == ["invalid-address"]
    run(graph, stream)
    cu.StreamSynchronize(stream)
    cu.MemsetD8Async(memory, 0, 8, stream)
    assert kinds(seen)[1:] == ["use-after-free"]
    graph, _ = allocate(
        stream, lambda own: (cu.MemFreeAsync(own, stream), cu.MemsetD8Async(own, 0, 8, stream))
    )
    run(graph, stream)
    assert kinds(seen)[2:] == ["use-after-free"]


@pytest.mark.parametrize("waits", [True, False])
@simulated
def test_a_launch_that_frees_must_follow_the_readers(waits):
    cu.use()
    (stream, reader), seen = cu.streams(2), simulator.watch()
    graph, memory = allocate(stream)
    executable = cu.GraphInstantiate(graph, AUTO_FREE)
    cu.GraphLaunch(executable, stream)
    cu.order(stream, reader)
    simulator.launch(reader, reads=[(memory, 8)])
    if waits:
        cu.order(reader, stream)
    cu.GraphLaunch(executable, stream)
    assert kinds(seen)[:1] == ([] if waits else ["use-after-free"])


@simulated
def test_what_a_launch_allocated_outlives_the_graph_and_its_bytes_last_until_the_free_has_run():
    cu.use()
    (stream,), out, seen = cu.streams(1), cu.MemAlloc(8), simulator.watch()
    available = cu.MemGetInfo()[0]
    for graph_goes_first in (True, False):
        cu.MemsetD8Async(out, 0, 8, stream)
        graph, memory = allocate(stream)
        run(graph, stream)
        with simulator.hold(stream):
            if graph_goes_first:
                cu.GraphDestroy(graph)
            cu.MemcpyAsync(out, memory, 8, stream)
            cu.MemFreeAsync(memory, stream)
            if not graph_goes_first:
                cu.GraphDestroy(graph)
        assert simulator.peek(out, 8) == b"\7" * 8
    cu.GraphDestroy(allocate(stream)[0])
    assert cu.MemGetInfo()[0] == available and seen.findings == []


@simulated
def test_such_a_graph_has_one_executable_and_a_block_that_it_frees_has_no_other_free():
    cu.use()
    (stream,) = cu.streams(1)
    graph, memory = allocate(stream, lambda memory: cu.MemFreeAsync(memory, stream))
    executable = cu.GraphInstantiate(graph, 0)
    with refused("INVALID_VALUE"):
        cu.GraphInstantiate(graph, 0)
    cu.GraphExecDestroy(executable)
    run(graph, stream)
    with refused("INVALID_VALUE"):
        cu.MemFreeAsync(memory, stream)
    with refused("INVALID_VALUE"):
        capture(stream, lambda: cu.MemFreeAsync(memory, stream))


@simulated
def test_it_belongs_to_no_pool():
    cu.use()
    (stream,) = cu.streams(1)
    graph, memory = allocate(stream)
    run(graph, stream)
    its_pool = driver.CUpointer_attribute.CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE
    pools = [int(cu.PointerGetAttribute(its_pool, each)) for each in (memory, cu.MemAllocAsync(8, stream))]
    assert list(map(bool, pools)) == [False, True]
