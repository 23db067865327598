"""Awkward arrays between every pair of frameworks: the right values, or a refusal."""

import numpy as np
import pytest
from hypothesis import given, settings

import interop
from interop import UnsupportedError, driver

from support import awkward
from support.awkward import assert_same
from support.rigs import TARGETS, download, on_device, read_back, rig

pytestmark = pytest.mark.gpu


def native_array(source, values):
    """The array as the framework itself would hold it, or None if it cannot."""
    if source == "numpy":
        return values
    raw = on_device(values)
    if source == "interface":
        return raw
    if not (values.dtype.isnative and values.flags.writeable) or any(
        step % values.itemsize for step in (values.ctypes.data, *values.strides)
    ):
        return None
    if source == "cupy":
        return rig("cupy").cupy.asarray(raw)
    if source == "numba":
        return rig("numba").cuda.as_cuda_array(raw)
    if source == "torch":
        return (
            None if min(values.strides, default=0) < 0 else rig("torch").torch.as_tensor(raw, device="cuda")
        )
    return pytest.importorskip("jax").numpy.array(values)


@pytest.mark.parametrize("source", ["interface", *TARGETS])
@pytest.mark.parametrize("target", TARGETS)
def test_awkward_arrays(source, target):
    convert, shared = getattr(interop, f"to_{target}"), set()
    for name, make in awkward.ARRAYS.items():
        values = make()
        array = native_array(source, values)
        if array is None:
            continue
        device = None if target == "numpy" else "cuda"
        for copy in (False, None, True):
            try:
                result = convert(array, copy=copy, device=device, ignore_readonly=source == "jax")
            except UnsupportedError:
                assert copy is False, name
                continue
            seen, ptr = read_back(target, result)
            assert_same(seen, values)
            if values.size and copy is not None:
                assert (ptr == interop.view(array).ptr) != copy, name
                shared |= set() if copy else {name}
    if (source == "numpy") == (target == "numpy"):
        assert {"row-major", "column-major"} <= shared
    else:
        assert not shared


@settings(max_examples=300)
@given(awkward.strided(("u1", "i2", "f4", "f8", "c16", ">f4", ">c8", ">i8")))
def test_the_copy_kernel_agrees_with_numpy(values):
    result = interop.to_cupy(on_device(values), copy=True)
    assert result.flags.c_contiguous
    assert_same(rig("cupy").values(result), values)
    assert_same(interop.to_numpy(on_device(values), copy=None), values)


