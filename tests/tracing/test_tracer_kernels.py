"""What the tracer makes of launches, which do not say what they touch."""

import numpy as np
import pytest

import conformance
from conformance import simulator

from support import toy_gpu as gpu
from support.simulated import call, on_simulator
from support.toy_gpu import Kernel, kinds, read, store, wait, write

TORCH_ADD = "_ZN2at6native29vectorized_elementwise_kernelILi4EEEvi"
TORCH_STRIDED = "_ZN2at6native18elementwise_kernelILi128ELi2EEEvi"
TORCH_SUM = "_ZN2at6native13reduce_kernelILi512EEEvi"
numbers = np.random.default_rng(0)


def noise(count, dtype="f4"):
    return (numbers.random(count) + 1).astype(dtype)


def fill():
    return Kernel("fill", "P i", lambda out, count: store(out, noise(count)))


def scale(name="scale"):
    return Kernel(name, "P P i", lambda source, out, count: store(out, noise(count)))


def launches(traced):
    counts = traced.counts
    return counts.launches_followed, counts.launches_partly_followed, counts.launches_not_followed


@pytest.mark.parametrize("by", ["cuLaunchKernel", "cuLaunchKernel_ptsz", "cuLaunchKernelEx", "buffer"])
@on_simulator()
def test_a_kernel_reads_what_another_writes(by):
    (first, second), x, y = gpu.streams(), gpu.allocate(), gpu.allocate()
    producer, consumer = fill(), scale("_Z5scaleIfEvPKT_PS0_i")
    for waits in (False, True):
        with conformance.trace() as traced:
            producer(first, x, 64, by=by)
            if waits:
                wait(second, first)
            consumer(second, x, y, 64, by=by)
        found = [(race.kind, race.first.operation, race.second.operation) for race in traced.races]
        race = ("read-after-write", "fill", "void scale<float>(float const*, float*, int)")
        assert found == ([] if waits else [race])
        assert launches(traced) == (2, 0, 0)


@on_simulator()
def test_two_readers_and_neighbours_in_one_pool_do_not_race():
    (first, second), pool, kernel = gpu.streams(), gpu.allocate(768), scale()
    with conformance.trace() as traced:
        for _ in range(3):
            kernel(first, pool + 256, pool, 64)
            kernel(second, pool + 256, pool + 512, 64)
    assert (kinds(traced), launches(traced)) == ([], (6, 0, 0))


