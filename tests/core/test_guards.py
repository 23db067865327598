"""Memory that is not there, can move, or holds other values than it shows. Each kind has its control."""

import gc
import warnings

import numpy as np
import pytest

import interop
from interop import UnsupportedError

from support.forgery import Forged, opened

torch = pytest.importorskip("torch")
routes = pytest.mark.parametrize("protocol", [None, "dlpack"])
targets = pytest.mark.parametrize("convert", [interop.to_numpy, interop.to_torch, interop.to_jax])
with_lock = pytest.mark.skipif(
    not hasattr(torch.UntypedStorage, "_swap_data_ptr_"), reason="this PyTorch cannot lock a storage"
)


class Dispatching(torch.Tensor):
    @classmethod
    def __torch_function__(cls, function, types, args=(), kwargs=None):
        return super().__torch_function__(function, types, args, kwargs)


@routes
@pytest.mark.parametrize("cls", [torch.Tensor, Dispatching])
@pytest.mark.parametrize("part", [slice(None), slice(4, 8), slice(1, 8, 3)], ids=str)
@pytest.mark.parametrize("nbytes", [0, 16, 31])
def test_the_span_must_lie_inside_the_storage(protocol, cls, part, nbytes):
    whole = torch.ones(8)
    tensor = whole[part].as_subclass(cls)
    assert interop.view(tensor, protocol=protocol).ptr == tensor.data_ptr()
    whole.untyped_storage().resize_(nbytes)
    with pytest.raises(UnsupportedError, match="no memory"):
        interop.view(tensor, protocol=protocol)
    with pytest.raises(UnsupportedError, match="no memory"):
        interop.to_numpy(tensor, copy=True)


@routes
def test_a_tensor_that_never_had_memory_is_refused(protocol):
    from torch._subclasses import FakeTensorMode
    from torch.testing._internal.two_tensor import TwoTensor

    with FakeTensorMode():
        fake = torch.ones(8)[4:]
    for tensor in (fake, TwoTensor(torch.ones(8), torch.ones(8))[4:], torch._efficientzerotensor(8)[4:]):
        with warnings.catch_warnings(action="ignore"), pytest.raises(UnsupportedError, match="memory"):
            interop.view(tensor, protocol=protocol)


ALIASES = {
    "itself": lambda tensor: tensor,
    "slice": lambda tensor: tensor[1:],
    "detached": lambda tensor: tensor.detach(),
    "data": lambda tensor: tensor.data.T,
}
MOVES = {
    "resize_": lambda tensor: tensor.resize_(0).resize_(1 << 16),  # a refused resize still sets the shape
    "out": lambda tensor: torch.ones(1 << 16, out=tensor.resize_(0)),
    "storage": lambda tensor: tensor.untyped_storage().resize_(0),
}


@with_lock
@pytest.mark.parametrize("move", MOVES)
@pytest.mark.parametrize("convert", [interop.to_numpy, interop.to_jax])
def test_a_storage_cannot_move_until_the_last_array_has_died(move, convert):
    tensor = torch.ones(64)
    address, first, second = tensor.data_ptr(), convert(tensor), convert(tensor[16:])
    del first
    with pytest.raises(RuntimeError, match="not resizable"):
        MOVES[move](tensor)
    assert second.tolist() == [1] * 48
    del second
    gc.collect()
    MOVES[move](tensor)  # the control too: with no array, the memory does move
    assert tensor.untyped_storage().data_ptr() != address


@with_lock
@pytest.mark.parametrize("first", ALIASES)
@pytest.mark.parametrize("last", ALIASES)
def test_views_and_aliases_do_not_keep_a_storage_locked(first, last):
    tensor = torch.ones(8, 8)
    arrays = [interop.to_numpy(ALIASES[name](tensor)) for name in (first, last)]
    rows = list(tensor) if first == "itself" else []
    del arrays[0]
    assert not tensor.untyped_storage().resizable()
    del arrays[0], rows[:4]
    assert tensor.untyped_storage().resizable()


