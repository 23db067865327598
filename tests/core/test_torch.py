"""`interop.view` of PyTorch tensors, whose fast route must skip no guard."""

import gc
import weakref

import numpy as np
import pytest
from hypothesis import assume, given

import interop
from interop import UnsupportedError

from support import awkward
from support.awkward import assert_describes, dlpack_can_express

torch = pytest.importorskip("torch")


@pytest.mark.parametrize("protocol", [None, "dlpack"])
@given(values=awkward.strided(("u1", "i2", "f4", "f8", "c8", "f2")))
def test_torch(values, protocol):
    assume(dlpack_can_express(values) and min(values.strides, default=0) >= 0)
    assert_describes(interop.view(torch.from_numpy(values), protocol=protocol), values)


class Plain(torch.Tensor):
    pass


class Dispatching(torch.Tensor):
    @classmethod
    def __torch_function__(cls, function, types, args=(), kwargs=None):
        return super().__torch_function__(function, types, args, kwargs)


@pytest.mark.parametrize("protocol", [None, "dlpack"])
@pytest.mark.parametrize("cls", [torch.Tensor, Plain, Dispatching])
def test_lazy_bits_are_refused_on_every_route(cls, protocol):
    conjugate = torch.tensor([1 + 2j]).as_subclass(cls).conj()
    with pytest.raises(BufferError, match="conjugate"):
        interop.view(conjugate, protocol=protocol)
    with pytest.raises(UnsupportedError, match="negative"):
        interop.view(conjugate.imag, protocol=protocol)


def test_a_tensor_that_requires_grad_is_read_only():
    parameter = torch.nn.Parameter(torch.ones(2))
    assert interop.view(parameter).readonly is True
    assert interop.view(interop.view(parameter)).readonly is True
    assert interop.view(parameter.detach()).readonly is False


def test_a_view_does_not_follow_its_tensor():
    tensor = torch.zeros(2, 3)
    view = interop.view(tensor)
    tensor.transpose_(0, 1)
    assert (view.shape, view.strides) == ((2, 3), (12, 4))


def test_a_subclass_that_overrides_torch_function_goes_through_it():
    class Guarded(torch.Tensor):
        @classmethod
        def __torch_function__(cls, function, types, args=(), kwargs=None):
            if function is torch.Tensor.__dlpack__:
                raise LookupError("seen")
            return super().__torch_function__(function, types, args, kwargs)

    with pytest.raises(LookupError, match="seen"):
        interop.view(torch.zeros(2).as_subclass(Guarded))


def test_a_foreign_exchange_table_is_used_in_both_directions():
    from interop.protocols import dlpack_exchange

    tvm_ffi = pytest.importorskip("tvm_ffi")
    values = np.arange(6.0).reshape(2, 3)
    assert dlpack_exchange.read(torch.from_numpy(values)).ptr == values.ctypes.data
    assert tvm_ffi.from_dlpack(interop.view(values)).data_ptr() == values.ctypes.data
    assert dlpack_exchange.table_of(torch.Tensor).build(interop.view(values)).tolist() == values.tolist()
    rebuilt = dlpack_exchange.table_of(interop.View).build(interop.view(b"ab"))
    assert (type(rebuilt), rebuilt.readonly, bytes(rebuilt)) == (interop.View, True, b"ab")
    assert dlpack_exchange.table_of(np.ndarray) is None


def test_a_tensor_subclass_that_overrides_dlpack_goes_through_it():
    class Guarded(torch.Tensor):
        def __dlpack__(self, **keywords):
            raise BufferError("not for export")

    with pytest.raises(BufferError, match="not for export"):
        interop.view(torch.zeros(2).as_subclass(Guarded))


def test_a_tensor_that_holds_a_view_of_itself_is_collected():
    tensor = torch.zeros(2)
    tensor.view_of_itself, alive = interop.view(tensor), weakref.ref(tensor)
    del tensor
    gc.collect()
    assert alive() is None
