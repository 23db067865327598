"""Copies and pinned memory: pending work is waited for, a copy is a snapshot, and staging is bounded."""

import mmap

import numpy as np
import pytest

import interop
from conformance.gate import Gate
from interop import UnsupportedError, driver
from interop.transfer import staging

from support.isolation import isolated
from support.rigs import FRAMEWORKS, TARGETS, N, on_device, read_back, rig

pytestmark = pytest.mark.gpu


def offload(take):
    """What `take` gives for a pinned tensor of zeros into which sevens are about to be downloaded."""
    torch = rig("torch")
    sevens, host = torch.full(7, torch.stream), torch.torch.zeros(N).pin_memory()
    take(host)
    torch.torch.cuda.synchronize()
    with Gate(torch.stream.cuda_stream, 0.15), torch.on(torch.stream):
        host.copy_(sevens, non_blocking=True)
        return take(host)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("copy", [False, True], ids=["shared", "copied"])
@pytest.mark.parametrize("alias", ["tensor", "view", "slice"])
def test_a_pending_download_into_a_pinned_tensor_is_waited_for(target, copy, alias):
    def take(host):
        source = {"tensor": host, "view": interop.view(host), "slice": host[16:]}[alias]
        if target in FRAMEWORKS:  # read by a kernel, since `values` waits for the whole device
            consumer = rig(target)
            received = consumer.receive(source, consumer.stream, copy=copy, device="cuda")
            return consumer.values(consumer.receive(received, consumer.stream, copy=True))
        return np.array(getattr(interop, f"to_{target}")(source, copy=copy))

    assert set(offload(take)) == {7}


def test_a_pinned_tensor_that_stays_in_pytorch_is_waited_for():
    def take(host):
        assert interop.to_torch(host) is host
        return host.numpy().copy()

    assert set(offload(take)) == {7}


def test_a_lazy_bit_is_resolved_behind_a_pending_download():
    def take(host):
        return interop.to_numpy(rig("torch").torch.view_as_complex(host.view(-1, 2)).conj(), copy=True)

    assert set(offload(take)) == {7 - 7j}


def test_an_upload_of_a_pinned_numpy_array_waits_for_the_frameworks():
    def take(host):
        return rig("cupy").receive(host.numpy(), rig("cupy").stream, copy=True)

    assert set(rig("cupy").values(offload(take))) == {7}


def test_a_borrowed_pinned_tensor_is_ready():
    def take(host):
        with interop.borrow(host) as view:
            return np.array(view)

    assert set(offload(take)) == {7}


def test_control_a_pinned_tensor_is_stale():
    assert set(offload(lambda host: host.numpy().copy())) == {0}


@pytest.mark.parametrize("kind", ["pinned", "mapped", "managed"])
@pytest.mark.parametrize("target", [*FRAMEWORKS, "control"])
@pytest.mark.parametrize("step", [1, -1])
def test_a_later_write_by_the_host_does_not_reach_a_copy(kind, target, step):
    consumer = rig("cupy" if target == "control" else target)
    source = getattr(rig("numba").cuda, f"{kind}_array")(N, "f4")
    host, stream = np.ndarray.view(source, np.ndarray), interop.as_stream(consumer.stream).handle
    host[:] = 1
    copy = consumer.receive(source[::step], consumer.stream, copy=True, device="cuda")
    consumer.values(copy)
    with Gate(stream, 0.15):
        if target == "control":
            driver.copy(consumer.ptr(copy), host.ctypes.data, host.nbytes, stream)
        else:
            copy = consumer.receive(source[::step], consumer.stream, copy=True, device="cuda")
        host[:] = -1
    assert set(consumer.values(copy)) == {-1 if target == "control" else 1}


