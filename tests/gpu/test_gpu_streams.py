"""Streams between frameworks, other threads, and outside clients of a device View."""

import gc
import threading
import weakref

import numpy as np
import pytest

import interop
from interop import driver

from support.isolation import ROOT, isolated, run_python
from support.rigs import drains, gate, rig

pytestmark = pytest.mark.gpu


def core_stream():
    core = pytest.importorskip("cuda.core")
    core.Device().set_current()
    return core.Device().create_stream()


MAKERS = {
    "torch": (lambda: rig("torch").torch.cuda.Stream(), lambda stream: stream.cuda_stream),
    "cupy": (lambda: rig("cupy").cupy.cuda.Stream(), lambda stream: stream.ptr),
    "numba": (lambda: rig("numba").cuda.stream(), int),
    "cuda.core": (core_stream, lambda stream: int(stream.handle)),
}


@pytest.mark.parametrize("source", MAKERS)
@pytest.mark.parametrize("target", ["torch", "cupy", "numba"])
def test_a_converted_stream_has_the_handle_and_keeps_the_owner(source, target):
    class Holder:
        def __init__(self):
            self.stream = MAKERS[source][0]()

        def __cuda_stream__(self):
            return self.stream.__cuda_stream__()

    convert, holder = getattr(interop, f"to_{target}_stream"), Holder()
    handle, alive = MAKERS[source][1](holder.stream), weakref.ref(holder)
    assert MAKERS[target][1](convert(holder.stream)) == handle
    converted = convert(holder)
    del holder
    gc.collect()
    assert alive() is not None
    converted.synchronize()
    del converted
    gc.collect()
    assert alive() is None


def test_cuda_core_takes_our_stream():
    core_stream()
    stream = interop.as_stream(rig("torch").stream)
    assert int(pytest.importorskip("cuda.core").Device().create_stream(stream).handle) == stream.handle


@pytest.mark.parametrize("handle", [0, 1, 2])
def test_default_streams_keep_their_meaning(handle):
    assert interop.to_cupy_stream(handle).ptr == handle
    assert int(interop.to_numba_stream(handle)) == handle
    if handle == 2:
        with pytest.raises(interop.UnsupportedError, match="per-thread"):
            interop.to_torch_stream(handle)
    else:
        assert interop.to_torch_stream(handle) == rig("torch").torch.cuda.default_stream()


def test_use_stream_nests_and_restores():
    torch, cupy = rig("torch").torch, rig("cupy").cupy

    def current():
        return torch.cuda.current_stream().cuda_stream, cupy.cuda.get_current_stream().ptr

    outer, inner = driver.create_stream(), core_stream()
    with interop.use_stream(outer):
        with pytest.raises(KeyError), interop.use_stream(inner):
            assert current() == (int(inner.handle),) * 2
            raise KeyError
        assert current() == (outer.handle,) * 2
    assert current() == (0, 0)


def test_a_stream_that_cupy_was_told_to_use_stays_current():
    cupy, other = rig("cupy").cupy, driver.create_stream()
    stream = rig("cupy").stream.use()
    try:
        for wanted in (None, other):
            interop.to_cupy(b"abc", copy=True, stream=wanted)
            assert cupy.cuda.get_current_stream() is stream
        with interop.use_stream(other):
            pass
        assert cupy.cuda.get_current_stream() is stream
    finally:
        cupy.cuda.Stream.null.use()


def test_wait_orders_on_the_device():
    first, then = driver.create_stream(), interop.as_stream(driver.create_stream())
    with gate(first) as shut:
        assert drains(then)
        then.wait(first)
        assert shut.is_shut and not drains(then)
    then.synchronize()


def test_a_thread_without_a_context_is_left_without_one():
    producer, side, seen = rig("numba"), driver.create_stream(), []
    array = producer.full(3, producer.stream)

    def work():
        view = interop.view(array, stream=side)
        interop.as_stream(0).wait(side)
        seen.extend([set(interop.to_numpy(view, copy=None)), driver.current_device()])

    thread = threading.Thread(target=work)
    thread.start()
    thread.join(30)
    assert seen == [{3}, None]


