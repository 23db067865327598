"""Copies that are made while PyTorch traces or transforms a function.

A tracer would record the `torch.empty` of a copy but not its filling, and a transform gives that tensor no
memory at all. So the copy is made out of their sight, and declared as `from_numpy` declares its result.
"""

import math
from typing import Any

import torch

from interop.memory.device import Device
from interop.memory.dtype import as_dtype
from interop.viewing.views import View


def is_traced() -> bool:
    """Whether a tensor that PyTorch makes now may be recorded, fake or wrapped."""
    return bool(
        torch._C._len_torch_dispatch_stack()
        or torch._C._are_functorch_transforms_active()
        or torch._C._is_tracing()
    )


def untraced_memory(shape: tuple[int, ...], dtype: Any, device: Device) -> View:
    storage = torch.UntypedStorage(math.prod(shape) * dtype.itemsize, device=str(device))
    return View.from_pointer(storage.data_ptr(), shape, as_dtype(dtype), owner=storage, device=device)


def as_constant(tensor: Any) -> Any:
    """A tracer gives each replay its own copy of such a tensor, so that one may write to it."""
    return torch.ops.aten.lift_fresh.default(tensor) if is_traced() else tensor
