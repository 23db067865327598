"""PyTorch, CuPy and a Numba kernel work on one buffer across two streams. The host waits only to print."""

from typing import Any

import cupy
import numpy
import torch
from numba import cuda

import interop

# numba-cuda 0.30 cannot compile without this alias, which NumPy 2.5 has dropped.
vars(numpy).setdefault("row_stack", numpy.vstack)


@cuda.jit  # type: ignore[untyped-decorator]
def add(values: Any, amount: float) -> None:
    values[cuda.grid(1)] += amount


first, second = torch.cuda.Stream(), cupy.cuda.Stream(non_blocking=True)

with interop.use_stream(first):
    tensor = torch.arange(4.0, device="cuda")

    # `second` waits for `first` here, and `first` waits for `second` at the end of the block.
    with interop.borrow(tensor, stream=second) as view, interop.use_stream(second):
        array = interop.to_cupy(view)
        array *= 2
        add[1, 4, interop.to_numba_stream(second)](interop.to_numba(array, stream=second), 10)

    print(tensor.tolist())