@on_simulator()
def test_a_write_is_seen_as_far_as_it_goes():
    (first, second), kernel = gpu.streams(), fill()
    for count in (1, 100, 20_000, 300_000, 5_000_000):
        array = gpu.allocate(8 * count)
        for offset, expected in [(count * 7 // 8, ["read-after-write"]), (count, [])]:
            with conformance.trace() as traced:
                kernel(first, array, count)
                read(second, array + 4 * offset, 4)
            assert kinds(traced) == expected, (count, offset)


@on_simulator()
def test_interleaved_slices_do_not_race():
    first, second = gpu.streams()
    for dtype, columns, split in [("f4", 2, 1), ("f4", 3, 2), ("f8", 2, 1), ("f2", 3, 2), ("f4", 100, 99)]:
        size = np.dtype(dtype).itemsize
        matrix = gpu.allocate(64 * columns * size)

        def body(out, start, end, dtype=dtype, columns=columns, matrix=matrix):
            store(matrix, noise(64 * columns, dtype).reshape(64, columns), np.s_[:, start:end])

        kernel = Kernel("columns", "P i i", body)
        for start, expected in [(split, []), (0, ["write-after-write"])]:
            with conformance.trace() as traced:
                kernel(first, matrix, 0, split)
                kernel(second, matrix + start * size, start, columns)
            assert kinds(traced) == expected, (dtype, columns, start)


@on_simulator()
def test_a_kernel_that_adds_an_offset_is_not_taken_to_read_at_its_pointer():
    streams, x, y = gpu.streams(4), gpu.allocate(1024), gpu.allocate(1024)
    kernel = Kernel("chunk", "P P i", lambda source, out, offset: store(out + offset, noise(64)))
    with conformance.trace() as traced:
        for _ in range(3):
            for index, stream in enumerate(streams):
                write(stream, x + 256 * index, 256)
                kernel(stream, x, y, 256 * index)
    assert kinds(traced) == []
    with conformance.trace() as traced:
        kernel(streams[0], x, y, 256)
        read(streams[1], y + 256, 4)
    assert kinds(traced) == ["read-after-write"]


@pytest.mark.parametrize(
    ("name", "reads_indexes"),
    [("_ZN2at6native24vectorized_gather_kernelILi16ElEEvPc", True), ("triton_poi_fused_embedding_0", False)],
)
@on_simulator()
def test_a_lookup_is_not_taken_to_read_the_first_row_of_its_table(name, reads_indexes):
    (first, second), out, table, indexes = gpu.streams(), *(gpu.allocate() for _ in range(3))
    kernel = Kernel(name, "P P P", lambda *_: store(out, noise(8)))
    with conformance.trace() as traced:
        write(first, table, 16)
        kernel(second, out, table, indexes)
        write(first, indexes)
    assert [race.address for race in traced.races] == [indexes] * reads_indexes


@on_simulator()
def test_the_end_of_a_range_is_not_taken_to_be_read():
    streams, x = gpu.streams(4), gpu.allocate(1028)
    kernel = Kernel("range", "P P", lambda begin, end: store(begin, noise(64)))
    with conformance.trace() as traced:
        for index, stream in enumerate(streams):
            kernel(stream, x + 256 * index, x + 256 * index + 256)
        read(streams[0], x + 256, 4)
    assert kinds(traced) == ["read-after-write"]


@on_simulator()
def test_a_stale_address_in_a_struct_makes_no_race():
    (first, second), out, stale = gpu.streams(), gpu.allocate(), gpu.allocate()
    for name, padding in [("with_struct", 0), ("_ZN2at6native25multi_tensor_apply_kernelIiEEvT_", 3000)]:
        kernel = Kernel(name, f"PPP{padding}x", lambda fields: store(fields[1], noise(64)))
        with conformance.trace() as traced:
            for _ in range(8):
                write(first, stale)
                kernel(second, (0, out, stale))
        assert (kinds(traced), launches(traced)) == ([], (0, 8, 0))
        with conformance.trace() as traced:
            kernel(second, (0, out, stale))
            read(first, out)
        assert kinds(traced) == ["read-after-write"]


@pytest.mark.parametrize("name", [TORCH_ADD, TORCH_STRIDED, TORCH_SUM], ids=["plain", "strided", "sum"])
@on_simulator()
def test_the_operands_of_pytorchs_kernels_are_told_from_the_stale_words_beside_them(name):
    (first, second), x, out, stale = gpu.streams(), *(gpu.allocate() for _ in range(3))
    formats, arguments = {
        TORCH_ADD: ("i Pd PP", [64, (stale, 2.0), (out, x)]),
        TORCH_STRIDED: ("i 408xP80xPPPP", [64, (out, stale, out, x, stale)]),
        TORCH_SUM: ("P800xPPPP40x", [(stale, stale, x, out, stale)]),
    }[name]
    kernel = Kernel(name, formats, lambda *_: store(out, noise(1)))
    with conformance.trace() as traced:
        for _ in range(2):
            write(first, x)
            write(first, stale)
            kernel(second, *arguments)
    assert [(race.kind, race.address, race.count) for race in traced.races] == [("read-after-write", x, 2)]
    assert launches(traced) == (2, 0, 0)


@on_simulator()
def test_the_operands_of_a_product_count_only_in_a_struct_of_the_known_size():
    (first, second), a, b, out, stale = gpu.streams(), *(gpu.allocate() for _ in range(4))
    for padding, expected in [(80, [(write, a), (write, b), (read, out)]), (96, [])]:
        kernel = Kernel("gemmSN_cublasGemmSmallNParams", f"8xPP8xP24xP{padding}x", lambda *_: None)
        for use, address in [(write, stale), (write, a), (write, b), (read, a), (read, out)]:
            with conformance.trace() as traced:
                kernel(second, (stale, a, b, out))
                use(first, address)
            assert bool(traced.races) == ((use, address) in expected)


@on_simulator()
def test_a_concatenation_reads_as_many_of_its_list_as_its_grid_has_rows():
    (first, second), out, x, stale = gpu.streams(), *(gpu.allocate() for _ in range(3))
    kernel = Kernel("_ZN2at6native19CatArrayBatchedCopyIfEEvPT_", "P PP", lambda *_: None)
    with conformance.trace() as traced:
        kernel(second, out, (x, stale))
        write(first, stale)
        write(first, x)
    assert [race.address for race in traced.races] == [x]


@pytest.mark.parametrize(
    ("struct", "between", "after"),
    [
        ("18TensorListMetadataILi2EE", 0, 8),
        ("28TensorListScalarListMetadataIfLi2EE", 256, 0),
        ("28TensorListScalarListMetadataIdLi2EE", 512, 0),
        ("32FusedOptimizerTensorListMetadataILi2EE", 512, 8),
    ],
)
@on_simulator()
def test_lists_of_tensors_are_used_as_far_as_their_table_says(struct, between, after):
    (first, second), outs, x, y, stale = (
        gpu.streams(),
        gpu.allocate(1024),
        *(gpu.allocate() for _ in range(3)),
    )

    def body(fields):
        for out in fields[: fields[-1] + 1]:
            store(out, noise(1))

    name = f"_ZN2at6native25multi_tensor_apply_kernelINS1_{struct}EEvT_"
    kernel = Kernel(name, f"PPP488xPPP488x{512 + between}xB{1599 + after}x", body)
    with conformance.trace() as traced:
        for index in range(70):  # the launches after these are not measured
            kernel(second, (outs + 4 * index, outs + 512, stale, x, y, y, 2))
        call("cuCtxSynchronize")
        kernel(second, (outs, outs + 512, stale, x, y, stale, 1))
        write(first, stale)
        read(first, x)
        write(first, y)
        read(first, outs + 512)
    found = [(race.kind, race.address) for race in traced.races]
    assert found == [("write-after-read", y), ("read-after-write", outs + 512)]
    assert launches(traced) == (73, 0, 0)


@on_simulator()
def test_a_list_of_an_unknown_layout_counts_only_where_it_is_seen_to_be_written():
    (first, second), outs, stale = gpu.streams(), gpu.allocate(1024), gpu.allocate()

    def body(fields):
        for out in fields[1 : 1 + fields[0]]:
            store(out, noise(1))

    kernel = Kernel("_Z25multi_tensor_apply_kernelIiEvT_", "qPP", body)
    with conformance.trace() as traced:
        for index in range(70):
            kernel(second, (2, outs + 4 * index, stale))
        call("cuCtxSynchronize")
        kernel(second, (1, outs, stale))
        write(first, stale)
    assert kinds(traced) == []


@on_simulator()
def test_a_sum_that_leaves_its_output_as_it_was_still_reads_its_input():
    (first, second), x, out = gpu.streams(), gpu.allocate(), gpu.allocate()
    for outputs, expected in [(1, ["read-after-write"]), (7, [])]:
        kernel = Kernel(TORCH_SUM, "800xPP40x??i", lambda *_: None)
        with conformance.trace() as traced:
            write(first, x)
            kernel(second, (x, out, False, True, outputs))
        assert kinds(traced) == expected


@on_simulator()
def test_nothing_waits_for_the_kernel_behind_which_xla_times_others():
    (stream,), (flag, _), timed, x = gpu.streams(1), gpu.pinned(), fill(), gpu.allocate()
    delay = Kernel("_ZN15stream_executor3gpu12_GLOBAL__N_111DelayKernelEPVNS_17GpuSemaphoreStateE", "P", None)
    simulator.describe_kernels(None)
    hold = simulator.hold(stream)
    with simulator.watch() as seen, conformance.trace() as traced:
        delay(stream, flag)
        timed(stream, x, 64)
    hold.release()
    # One poll, and one query each as the tracer meets this stream and the legacy one.
    assert sum(each.name == "cuStreamQuery" for each in seen.calls) == 3
    assert launches(traced) == (0, 0, 2)


@on_simulator()
def test_an_update_in_place_does_not_make_an_input_a_written_one():
    (first, second), x, y, z = gpu.streams(), *(gpu.allocate() for _ in range(3))
    kernel = Kernel("cupy_negative", "P P", lambda source, out: store(out, noise(64)))
    with conformance.trace() as traced:
        kernel(first, x, x)
        call("cuCtxSynchronize")
        kernel(first, x, y)
        kernel(second, x, z)
    assert (kinds(traced), launches(traced)) == ([], (3, 0, 0))


@on_simulator()
def test_a_write_of_the_same_values_counts_only_for_a_frameworks_own_kernel():
    (first, second), x = gpu.streams(), gpu.allocate()
    for name, expected in [("cupy_fill", ["read-after-write"]), ("mine", [])]:
        kernel, y = Kernel(name, "P", lambda out: store(out, np.ones(64, "f4"))), gpu.allocate()
        kernel(first, x)
        with conformance.trace() as traced:
            kernel(first, y)
            kernel(first, x)
            read(second, x, 4)
        assert kinds(traced) == expected
        assert traced.counts.launches_not_followed == (not expected)


@on_simulator()
def test_a_launch_that_changes_nothing_reads_what_its_kernel_read_before():
    (first, second), x, y, out = gpu.streams(), *(gpu.allocate() for _ in range(3))
    kernel = Kernel("convert", "P P", lambda source, out: store(out, np.ones(64, "f4")))
    with conformance.trace() as traced:
        kernel(second, x, out)
        write(first, y)
        kernel(second, y, out)
    assert [race.address for race in traced.races] == [y]


@on_simulator()
def test_two_lines_are_one_race_however_many_kernels_they_launch():
    (first, second), x, y = gpu.streams(), gpu.allocate(), gpu.allocate()
    kernels = scale("one"), scale("other")
    with conformance.trace() as traced:
        for _ in range(3):
            simulator.launch(first, writes=[(x, 256)])
            for kernel in kernels:
                kernel(second, x, y, 64)
    assert [(race.second.operation, race.count) for race in traced.races] == [("one", 3)]


@on_simulator()
def test_a_range_of_numbers_is_written_from_its_first_element():
    (first, second), y, consumer = gpu.streams(), gpu.allocate(), scale()
    for dtype in ("f4", "f8", "i4", "i8"):
        x, kernel = (
            gpu.allocate(),
            Kernel("count", "P", lambda out, t=dtype: store(out, np.arange(32, dtype=t))),
        )
        with conformance.trace() as traced:
            kernel(first, x)
            consumer(second, x, y, 32)
        assert kinds(traced) == ["read-after-write"], dtype


@on_simulator()
def test_a_loop_is_measured_once_and_new_launches_ever_more_rarely():
    (first, second), pool, kernel = gpu.streams(), gpu.allocate(8000), fill()
    for step, most in [(0, 1), (4, 64 + 2000 // 32)]:
        with simulator.watch() as seen, conformance.trace() as traced:
            for index in range(2000):
                kernel(first, pool + step * index, 1)
            read(second, pool + step * 1999, 4)
        copies = sum(each.name == "cuMemcpyAsync" for each in seen.calls) - 2000
        assert 2 <= copies <= 2 * most
        assert (kinds(traced), launches(traced)) == (["read-after-write"], (2001, 0, 0))


@on_simulator()
def test_behind_a_stalled_stream_a_kernel_is_judged_by_its_earlier_launches():
    (first, second, stalled), x, y, z = gpu.streams(3), *(gpu.allocate() for _ in range(3))
    (flag, opened), producer, consumer, newcomer = gpu.pinned(), fill(), scale(), fill()
    with conformance.trace() as traced:
        producer(first, z, 64)
        consumer(first, z, y, 64)
        call("cuCtxSynchronize")
        call("cuStreamWaitValue32_v2", stalled, flag, 1, 0)
        producer(first, x, 64)
        consumer(second, x, y, 64)
        newcomer(first, z, 64)
        opened[0] = 1
    assert (kinds(traced), launches(traced)) == (["read-after-write"], (4, 0, 1))


@on_simulator()
def test_a_capture_is_not_voided_by_launches_in_it_or_beside_it():
    (captured, other), x, y = gpu.streams(), gpu.allocate(), gpu.allocate()
    kernel, graph = Kernel("quiet", "P", lambda out: None), gpu.C.c_size_t()
    with conformance.trace() as traced:
        call("cuStreamBeginCapture_v2", captured, 0)
        kernel(captured, x)
        kernel(other, y)
        call("cuStreamEndCapture", captured, gpu.C.byref(graph))
        fill()(other, y, 64)
    assert graph.value
    assert launches(traced) == (1, 0, 1)


@on_simulator()
def test_kernels_are_asked_about_again_after_an_unload_and_a_failed_launch_harms_nothing():
    (first, second), x, gone, kernel = gpu.streams(), gpu.allocate(), fill(), fill()
    with conformance.trace() as traced:
        gone(first, x, 64)
        call("cuModuleUnload", gone.module)
        with pytest.raises(AssertionError, match="failed with 400"):
            gone(first, x, 64)
        kernel(second, x, 64)
    assert (kinds(traced), launches(traced)) == (["write-after-write"], (2, 0, 0))


@on_simulator()
def test_a_kernel_that_is_described_to_the_simulator_is_followed_by_its_description():
    (first, second), x = gpu.streams(), gpu.allocate()
    kernel = Kernel("described", "P", None)
    simulator.describe_kernels(lambda name, parameters: ([], [(x + 64, 64)]))
    with conformance.trace() as traced:
        kernel(first, x)
        read(second, x + 100)
    assert [race.first.operation for race in traced.races] == ["described"]
    assert launches(traced) == (2, 0, 0)
