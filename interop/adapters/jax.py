"""JAX: immutable arrays, legacy capsules, compact layouts, and a 64-bit mode that is off by default."""

import math
from functools import cache
from typing import Any

import jax
import numpy

from interop import driver
from interop.driver.allocation import allocate
from interop.errors import UnsupportedError
from interop.handoffs.destination import Destination
from interop.memory.device import Device
from interop.memory.dtype import DType
from interop.protocols import dlpack
from interop.protocols.cuda_stream import Stream
from interop.viewing.adapter import Adapter
from interop.viewing.read import view as view_of
from interop.viewing.routes import register_adapter
from interop.viewing.views import View

HOST_ALIGNMENT = 64  # XLA copies host memory that has less
DEVICE_ALIGNMENT = 16  # XLA refuses to run on a buffer that has less


@cache
def _own_stream(purpose: str, device: int) -> driver.OwnedStream:
    return driver.create_stream(device)


class ArrayAdapter(Adapter):
    can_be_captured = False

    def is_readonly(self, array: Any) -> bool:
        return True

    def spare_stream(self, device: int) -> object:
        return _own_stream("spare", device)


class _LegacyExport:
    """JAX asks for a legacy capsule, which a read-only View refuses; but JAX never writes."""

    def __init__(self, view: View) -> None:
        self.view = view

    def __dlpack_device__(self) -> tuple[int, int]:
        return self.view.__dlpack_device__()

    def __dlpack__(self, *, stream: int | None = None, **unused: object) -> object:
        if self.view.stream_handle is not None:
            driver.order(self.view.stream_handle, stream or 0, self.view.device.index)
        return dlpack.write(self.view, versioned=False, ignore_readonly=True)


def _gpu(index: int | None) -> Any:
    return next(gpu for gpu in jax.local_devices(backend="gpu") if gpu.local_hardware_id == index)


class Jax(Destination):
    name = "JAX"
    on_host = on_cuda = has_readonly = True
    takes_negative_strides = can_be_captured = False

    def owns(self, obj: object) -> bool:
        return isinstance(obj, jax.Array)

    def dtype(self, dtype: DType) -> Any:
        if dtype.dlpack_code is None or dtype.dlpack_code[1] < 8:
            raise UnsupportedError(f"JAX cannot import dtype {dtype}; convert the array to a numeric one")
        if jax.dtypes.canonicalize_dtype(dtype.to_numpy()) != dtype.to_numpy():
            raise UnsupportedError(
                f"JAX would narrow dtype {dtype} while its 64-bit mode is off; "
                "set jax_enable_x64, or convert the array to 32 bits"
            )
        return dtype

    def obstacle(self, view: View) -> str | None:
        if not view.c_contiguous:
            step = view.dtype.itemsize
            for stride, extent in sorted(zip(view.strides, view.shape, strict=True)):
                if extent > 1 and stride != step:
                    return f"its strides {view.strides} are not contiguous in any order of the axes"
                step *= extent
        alignment = DEVICE_ALIGNMENT if view.device.kind == "cuda" else HOST_ALIGNMENT
        return f"its address is not aligned to {alignment} bytes" if view.ptr % alignment else None

    def wrap(self, view: View, dtype: Any) -> Any:
        if view.size == 0:  # XLA takes no null pointer
            device = (
                jax.local_devices(backend="cpu")[0] if view.device.kind == "cpu" else _gpu(view.device.index)
            )
            return jax.device_put(numpy.empty(view.shape, dtype.to_numpy()), device)
        return jax.dlpack.from_dlpack(_LegacyExport(view), copy=False)

    def allocate(
        self, shape: tuple[int, ...], dtype: Any, device: Device, stream: Stream | None
    ) -> tuple[Any, int]:
        nbytes = math.prod(shape) * dtype.itemsize
        if stream is None:
            ptr, owner = allocate(nbytes, device)
        else:  # JAX holds most of the GPU, so the memory must come from its pool
            owner = block = view_of(
                jax.numpy.empty(nbytes, "uint8", device=_gpu(device.index)), stream=stream
            )
            ptr = block.ptr
        return View.from_pointer(ptr, shape, dtype, owner=owner, device=device, stream=stream), ptr

    def finish(self, array: Any) -> Any:
        return self.wrap(array, array.dtype)

    def current_stream(self, device: int) -> object:
        # XLA shows no stream that it computes on. It waits for this one when it takes a capsule.
        return _own_stream("incoming", device)


destination = Jax()
register_adapter(jax.Array, ArrayAdapter())
