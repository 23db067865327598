"""The tracer on CUPTI, with real libraries. Run with `-rP` to see how many launches it followed."""

import json
import subprocess
import sys
import time
from contextlib import nullcontext

import pytest

import conformance
from conformance.matrix import in_worker
from conformance.matrix.arrays import ARRAYS
from conformance.matrix.recipes import Source
from conformance.matrix.snippets import hand_offs
from interop import driver

from support.isolation import ROOT
from support.rigs import FRAMEWORKS, PAIRS, N, drains, gate, rig, with_control
from support.sound_programs import PROGRAMS

pytestmark = pytest.mark.gpu


def summary(traced):
    return [(race.kind, race.first.library, race.second.library) for race in traced.races]


@pytest.mark.parametrize("program", PROGRAMS, ids=lambda program: program.__name__)
def test_a_sound_program_gives_no_report(program):
    with conformance.trace() as traced:
        program()
    print(traced.counts)
    assert traced.races == []
    assert traced.counts.launches_followed + traced.counts.launches_partly_followed


@pytest.mark.parametrize("example", ["training_loop.py", "pipeline.py", "row_sums.py"])
def test_the_command_finds_nothing_in_an_example(example, tmp_path):
    command = [sys.executable, "-m", "conformance", "trace", "--json", tmp_path / "trace.json"]
    done = subprocess.run(
        [*command, ROOT / "examples" / example], capture_output=True, text=True, timeout=200
    )
    print(done.stderr)
    assert done.returncode == 0
    assert json.loads((tmp_path / "trace.json").read_text())["counts"]["launches_followed"]


@pytest.mark.parametrize(("source", "destination"), [*PAIRS, *((source, "jax") for source in FRAMEWORKS)])
def test_exactly_the_racing_cells_of_the_matrix_are_reported(source, destination):
    races = [array for array in ARRAYS if array.races]
    producer, consumer = Source(in_worker.describe(source), "GPU"), in_worker.describe(destination)
    for hand_off in hand_offs(producer, consumer, races):
        outcome = in_worker.judge(hand_off)[0]
        with conformance.trace() as traced:
            in_worker.judge(hand_off)
        # The gate's own control races on purpose, between two copies of ours.
        found = [race for race in traced.races if {race.first.library, race.second.library} != {"interop"}]
        print(hand_off.route, outcome, len(found))
        assert bool(found) == (outcome == "racing"), (hand_off.route, outcome, found)


