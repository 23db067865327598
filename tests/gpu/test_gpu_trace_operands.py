"""The tracer knows the operands of the libraries' own kernels, and takes no stale address for one."""

import pytest

import conformance

pytestmark = pytest.mark.gpu

PRODUCTS = [(1, 256, 256), (4, 4, 4), (33, 77, 19), (256, 256, 256), (64, 16384, 64), (2048, 2048, 2048)]
CONVOLUTIONS = [(8, 3, 16, 16), (8, 64, 32, 64), (32, 64, 56, 64), (128, 32, 16, 64)]


@pytest.fixture(params=["float32", "tf32", "float16", "bfloat16", "float64"])
def make(request, monkeypatch):
    import torch

    for backend in (torch.backends.cuda.matmul, torch.backends.cudnn):
        monkeypatch.setattr(backend, "allow_tf32", request.param == "tf32")
    dtype = getattr(torch, request.param.replace("tf", "float"))
    return lambda *shape: torch.randn(shape, dtype=dtype, device="cuda")


def assert_is_followed(operation, *inputs):
    """Each input and the result race with another stream. Those of the call before do not."""
    import torch

    other, earlier = torch.cuda.Stream(), [each + 1 for each in inputs]
    for index in range(len(inputs) + 1):
        torch.cuda.synchronize()
        with conformance.trace() as traced:
            earlier.append(operation(*earlier[: len(inputs)]))
            torch.cuda.synchronize()
            arrays = [*inputs, operation(*inputs)]
            with torch.cuda.stream(other):
                for array in (*earlier, arrays[index]):
                    array.mul_(1)
        places = {race.address for race in traced.races}
        assert places == {arrays[index].data_ptr()}, (index, traced.races)
        del arrays


@pytest.mark.parametrize(("rows", "inner", "columns"), PRODUCTS)
def test_a_matrix_product(make, rows, inner, columns):
    import torch

    assert_is_followed(torch.mm, make(rows, inner), make(inner, columns))
    bias = make(columns)
    assert_is_followed(
        lambda x, weight: torch.nn.functional.linear(x, weight, bias), make(rows, inner), make(columns, inner)
    )


@pytest.mark.parametrize("order", ["contiguous_format", "channels_last"])
@pytest.mark.parametrize(("batch", "channels", "side", "filters"), CONVOLUTIONS)
def test_a_convolution(make, batch, channels, side, filters, order):
    import torch

    operands = make(batch, channels, side, side), make(filters, channels, 3, 3)
    assert_is_followed(
        torch.nn.functional.conv2d,
        *(each.contiguous(memory_format=getattr(torch, order)) for each in operands),
    )


def test_attention(make):
    import torch

    assert_is_followed(
        torch.nn.functional.scaled_dot_product_attention, *(make(2, 4, 128, 64) for _ in range(3))
    )


def test_a_concatenation_after_a_longer_one(make):
    import torch

    others = [make(64, 8) for _ in range(6)]
    assert_is_followed(lambda *parts: torch.cat(parts), make(64, 8), make(32, 8), make(5, 8))
    with conformance.trace() as traced:
        torch.cat(others)
        torch.cuda.synchronize()
        torch.cat(others[:2])
        with torch.cuda.stream(torch.cuda.Stream()):
            for each in others[2:]:
                each.mul_(1)
    assert traced.races == []


def foreach_operations(torch):
    def fused_step(weights, gradients):
        moments = ([torch.zeros_like(each) for each in weights] for _ in range(2))
        steps = [torch.ones((), device="cuda") for _ in weights]
        options = {"lr": 0.1, "beta1": 0.9, "beta2": 0.9, "weight_decay": 0, "eps": 1e-3}
        torch._fused_adam_(weights, gradients, *moments, [], steps, amsgrad=False, maximize=False, **options)

    return {
        "in place": lambda one, other: torch._foreach_lerp_(one, other, 0.5),
        "three lists": lambda one, other: torch._foreach_mul(one, other),
        "scalars": lambda one, other: torch._foreach_addcmul_(one, other, other, [2.0] * len(one)),
        "four lists": lambda one, other: torch._foreach_addcmul(one, other, other, [2.0] * len(one)),
        "one list": lambda one, other: torch._foreach_mul_(other, [2.0] * len(one)),
        "fused": fused_step,
    }


@pytest.mark.parametrize("name", foreach_operations(None))
def test_lists_of_tensors_after_longer_ones(make, name):
    import torch

    operation, other = foreach_operations(torch)[name], torch.cuda.Stream()
    one, two = ([make(1000) for _ in range(5)] for _ in range(2))
    torch.cuda.synchronize()
    with conformance.trace() as traced:
        operation(one, two)
        torch.cuda.synchronize()
        operation(one[:2], two[:2])
        with torch.cuda.stream(other):
            for each in (*one[2:], *two[1:]):
                each.mul_(1)
    assert {race.address for race in traced.races} == {two[1].data_ptr()}
    torch.cuda.synchronize()


READS = {
    "elementwise": (True, lambda x: x * 2),
    "sum": (True, lambda x: x.sum()),
    "sum by columns": (True, lambda x: x.reshape(16, -1).sum(0)),
    "maximum by columns": (True, lambda x: x.reshape(16, -1).argmax(0)),
    "broadcast": (False, lambda x: x[:1] + x[:32, None] * x[:16]),
    "broadcast to the same length": (False, lambda x: (x[:32, None] * x[:16]).reshape(-1) + x[0]),
    "a scalar that equals the length": (False, lambda x: x[:256] * 512),
    "sum of a half": (False, lambda x: x[:256].sum()),
    "sum of a quarter": (False, lambda x: x[:128].sum()),
}


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "int64"])
@pytest.mark.parametrize("reader", ["torch", "cupy"])
@pytest.mark.parametrize("name", READS)
def test_how_much_of_an_exported_array_is_read(name, reader, dtype):
    import cupy
    import torch

    reads_all, read = READS[name]
    tensor, writer = torch.arange(1, 513, device="cuda").to(getattr(torch, dtype)), torch.cuda.Stream()
    with conformance.trace() as traced:
        array = cupy.from_dlpack(tensor)
        torch.cuda.synchronize()
        with torch.cuda.stream(writer):
            tensor[400:].add_(1)
        read(array if reader == "cupy" else tensor)
    torch.cuda.synchronize()
    assert bool(traced.races) == reads_all, traced.races
