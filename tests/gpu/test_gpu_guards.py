"""Memory that is missing or read-only, arrays that are the destination's own, and a whole training loop."""

import gc
import os
import sys

import numpy as np
import pytest

import interop
from interop import UnsupportedError

from support.isolation import ROOT, isolated
from support.rigs import N, rig

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize("protocol", [None, "dlpack", "cuda-array-interface"])
@pytest.mark.parametrize("nbytes", [0, 64])
def test_a_slice_outside_its_storage_is_refused(protocol, nbytes):
    tensor = rig("torch").torch.ones(N, device="cuda")
    part = tensor[16:32]
    assert interop.view(part, protocol=protocol).ptr == part.data_ptr()
    tensor.untyped_storage().resize_(nbytes)
    with pytest.raises(UnsupportedError, match="no memory"):
        interop.view(part, protocol=protocol)


@pytest.mark.parametrize("source", ["parameter", "jax", "control"])
@pytest.mark.parametrize("copy", [False, None])
def test_a_donating_step_does_not_write_to_read_only_memory(source, copy):
    jax, torch = pytest.importorskip("jax"), rig("torch").torch
    step = jax.jit(lambda array: array + 1, donate_argnums=0)
    tensor = torch.ones(1 << 16, device="cuda", requires_grad=source == "parameter")
    owner = jax.numpy.ones(1 << 16) + 0 if source == "jax" else tensor
    shared = interop.to_jax(interop.view(owner), copy=copy)
    if copy is False and source != "control":
        with pytest.raises(Exception, match=r"(?i)donat"):
            step(shared)
        assert float((shared + 1)[0]) == 2
    else:
        assert float(step(shared)[0]) == 2
    assert owner[0].item() == (2 if source == "control" else 1)


def test_an_own_array_is_returned_for_the_device_that_it_is_on():
    jax, torch, cupy = pytest.importorskip("jax"), rig("torch").torch, rig("cupy").cupy
    arrays = {
        interop.to_torch: torch.nn.Parameter(torch.ones(2, device="cuda")),
        interop.to_cupy: cupy.ones(2),
        interop.to_numba: rig("numba").cuda.to_device(np.ones(2)),
        interop.to_jax: jax.numpy.ones(2),
    }
    devices = [None, "cuda", "cuda:0", 0, torch.device("cuda"), torch.device("cuda", 0), cupy.cuda.Device(0)]
    devices += [jax.devices()[0], rig("numba").cuda.get_current_device(), rig("numba").cuda.gpus[0]]
    for convert, array in arrays.items():
        for device in devices:
            assert convert(array, device=device) is array, (convert, device)


@pytest.mark.parametrize(("home", "device"), [("cpu", "cuda"), ("cuda", "cpu")])
def test_a_tensor_that_is_moved_keeps_its_gradient(home, device):
    torch = rig("torch").torch
    parameter = torch.nn.Parameter(torch.ones(2, device=home))
    moved = interop.to_torch(parameter, device=device, copy=None)
    (3 * moved).sum().backward()
    assert (moved.device.type, parameter.grad.tolist()) == (device, [3, 3])


@pytest.mark.parametrize("target", ["cupy", "numba"])
def test_an_input_of_an_autograd_function_is_shared(target):
    torch, convert = rig("torch").torch, getattr(interop, f"to_{target}")

    class Address(torch.autograd.Function):
        @staticmethod
        def forward(context, tensor):
            return torch.tensor(rig(target).ptr(convert(tensor)))

    parameter = torch.nn.Parameter(torch.ones(2, device="cuda"))
    assert Address.apply(parameter).item() == parameter.data_ptr()
    with pytest.raises(UnsupportedError, match="requires grad"):
        convert(parameter)


def test_the_per_thread_stream_can_be_used_beside_torch():
    torch, cupy = rig("torch").torch, rig("cupy").cupy
    with interop.use_stream(cupy.cuda.Stream.ptds):
        assert (cupy.cuda.get_current_stream().ptr, torch.cuda.current_stream().cuda_stream) == (2, 0)
        assert interop.to_torch(cupy.arange(3)).tolist() == [0, 1, 2]


@isolated(env=lambda: {"XLA_PYTHON_CLIENT_MEM_FRACTION": "0.02"})
def test_share_gives_advice_that_works_for_jax():
    import jax

    array = jax.numpy.arange(4.0)
    with pytest.raises(UnsupportedError, match="copy=True"):
        interop.share(array)
    with interop.share(interop.to_cupy(array, copy=True)) as token:
        assert interop.to_numpy(token.open(), copy=None).tolist() == [0, 1, 2, 3]


@isolated(env=lambda: {"PYTHONPATH": os.pathsep.join([str(ROOT / "examples"), *sys.path])})
def test_the_training_loop_has_right_values_and_flat_memory():
    import cupy
    import jax
    import torch
    import training_loop as example

    def memory():
        torch.cuda.synchronize()
        gc.collect()
        assert interop.release_parked() == 0
        in_jax = jax.devices()[0].memory_stats()["bytes_in_use"]
        return torch.cuda.memory_allocated(), cupy.get_default_memory_pool().used_bytes(), in_jax

    def pools():
        in_jax = jax.devices()[0].memory_stats()["peak_bytes_in_use"]
        return np.array([torch.cuda.memory_reserved(), cupy.get_default_memory_pool().total_bytes(), in_jax])

    history = torch.zeros(1000, example.FEATURES, device="cuda")
    for step, weights in enumerate(example.train(1000)):
        history[step] = weights
        torch.cuda._sleep(step % 3 * 2_000_000)  # the device is sometimes behind the host, and sometimes not
        if step == 199:
            early, early_pools = memory(), pools()
        if step == 998:  # the last with a batch on its way
            late, growth = memory(), pools() - early_pools
            assert late == early, (early, late)
            assert growth.max() <= 16 * weights.nbytes, growth
    weights = momentum = np.zeros(example.FEATURES, "f4")
    for batch, seen in zip(example.batches(1000), history.cpu().numpy(), strict=True):
        momentum = example.DECAY * momentum + (weights * batch[0] - batch[1]) * batch[0]
        weights = weights - example.RATE * momentum
        np.testing.assert_allclose(seen, weights, atol=1e-4)