@isolated
def test_a_forked_child_gets_a_driver_error():
    import os

    assert driver.available()
    stream = driver.create_stream()
    if (child := os.fork()) == 0:
        del stream
        fine = not driver.available() and "fork" in driver.unavailable_reason()
        os._exit(0 if fine and interop.view(b"ab").shape == (2,) else 1)
    assert os.waitpid(child, 0)[1] == 0


def test_cuda_core_launches_a_kernel_on_a_view():
    core = pytest.importorskip("cuda.core")
    from cuda.core.utils import StridedMemoryView

    stream, producer = core_stream(), rig("numba")
    source = 'extern "C" __global__ void twice(float* x) { x[threadIdx.x] *= 2; }'
    options = core.ProgramOptions(arch=f"sm_{core.Device().arch}")
    kernel = core.Program(source, "c++", options).compile("cubin").get_kernel("twice")
    array = producer.full(4, producer.stream)
    with interop.borrow(array, stream=stream) as view:
        seen = StridedMemoryView.from_dlpack(view, stream_ptr=int(stream.handle))
        core.launch(stream, core.LaunchConfig(grid=1, block=seen.shape[0]), kernel, seen.ptr)
    assert set(array.copy_to_host()) == {8}


def test_the_decorator_puts_its_arguments_on_one_stream():
    @interop.takes_views
    def launch(first: interop.View, second: interop.View, stream=None):
        return first.stream, second.stream, stream

    torch, numba = rig("torch"), rig("numba")
    first, second = torch.full(0, torch.stream), numba.full(0, numba.stream)
    with torch.on(torch.stream), gate(numba.stream):
        assert launch(first, second) == (torch.stream,) * 3
        assert not drains(torch.stream)


@isolated
def test_the_interpreter_exits_with_converted_arrays_alive():
    import builtins

    builtins.alive = [
        rig(target).receive(rig(source).full(1, rig(source).stream), rig(target).stream)
        for source, target in (("torch", "numba"), ("numba", "cupy"), ("cupy", "torch"))
    ]
    assert len(builtins.alive) == 3


@isolated
def test_a_million_hand_offs_leave_events_and_gpu_memory_flat():
    import sys
    from concurrent.futures import ThreadPoolExecutor

    torch, cupy = rig("torch"), rig("cupy")
    tensor, array = torch.full(1, torch.stream), cupy.full(1, cupy.stream)
    backwards = array[::-1]

    def work(rounds):
        with torch.on(torch.stream), cupy.on(cupy.stream):
            for round in range(rounds):
                interop.to_cupy(tensor)
                interop.to_torch(array, stream=cupy.stream)
                interop.to_numba(array, stream=cupy.stream)
                try:
                    interop.to_torch(backwards, copy=False if round % 100 else None)
                except interop.UnsupportedError:
                    continue
        torch.torch.cuda.synchronize()

    def usage():
        gc.collect()
        return (
            sys.getrefcount(tensor),
            sys.getrefcount(array),
            torch.torch.cuda.memory_reserved(),
            interop.release_parked(),
        )

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, [500] * 4))
        before, blocks = usage(), sys.getallocatedblocks()
        list(pool.map(work, [62_500] * 4))
    assert usage() == before
    assert sys.getallocatedblocks() - blocks < 2000
    assert driver.pooled_events() <= 4


def test_the_pipeline_example():
    assert run_python(ROOT / "examples/pipeline.py").stdout.split() == ["[10.0,", "12.0,", "14.0,", "16.0]"]


def test_the_device_array_example_is_accepted_everywhere(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples")
    import jax
    from device_array import DeviceArray

    torch, cupy = rig("torch").torch, rig("cupy").cupy
    array = DeviceArray(np.arange(4, dtype="f4"))
    for take in (torch.from_dlpack, cupy.from_dlpack, cupy.asarray, jax.numpy.from_dlpack):
        assert take(array).tolist() == [0, 1, 2, 3]
    assert rig("numba").cuda.as_cuda_array(array).copy_to_host().tolist() == [0, 1, 2, 3]
    assert interop.view(array).stream == array.stream
