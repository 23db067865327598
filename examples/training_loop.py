"""Fits y = 3x with three frameworks on one GPU, and with no synchronization or `record_stream` of its own.

Batches are uploaded on a prefetch stream. The loss is a CuPy kernel inside a `torch.autograd.Function`.
Each gradient is offloaded to pinned memory, from where a JAX step that donates its state takes it.
"""

from collections.abc import Iterator
from typing import Any

import cupy
import jax
import numpy
import torch

import interop

FEATURES = 1 << 16
RATE, DECAY = 0.1, 0.5

squared_error = cupy.ElementwiseKernel("T w, T x, T y", "T loss", "loss = (w * x - y) * (w * x - y) / 2")
its_gradient = cupy.ElementwiseKernel("T w, T x, T y, T outer", "T slope", "slope = outer * (w * x - y) * x")
accumulate = jax.jit(lambda momentum, gradient: DECAY * momentum + gradient, donate_argnums=0)


class Loss(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(context: Any, weights: Any, batch: Any) -> Any:
        context.save_for_backward(weights, batch)
        return interop.to_torch(squared_error(interop.to_cupy(weights), *interop.to_cupy(batch)))

    @staticmethod
    def backward(context: Any, outer: Any) -> tuple[Any, None]:
        weights, batch = map(interop.to_cupy, context.saved_tensors)
        return interop.to_torch(its_gradient(weights, *batch, interop.to_cupy(outer))), None


def batches(steps: int) -> Iterator[Any]:
    """Rows of x and y, always in the same buffer, as a data loader would give them."""
    random, batch = numpy.random.default_rng(0), numpy.empty((2, FEATURES), "float32")
    for _ in range(steps):
        random.random(out=batch, dtype="float32")
        batch[1] = 3 * batch[0] + (batch[1] - 0.5) / 10
        yield batch


def prefetched(source: Iterator[Any]) -> Iterator[Any]:
    """Uploads each batch while the one before it is in use."""
    loader, ready = torch.cuda.Stream(), None
    for batch in source:
        torch.cuda.current_stream().wait_stream(loader)
        upcoming = interop.to_torch(batch, device="cuda", stream=loader, copy=True)
        if ready is not None:
            yield ready
        ready = upcoming
    torch.cuda.current_stream().wait_stream(loader)
    yield ready


def train(steps: int) -> Iterator[Any]:
    """Yields the weights after each step."""
    weights = torch.zeros(FEATURES, device="cuda", requires_grad=True)
    offloaded = torch.empty(FEATURES, pin_memory=True)
    momentum = jax.numpy.zeros(FEATURES)
    cupy_stream = cupy.cuda.Stream(non_blocking=True)
    for batch in prefetched(batches(steps)):
        with cupy_stream:
            (gradient,) = torch.autograd.grad(Loss.apply(weights, batch).sum(), weights)
        offloaded.copy_(gradient, non_blocking=True)
        momentum = accumulate(momentum, interop.to_jax(offloaded, device="cuda", copy=True))
        with torch.no_grad():
            weights -= RATE * interop.to_torch(momentum, copy=True)
        yield weights.detach()


if __name__ == "__main__":
    *_, fitted = train(200)
    print(f"{fitted.mean():.2f}")