def test_a_copy_of_more_than_two_billion_words():
    cupy = rig("cupy").cupy
    source = cupy.tile(cupy.arange(251, dtype="u1"), 2**31 // 251 + 3)[::-1]
    assert cupy.array_equal(interop.to_cupy(source, copy=True), source)


@pytest.mark.parametrize("source", ["torch", "cupy", "jax"])
@pytest.mark.parametrize("target", TARGETS)
def test_bfloat16_arrives_as_such(source, target):
    values = awkward.bfloat16()
    array = getattr(interop, f"to_{source}")(values, copy=True, device="cuda")
    assert_same(read_back(target, getattr(interop, f"to_{target}")(array, copy=None))[0], values)


def test_float8_between_torch_and_jax():
    torch = rig("torch").torch
    tensor = torch.arange(16.0, device="cuda").to(torch.float8_e4m3fn)
    array = interop.to_jax(tensor)
    assert (array.dtype.name, array.astype("f4").tolist()) == ("float8_e4m3fn", tensor.float().tolist())
    assert interop.to_torch(array, copy=True).float().tolist() == tensor.float().tolist()
    assert interop.to_cupy(tensor).dtype.name == "float8_e4m3fn"
    with pytest.raises(UnsupportedError, match="float8"):
        interop.to_numba(tensor, copy=None)


@pytest.mark.parametrize("target", ["cupy", "numba", "jax"])
def test_lazy_bits_never_flip_a_sign(target):
    conjugate = rig("torch").torch.tensor([1 + 2j], device="cuda").conj()
    for tensor, expected in ((conjugate, 1 - 2j), (conjugate.imag, -2.0)):
        with pytest.raises(UnsupportedError, match="bit"):
            getattr(interop, f"to_{target}")(tensor)
        assert read_back(target, getattr(interop, f"to_{target}")(tensor, copy=None))[0].tolist() == [
            expected
        ]
    with pytest.raises(UnsupportedError, match="conjugate"):
        interop.view(conjugate, protocol="cuda-array-interface")


@pytest.mark.parametrize("protocol", [None, "cuda-array-interface"])
def test_numba_broadcast_strides_are_the_true_ones(protocol):
    cupy = rig("cupy").cupy
    array = rig("numba").cuda.as_cuda_array(cupy.broadcast_to(cupy.arange(6, dtype="f4"), (4, 6)))
    assert interop.view(array, protocol=protocol).strides == (0, 4)


def test_records_and_dates_reach_the_frameworks_that_have_them():
    records = np.array([(1, 2.5), (3, 4.5)], np.dtype([("a", "i1"), ("b", "f8")], align=True))
    array = interop.to_numba(records[::-1], copy=None)
    assert array.copy_to_host().tolist() == records[::-1].tolist()
    assert interop.to_cupy(array).dtype == records.dtype
    dates = interop.to_numba(np.array(["2020-01-02"], "M8[D]"), copy=None)
    assert interop.to_numpy(dates, copy=None).astype(str).tolist() == ["2020-01-02"]
    for convert in (interop.to_torch, interop.to_cupy, interop.to_jax):
        with pytest.raises(UnsupportedError, match="dtype"):
            convert(dates, copy=None)


def special_memory(kind):
    cupy, cuda = rig("cupy").cupy, rig("numba").cuda
    if kind == "torch-pinned":
        return rig("torch").torch.zeros(16).pin_memory()
    if kind == "cupy-managed":
        return cupy.ndarray(16, "f4", cupy.cuda.malloc_managed(64))
    allocate = {"numba-managed": cuda.managed_array, "numba-mapped": cuda.mapped_array}
    return allocate.get(kind, cuda.pinned_array)(16, "f4")


@pytest.mark.parametrize(
    "kind", ["torch-pinned", "cupy-managed", "numba-managed", "numba-mapped", "numpy-pinned"]
)
@pytest.mark.parametrize("target", TARGETS)
def test_pinned_and_managed_memory_is_shared(kind, target):
    array = special_memory(kind)
    interop.to_numpy(array)[:] = np.arange(16)
    result = getattr(interop, f"to_{target}")(array)
    seen, ptr = read_back(target, result)
    assert (seen.tolist(), ptr) == (list(range(16)), interop.view(array).ptr)
    if target == "torch":
        assert result.is_cuda == ("managed" in kind)


def test_the_kind_of_memory_comes_from_the_pointer():
    for kind in ("cuda", "cuda_host", "cuda_managed"):
        memory = driver.Memory(64, kind)
        holder = on_device(np.zeros(16, "f4"))
        holder.__cuda_array_interface__["data"] = (memory.ptr, False)
        assert interop.view(holder).device == interop.Device(kind, 0)
        info = driver.pointer_info(memory.ptr + 8)
        assert (info.kind, info.device, info.base) == (kind, 0, memory.ptr)
    assert interop.view(special_memory("numba-managed")[4:]).device.kind == "cuda_managed"
    assert interop.view(special_memory("torch-pinned"), protocol="dlpack").device.kind == "cuda_host"


def test_an_interface_that_points_outside_cuda_memory_is_refused():
    holder, host = on_device(np.zeros(16, "f4")), np.zeros(16, "f4")
    holder.__cuda_array_interface__["shape"] = (2**36,)
    with pytest.raises(interop.ProtocolError, match="outside its allocation"):
        interop.view(holder)
    holder.__cuda_array_interface__.update(shape=(16,), data=(host.ctypes.data, False))
    with pytest.raises(interop.ProtocolError, match="knows no memory"):
        interop.view(holder)


def test_a_device_view_exports_to_every_consumer():
    values = awkward.grid()[::2, 1::2]
    view = interop.view(on_device(values))
    torch, cupy = rig("torch").torch, rig("cupy").cupy
    assert not hasattr(view, "__array_interface__")
    for tensor in (torch.from_dlpack(view), torch.as_tensor(view, device="cuda")):
        assert (tensor.data_ptr(), tensor.tolist()) == (view.ptr, values.tolist())
    for array in (cupy.from_dlpack(view), cupy.asarray(view)):
        assert (array.data.ptr, array.tolist()) == (view.ptr, values.tolist())
    assert rig("numba").values(rig("numba").cuda.as_cuda_array(view)).tolist() == values.tolist()
    assert np.from_dlpack(view, device="cpu").tolist() == values.tolist()
    copy = interop.view(view.__dlpack__(max_version=(1, 0), copy=True))
    assert copy.ptr != view.ptr
    assert download(copy.ptr, interop.to_cupy(copy, copy=None)).tolist() == values.tolist()
    with pytest.raises(BufferError):
        view.__dlpack__(max_version=(1, 0), dl_device=(1, 0), copy=False)
