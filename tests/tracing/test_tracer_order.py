"""What orders two accesses and what does not, by the calls that a program really makes."""

import random
import struct
import threading

import numpy as np
import pytest

import conformance
from conformance import simulator
from interop import driver

from support import toy_gpu as gpu
from support.simulated import call, on_simulator, set_device
from support.toy_gpu import kinds, made_by, read, record, wait, write


def by_host_function(first, second):
    reached = threading.Event()
    function = gpu.HostFunction(lambda _: reached.set())
    call("cuLaunchHostFunc", first, function, None)
    assert reached.wait(10)
    simulator.settle()


def by_destroying_then_waiting(first, second):
    call("cuStreamDestroy_v2", first)
    write(gpu.streams(1)[0], made_by("cuMemAlloc_v2", 16))
    call("cuCtxSynchronize")


def by_a_third_stream(first, second):
    (third,) = gpu.streams(1)
    wait(third, first)
    wait(second, third)


def by_a_value(first, second):
    flag, _ = gpu.pinned()
    call("cuStreamWriteValue32_v2", first, flag, 1, 0)
    call("cuStreamWaitValue32_v2", second, flag, 1, 0)


def by_one_executable(first, second, then="cuGraphLaunch"):
    executable = gpu.capture(*gpu.streams(1))
    call("cuGraphLaunch", executable, first)
    call(then, executable, second)


def by_two_executables(first, second):
    for stream in (first, second):
        call("cuGraphLaunch", gpu.capture(*gpu.streams(1)), stream)


def by_a_graph_that_waits(first, second):
    flag, _ = gpu.pinned()
    executable = gpu.capture(second, lambda: call("cuStreamWaitValue32_v2", second, flag, 1, 0))
    call("cuStreamWriteValue32_v2", first, flag, 1, 0)
    call("cuGraphLaunch", executable, second)


def by_a_graph_with_branches(first, second):
    (branch,) = gpu.streams(1)
    call("cuGraphLaunch", gpu.capture(second, lambda: (wait(branch, second), wait(second, branch))), second)


def by_another_thread(first, second):
    thread = threading.Thread(target=call, args=("cuStreamSynchronize", first))
    thread.start()
    thread.join()


def download(first, to):
    call("cuMemcpyDtoHAsync_v2", to, made_by("cuMemAlloc_v2", 16), 16, first)


def wait_for_a_later_record(first, second):
    event = record(second)
    call("cuStreamWaitEvent", second, event, 0)
    call("cuEventRecord", event, first)


def a_failed_query(first, second):
    with simulator.hold(first):
        assert not driver.is_idle(first)


def wait_on_the_other_device(first, second):
    set_device(1)
    call("cuCtxSynchronize")
    set_device(0)


PAGEABLE = np.zeros(16, "u1")
ORDERS = {
    "event": lambda first, second: wait(second, first),
    "stream synchronize": lambda first, second: call("cuStreamSynchronize", first),
    "stream query": lambda first, second: call("cuStreamQuery", first),
    "event synchronize": lambda first, second: call("cuEventSynchronize", record(first)),
    "event query": lambda first, second: call("cuEventQuery", record(first)),
    "context synchronize": lambda first, second: call("cuCtxSynchronize"),
    "context synchronize, by name": lambda first, second: call("cuCtxSynchronize_v2", 0),
    "free": lambda first, second: call("cuMemFree_v2", made_by("cuMemAlloc_v2", 16)),
    "download to pageable memory": lambda first, second: download(first, PAGEABLE.ctypes.data),
    "host function": by_host_function,
    "destroyed stream": by_destroying_then_waiting,
    "third stream": by_a_third_stream,
    "value": by_a_value,
    "two launches of one executable": by_one_executable,
    "an upload after a launch": lambda first, second: by_one_executable(first, second, "cuGraphUpload"),
    "a graph that waits for a value": by_a_graph_that_waits,
    "another thread": by_another_thread,
}
ORDERS_NOTHING = {
    "nothing": lambda first, second: None,
    "the wrong way": lambda first, second: wait(first, second),
    "the wrong stream": lambda first, second: call("cuStreamSynchronize", second),
    "the default stream": lambda first, second: call("cuStreamSynchronize", 0),
    "destroying": lambda first, second: call("cuStreamDestroy_v2", first),
    "download to pinned memory": lambda first, second: download(first, gpu.pinned()[0]),
    "later record": wait_for_a_later_record,
    "failed query": a_failed_query,
    "launches of two executables": by_two_executables,
    "a graph whose branches wait for each other": by_a_graph_with_branches,
    "other device": wait_on_the_other_device,
}


@on_simulator()
def test_what_orders_a_read_after_a_write():
    found = {}
    for name, between in (ORDERS | ORDERS_NOTHING).items():
        (first, second), address = gpu.streams(), gpu.allocate()
        with conformance.trace() as traced:
            write(first, address)
            between(first, second)
            read(second, address)
        found[name] = kinds(traced)
    assert found == dict.fromkeys(ORDERS, []) | dict.fromkeys(ORDERS_NOTHING, ["read-after-write"])  # noqa: RUF024