@pytest.mark.parametrize("layout", ["row-major", "transposed", "reversed", "swapped"])
def test_copies_larger_than_all_the_staging_blocks(layout):
    base = np.arange(6001 * 4099, dtype=">i4" if layout == "swapped" else "i4").reshape(6001, 4099)
    values = {"transposed": base.T, "reversed": base[::-1, ::-1]}.get(layout, base)
    assert values.nbytes > staging.BLOCK_BYTES * staging.MOST_BLOCKS[staging.BLOCK_BYTES]
    assert np.array_equal(interop.to_cupy(values, copy=True).get(), values)
    assert np.array_equal(interop.to_numpy(on_device(values), copy=True), values)
    assert all(len(pool.blocks) <= staging.MOST_BLOCKS[size] for (_, size), pool in staging._pools.items())


@isolated
def test_the_first_strided_copy_lets_a_queued_python_callback_run():
    import faulthandler

    cupy = rig("cupy")
    with cupy.stream:
        array = cupy.cupy.arange(64.0)
        with Gate(cupy.stream.ptr, 1):
            faulthandler.dump_traceback_later(20, exit=True)
            cupy.stream.launch_host_func(lambda _: None, None)
            result = interop.to_cupy(array[::-1], copy=True)
        assert result[0].item() == 63


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("place", [np.asarray, on_device], ids=["host", "device"])
@pytest.mark.parametrize("step", [1, -3])
def test_a_copy_stores_true_as_one(target, place, step):
    raw = np.resize(np.array([0, 255, 2, 1, 0], "u1"), 1000)[::step]
    device = None if target == "numpy" else "cuda"
    result = getattr(interop, f"to_{target}")(place(raw.view(bool)), copy=True, device=device)
    assert read_back(target, result)[0].view("u1").tolist() == np.minimum(raw, 1).tolist()


@pytest.mark.parametrize("target", FRAMEWORKS)
@pytest.mark.parametrize("pinned", [(0,), (0, 2), (1, 2)], ids=["start", "both ends", "end"])
def test_a_partly_pinned_array_is_copied(target, pinned):
    runtime, page, convert = rig("cupy").cupy.cuda.runtime, mmap.PAGESIZE, getattr(interop, f"to_{target}")
    pages = np.frombuffer(mmap.mmap(-1, 3 * page), "u1").reshape(3, page)
    pages[:] = [[1], [2], [3]]
    for index in pinned:
        runtime.hostRegister(pages[index].ctypes.data, page, 0)
    try:
        assert set(rig(target).values(convert(pages[pinned[0]], device="cuda"))) == {pinned[0] + 1}
        with pytest.raises(UnsupportedError, match="copy=None"):
            convert(pages, device="cuda")
        assert np.array_equal(rig(target).values(convert(pages, device="cuda", copy=None)), pages)
    finally:
        interop.release_parked()
        for index in pinned:
            runtime.hostUnregister(pages[index].ctypes.data)


def test_numba_gets_a_copy_of_a_reversed_array_where_it_may():
    reverse = rig("cupy").cupy.arange(12.0)[::-1]
    assert interop.to_numba(reverse, copy=None)[1:].copy_to_host().tolist() == list(range(10, -1, -1))
    shared = interop.to_numba(reverse)
    assert rig("numba").ptr(shared) == reverse.data.ptr
    assert rig("numba").ptr(shared[1:]) != reverse[1:].data.ptr  # the control: Numba's slice is wrong


@pytest.mark.parametrize("target", ["torch", "cupy", "numba", "jax"])
def test_a_full_device_is_the_destinations_own_error(target):
    terabyte = np.broadcast_to(np.float32(1), (1 << 18, 1 << 20))
    with pytest.raises(Exception, match=r"(?i)out.of.memory") as caught:
        getattr(interop, f"to_{target}")(terabyte, device="cuda", copy=True)
    assert not isinstance(caught.value, interop.InteropError)


def test_a_traced_upload_keeps_its_values():
    from torch.fx.experimental.proxy_tensor import make_fx

    ones = rig("torch").torch.ones(3, device="cuda")
    traced = make_fx(lambda x: x + interop.to_torch(np.arange(3, dtype="f4"), device="cuda", copy=True))(ones)
    assert traced(ones).tolist() == [1, 2, 3]
