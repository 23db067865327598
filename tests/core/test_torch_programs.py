"""Hand-offs amid the rest of PyTorch: shared memory, autograd's graph, tracers and transforms."""

import weakref

import numpy as np
import pytest

import interop

torch = pytest.importorskip("torch")
pytest.importorskip("jax")

BACKWARDS = np.arange(1, 4, dtype="f4")[::-1]
sharers = pytest.mark.parametrize("convert", [interop.to_numpy, interop.to_jax])


@sharers
def test_a_tensor_stays_in_shared_memory(convert):
    tensor = torch.zeros(16).share_memory_()
    address, array = tensor.data_ptr(), convert(tensor)
    assert tensor.is_shared()
    tensor.share_memory_()  # as a queue does to all that it sends
    assert tensor.data_ptr() == address == interop.view(array).ptr


@sharers
@pytest.mark.parametrize("grad_mode", [True, False])
def test_a_result_does_not_keep_the_graph_alive(convert, grad_mode):
    class Marker:
        pass

    loss = (torch.ones(4, requires_grad=True) * 2).sum()
    marker = weakref.ref(loss.grad_fn.metadata.setdefault("marker", Marker()))
    with torch.set_grad_enabled(grad_mode):
        logged = convert(loss)
    assert marker() is not None
    del loss
    assert marker() is None
    assert logged == 8
    if convert is interop.to_numpy:
        assert logged.flags.writeable != grad_mode


def add_a_copy(x):
    constant = interop.to_torch(BACKWARDS, copy=None)
    constant += x
    return constant


def by_make_fx(mode):
    from torch.fx.experimental.proxy_tensor import make_fx

    return lambda function, x: make_fx(function, tracing_mode=mode)(x)


def by_export(function, x):
    class Module(torch.nn.Module):
        def forward(self, x):
            return function(x)

    return torch.export.export(Module(), (x,), strict=False).module()


TRACERS = {
    "make_fx": by_make_fx("real"),
    "make_fx with fake tensors": by_make_fx("fake"),
    "export": by_export,
    "functionalize": lambda function, x: torch.func.functionalize(function),
}


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
@pytest.mark.parametrize("name", [*TRACERS, "jit"])
def test_a_traced_copy_keeps_its_values(name):
    trace = TRACERS.get(name, torch.jit.trace)
    traced = trace(lambda x: x + interop.to_torch(BACKWARDS, copy=None), torch.zeros(3))
    assert traced(torch.ones(3)).tolist() == [4, 3, 2]


@pytest.mark.parametrize("name", TRACERS)
def test_each_replay_may_write_to_a_traced_copy(name):
    traced = TRACERS[name](add_a_copy, torch.zeros(3))
    assert [traced(torch.ones(3)).tolist() for _ in range(2)] == [[4, 3, 2]] * 2


def test_a_copy_can_be_made_under_grad_and_vmap():
    def dot(x):
        return (x * interop.to_torch(BACKWARDS, copy=None)).sum()

    assert torch.vmap(torch.func.grad(dot))(torch.ones(2, 3)).tolist() == [[3, 2, 1]] * 2