@on_simulator()
def test_the_kinds_and_the_bytes_that_race():
    (first, second), address = gpu.streams(), gpu.allocate()
    for one, other, offset, expected in [
        (write, read, 15, ["read-after-write"]),
        (read, write, 15, ["write-after-read"]),
        (write, write, 15, ["write-after-write"]),
        (write, write, 16, []),
        (read, read, 0, []),
    ]:
        with conformance.trace() as traced:
            one(first, address)
            other(second, address + offset)
        assert kinds(traced) == expected
        assert [race.address for race in traced.races] == [address + offset] * len(expected)


@on_simulator()
def test_the_default_streams():
    (blocking, also_blocking), (free,), address = gpu.streams(flags=0), gpu.streams(1), gpu.allocate()
    for first, second, races in [
        (0, blocking, False),
        (blocking, 1, False),
        (2, 0, False),
        (0, free, True),
        (2, blocking, True),
        (blocking, also_blocking, True),
    ]:
        with conformance.trace() as traced:
            write(first, address)
            write(second, address)
        assert [(race.first.stream, race.second.stream) for race in traced.races] == [
            (first or 1, second)
        ] * races


@on_simulator()
def test_each_thread_has_its_own_default_stream():
    address = gpu.allocate()

    def work():
        gpu.start()
        for _ in range(2):
            call("cuMemsetD8Async_ptsz", address, 1, 16, 0)

    for between, expected in [(lambda: None, ["write-after-write"]), (lambda: call("cuCtxSynchronize"), [])]:
        with conformance.trace() as traced:
            for _ in range(2):
                thread = threading.Thread(target=work)
                thread.start()
                thread.join()
                between()
        assert kinds(traced) == expected


@on_simulator()
def test_a_race_in_a_loop_is_reported_once_with_its_count():
    (first, second), source, shared, result = gpu.streams(), *(gpu.allocate() for _ in range(3))
    with conformance.trace() as traced:
        for _ in range(50):
            driver.copy(shared, source, 16, first)
            driver.copy(result, shared, 16, second)
    assert [(race.kind, race.count) for race in traced.races] == [("read-after-write", 50)]
    assert traced.counts.copies_followed == 100


@on_simulator()
def test_a_write_races_with_each_of_two_readers():
    (one, other, writer), shared, results = gpu.streams(3), gpu.allocate(), gpu.allocate()
    with conformance.trace() as traced:
        driver.copy(results, shared, 16, one)
        driver.copy(results + 16, shared, 16, other)
        write(writer, shared)
    assert [race.first.stream for race in traced.races] == [one, other]


@on_simulator()
def test_a_free_on_a_stream_races_with_a_pending_read():
    owner, reader = gpu.streams()
    for waits in (False, True):
        with conformance.trace() as traced:
            address = made_by("cuMemAllocAsync", 256, owner)
            wait(reader, owner)
            read(reader, address + 100)
            if waits:
                wait(owner, reader)
            call("cuMemFreeAsync", address, owner)
        found = [(race.kind, race.second.operation) for race in traced.races]
        assert found == ([] if waits else [("write-after-read", "cuMemFreeAsync")])


@on_simulator()
def test_a_plain_free_of_a_pools_memory_waits_for_nothing():
    (owner, other), x = gpu.streams(), gpu.allocate()
    with conformance.trace() as traced:
        write(owner, x)
        call("cuMemFree_v2", made_by("cuMemAllocAsync", 256, owner))
        read(other, x)
    assert kinds(traced) == ["read-after-write"]
    for waits in (False, True):
        with conformance.trace() as traced:
            address = made_by("cuMemAllocAsync", 256, owner)
            read(owner, address + 100)
            if waits:
                call("cuStreamSynchronize", owner)
            call("cuMemFree_v2", address)
        found = [(race.kind, race.second.operation, race.second.stream) for race in traced.races]
        assert found == ([] if waits else [("write-after-read", "cuMemFree", None)])


@on_simulator()
def test_columns_of_one_matrix_do_not_race():
    (first, second), source, matrix = gpu.streams(), gpu.allocate(), gpu.allocate()
    for column, expected in [(8, []), (7, ["write-after-write"])]:
        sides = [(0, 0, 2, 0, source, 0, 8), (column, 1, 2, 0, matrix, 0, 16)]
        rows = b"".join(struct.pack("NNiPPPN", *side) for side in sides) + struct.pack("NN", 8, 4)
        with conformance.trace() as traced:
            call("cuMemsetD2D32Async", matrix, 16, 1, 2, 8, first)
            call("cuMemcpy2DAsync_v2", rows, second)
        assert kinds(traced) == expected


@on_simulator()
def test_pinned_memory_between_two_copies():
    (first, second), device, (host, _) = gpu.streams(), gpu.allocate(), gpu.pinned()
    with conformance.trace() as traced:
        driver.copy(host, device, 16, first)
        driver.copy(device + 16, host, 16, second)
    assert [(race.kind, race.address) for race in traced.races] == [("read-after-write", host)]