@with_lock
def test_the_lock_of_tensor_numpy_outlasts_ours():
    tensor = torch.ones(64)
    ours, theirs = interop.to_numpy(tensor), tensor.numpy()
    del ours
    with pytest.raises(RuntimeError, match="not resizable"):
        tensor.resize_(1 << 16)
    assert theirs.sum() == 64


@with_lock
def test_an_array_keeps_its_memory_when_the_tensor_is_moved_to_shared_memory():
    tensor = torch.ones(1 << 20)
    array = interop.to_numpy(tensor)
    tensor.share_memory_().fill_(2)
    assert (array.sum(), tensor.sum()) == (1 << 20, 2 << 20)
    del array
    assert tensor.is_shared() and tensor.sum() == 2 << 20


@routes
def test_a_placeholder_dtype_is_refused(protocol):
    tensor = torch.zeros(4, dtype=torch.uint8)
    assert interop.view(tensor, protocol=protocol).dtype == "uint8"
    for dtype in (torch.int4, torch.uint4, torch.bits8):
        with pytest.raises(UnsupportedError, match="no counterpart"):
            interop.view(tensor.view(dtype), protocol=protocol)


@targets
def test_a_null_inside_an_arrow_tensor_is_refused(convert):
    pyarrow = pytest.importorskip("pyarrow")
    rows = pyarrow.array([[1, 2], [3, None]], pyarrow.list_(pyarrow.int32(), 2))
    column = pyarrow.ExtensionArray.from_storage(pyarrow.fixed_shape_tensor(pyarrow.int32(), [2]), rows)
    assert column.null_count == 0  # the control: Arrow's own check does not see it
    with pytest.raises(UnsupportedError, match="nulls"):
        convert(column, copy=None)


@targets
@pytest.mark.parametrize("step", [1, -2])
def test_a_copy_stores_true_as_one(convert, step):
    mask = np.array([0, 255, 2, 1] * 4, "u1")[::step]
    assert np.asarray(convert(mask.view(bool), copy=True)).view("u1").tolist() == np.minimum(mask, 1).tolist()


def test_jax_is_not_given_other_bools_to_share():
    raw = torch.full((64,), 255, dtype=torch.uint8)
    with pytest.raises(UnsupportedError, match="bytes other than 1"):
        interop.to_jax(raw.view(torch.bool))
    assert interop.to_jax(raw.view(torch.bool), copy=None).sum() == 64
    assert interop.to_jax(raw.fill_(1).view(torch.bool)).unsafe_buffer_pointer() == raw.data_ptr()


@pytest.mark.parametrize(("kind", "is_handle"), [(8, True), (4, True), (7, True), (10, False)])
def test_the_offset_stays_apart_from_a_handle(kind, is_handle):
    view = interop.view(Forged(device=(kind, 0), data=0x7000, byte_offset=16))
    exported = opened(interop.view(view).__dlpack__(max_version=(1, 0))).tensor
    expected = (0x7000, 16) if is_handle else (0x7010, 0)
    assert (view.ptr, view.byte_offset) == (exported.data, exported.byte_offset) == expected


def test_a_rocm_view_takes_its_default_stream():
    view = interop.view(Forged(device=(10, 0)))
    assert opened(view.__dlpack__(stream=0)).tensor.data == view.ptr
    with pytest.raises(ValueError, match="stream"):
        interop.view(b"host").__dlpack__(stream=0)


@pytest.mark.parametrize(("dtype", "device"), [("bfloat16", "cpu"), ("float32", "rocm")])
def test_numpy_does_not_wrap_an_exporter_that_it_cannot_read(dtype, device):
    class Array(interop.Exporter):
        storage = np.zeros(4, "f4")

        def __interop_view__(self):
            return interop.View.from_pointer(self.storage.ctypes.data, (4,), dtype, owner=self, device=device)

    with pytest.raises(UnsupportedError, match="to_numpy"):
        np.asarray(Array())