@with_control
def test_a_read_of_a_slice_by_the_cuda_interface(ordered):
    torch, cupy = rig("torch"), rig("cupy")
    tensor = torch.full(0, torch.stream)
    torch.values(tensor)
    with conformance.trace() as traced, torch.on(torch.stream), cupy.on(cupy.stream):
        tensor[N // 2 :].add_(1)
        (cupy.cupy.from_dlpack(tensor) if ordered else cupy.cupy.asarray(tensor)) * 2
    assert summary(traced) == ([] if ordered else [("read-after-write", "torch", "cupy")])
    for race in traced.races:
        assert (race.first.file, race.second.line) == (__file__, race.first.line + 1)
        assert "elementwise_kernel" in race.first.operation
        assert race.hand_off.protocol == "__cuda_array_interface__"


@with_control
def test_a_write_back_by_numba(ordered):
    torch, numba = rig("torch"), rig("numba")
    tensor = torch.full(0, torch.stream)
    torch.values(tensor)
    with conformance.trace() as traced, torch.on(torch.stream):
        numba.fill(numba.cuda.as_cuda_array(tensor), 5, numba.stream)
        if ordered:
            numba.stream.synchronize()
        tensor.sum()
    assert summary(traced) == ([] if ordered else [("read-after-write", "numba", "torch")])


@with_control
@pytest.mark.parametrize(("source", "target"), [("torch", "cupy"), ("cupy", "torch")])
def test_a_block_is_reused_under_a_reader(source, target, ordered):
    producer, consumer = rig(source), rig(target)
    out = consumer.full(0, consumer.stream)
    consumer.values(out)
    with conformance.trace() as traced, producer.on(producer.stream), consumer.on(consumer.stream):
        array = producer.full(3, producer.stream)
        address, from_dlpack = producer.ptr(array), sys.modules[target].from_dlpack
        received = consumer.receive(array, consumer.stream) if ordered else from_dlpack(array)
        consumer.copy(out, received, consumer.stream)
        del array, received
        later = [producer.full(9, producer.stream) for _ in range(4)]
    assert ordered or address in map(producer.ptr, later)
    assert summary(traced) == ([] if ordered else [("write-after-read", target, source)])


@with_control
def test_a_plain_free_of_a_pools_memory(ordered):
    cupy, stream = rig("cupy").cupy, rig("cupy").stream
    with conformance.trace() as traced:
        address = cupy.cuda.runtime.mallocAsync(256, stream.ptr)
        cupy.cuda.runtime.memsetAsync(address, 1, 256, stream.ptr)
        time.sleep(0.2)  # The work is done, but nothing has said so.
        if ordered:
            stream.synchronize()
        cupy.cuda.runtime.free(address)
    assert [race.second.operation for race in traced.races] == ([] if ordered else ["cuMemFree"])


def test_two_streams_race_for_the_state_of_one_random_generator():
    made, count = rig("cupy"), 1 << 16  # Draws of 256 come out the same in either order.

    def draw(holding):
        generator = made.cupy.random.RandomState(1)
        for stream in (made.stream, made.second_stream):
            with stream:
                generator.standard_normal(count)
            stream.synchronize()
        with holding:
            with made.stream:
                first = generator.standard_normal(count)
            drains(made.stream)
            with made.second_stream:
                generator.standard_normal(count)
            assert drains(made.second_stream)
        return made.values(first).tolist()

    assert draw(nullcontext()) != draw(gate(made.stream))
    with conformance.trace() as traced:
        generator = made.cupy.random.RandomState(1)
        generator.standard_normal(count).get()
        for stream in (made.stream, made.second_stream):
            with stream:
                generator.standard_normal(count)
    assert ["generator of its own" in race.fix for race in traced.races] == [True]


@with_control
def test_a_graph_waits_for_an_external_event(ordered):
    torch = rig("torch")
    tensor, scratch = (torch.full(0, torch.stream) for _ in range(2))
    cuda = torch.torch.cuda
    written, graph = cuda.Event(external=True), cuda.CUDAGraph()
    written.record(torch.stream)
    with conformance.trace() as traced:
        with cuda.graph(graph):
            if ordered:
                written.wait()
            scratch.add_(1)
        torch.fill(tensor, 5, torch.stream)
        written.record(torch.stream)
        with torch.on(torch.second_stream):
            graph.replay()
            tensor.sum()
    assert summary(traced) == ([] if ordered else [("read-after-write", "torch", "torch")])


@with_control
def test_jax_orders_the_stream_that_it_is_given(ordered):
    jax = pytest.importorskip("jax")
    helper, (stall, reader, other) = rig("cupy"), (driver.create_stream() for _ in range(3))
    # A write of the values that the other case has left in the block would not be seen.
    double, seed, out = jax.jit(lambda x: x * 2), helper.full(1 + ordered, stall), driver.Memory(4)
    with conformance.trace() as traced:
        with helper.on(stall):
            double(jax.numpy.from_dlpack(seed)).block_until_ready()
        # JAX's own threads would otherwise see its work finish.
        with gate(stall), helper.on(stall):
            result = double(jax.numpy.from_dlpack(seed))
            capsule = result.__dlpack__(stream=(reader if ordered else other).handle)
            driver.copy(out.ptr, result.unsafe_buffer_pointer(), 4, reader.handle)
        driver.synchronize(reader.handle)
    del capsule
    assert [{race.first.library, race.second.library} for race in traced.races] == (
        [] if ordered else [{"jax", "interop"}]
    )


def test_the_suite_judges_the_stream_order_of_jax():
    pytest.importorskip("jax")
    report = conformance.check("jax", select="dlpack.stream.order", cases=["cuda/float32"])
    assert [result.status for result in report.results] == ["pass"], report.results


def test_the_timing_of_jaxs_kernels_is_not_held_up(capfd):
    jax = pytest.importorskip("jax")
    with conformance.trace():
        jax.jit(lambda x: x @ x + 1)(jax.numpy.ones((96, 96))).block_until_ready()
    assert "Delay kernel" not in capfd.readouterr().err


def test_a_profiler_is_named_as_the_other_subscriber():
    program = "import torch, conformance\nwith torch.profiler.profile(), conformance.trace(): pass"
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=120)
    assert "another subscriber" in done.stderr