@on_simulator()
def test_the_host_overwrites_the_source_of_an_upload():
    (stream,), device, (host, array) = gpu.streams(1), gpu.allocate(), gpu.pinned()
    for waits in (False, True):
        with conformance.trace() as traced:
            for batch in range(5):
                array[:] = batch + 10 * waits
                driver.copy(device, host, 256, stream)
                if waits:
                    driver.synchronize(stream)
            driver.synchronize(stream)
        found = [(race.kind, race.count, race.second.stream, race.second.is_nearby) for race in traced.races]
        assert found == ([] if waits else [("write-after-read", 4, None, True)])


@on_simulator()
def test_the_host_overwrites_a_part_of_the_source():
    (stream,), device, (host, array) = gpu.streams(1), gpu.allocate(4 << 20), gpu.pinned(4 << 20)
    for size, part in [(256 << 10, slice(5001, 5002)), (4 << 20, slice(70_000, 72_000))]:
        for ending in (lambda: driver.synchronize(stream), lambda: None):
            with conformance.trace() as traced:
                driver.copy(device, host, size, stream)
                array[part] += 1
                ending()
            assert kinds(traced) == ["write-after-read"]
        with conformance.trace() as traced:
            driver.copy(device, host, size, stream)
            driver.synchronize(stream)
            array[part] += 1
            driver.copy(device, host, size, stream)
        assert kinds(traced) == []


@on_simulator()
def test_memory_from_a_pool_is_used_on_another_stream():
    owner, other = gpu.streams()
    for waits in (False, True):
        with conformance.trace() as traced:
            address = made_by("cuMemAllocAsync", 256, owner)
            if waits:
                wait(other, owner)
            write(other, address + 100)
        assert [race.first.operation for race in traced.races] == ([] if waits else ["cuMemAllocAsync"])


@on_simulator()
def test_two_kinds_of_race_through_one_line_are_kept_apart():
    (first, second), (a, b, x, y) = gpu.streams(), (gpu.allocate() for _ in range(4))
    with conformance.trace() as traced:
        for target, source, stream in [(x, a, first), (b, x, second), (y, a, first), (y, a, second)]:
            driver.copy(target, source, 16, stream)
    assert kinds(traced) == ["read-after-write", "write-after-write"]


@on_simulator()
def test_what_the_stream_itself_writes_to_pinned_memory_is_not_the_hosts():
    (stream,), device, (host, array) = gpu.streams(1), gpu.allocate(), gpu.pinned()
    refill = gpu.HostFunction(lambda _: array.fill(array[0] + 1))
    for change in (lambda: write(stream, host), lambda: call("cuLaunchHostFunc", stream, refill, None)):
        for is_before in (True, False):
            array[:] = 0
            with conformance.trace() as traced:
                with simulator.hold(stream):
                    change() if is_before else None
                    driver.copy(device, host, 256, stream)
                    None if is_before else change()
                simulator.settle()
                driver.synchronize(stream)
            assert array[0] == 1
            assert kinds(traced) == []


@on_simulator()
def test_captured_work_is_no_work_and_a_graph_is_counted_as_not_followed():
    (captured, other), address = gpu.streams(), gpu.allocate()
    with conformance.trace() as traced:
        executable = gpu.capture(captured, lambda: (write(captured, address), write(other, address)))
        call("cuGraphLaunch", executable, captured)
        read(captured, address)
    assert [(race.first.stream, race.second.stream) for race in traced.races] == [(other, captured)]
    assert (traced.counts.graph_launches_not_followed, traced.counts.copies_followed) == (1, 1)


@pytest.mark.parametrize("ending", ["cuCtxDestroy_v2", "cuDevicePrimaryCtxRelease_v2"])
@on_simulator()
def test_the_trace_goes_on_after_a_context_has_ended(ending):
    call("cuInit", 0)
    is_primary = "Primary" in ending
    with conformance.trace() as traced:
        context = made_by("cuDevicePrimaryCtxRetain", 1) if is_primary else made_by("cuCtxCreate_v2", 0, 1)
        call("cuCtxSetCurrent", context)
        write(2, made_by("cuMemAlloc_v2", 16))
        call(ending, 1 if is_primary else context)
        (first, second), address = gpu.streams(), gpu.allocate()
        write(first, address)
        read(second, address)
    assert kinds(traced) == ["read-after-write"]


@on_simulator()
def test_random_programs_race_exactly_when_the_simulator_says_so():
    handles = [0, 2, *gpu.streams(), *gpu.streams(flags=0)]
    memory, verdicts = gpu.allocate(), []
    for seed in range(300):
        draw = random.Random(seed)
        call("cuCtxSynchronize")
        with simulator.watch() as seen, conformance.trace() as traced:
            for _ in range(12):
                stream, other = draw.sample(handles, 2)
                action = draw.choice([read, write, wait, wait, driver.synchronize])
                if action in (read, write):
                    action(stream, memory + draw.randrange(64), draw.randrange(1, 32))
                else:
                    action(stream, other) if action is wait else action(stream)
        assert bool(traced.races) == bool(seen.findings), seed
        verdicts.append(bool(traced.races))
    assert 50 < sum(verdicts) < 250
