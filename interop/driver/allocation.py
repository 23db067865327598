"""Memory of the package's own, for the copies and tensors that no framework allocates."""

from interop import driver
from interop.errors import UnsupportedError
from interop.memory.device import Device

HOST_ALIGNMENT = 256  # what DLPack asks of `data`


def allocate(nbytes: int, device: Device) -> tuple[int, object]:
    """The address of new, uninitialized memory, and the object that owns it."""
    if device.kind == "cpu":
        import numpy

        block = numpy.empty(nbytes + HOST_ALIGNMENT, numpy.uint8)
        return block.ctypes.data + -block.ctypes.data % HOST_ALIGNMENT, block
    if device.kind not in ("cuda", "cuda_host", "cuda_managed"):
        raise UnsupportedError(f"memory can be allocated on the host and with CUDA, not on {device}")
    if not driver.available() or (device.index or 0) >= driver.device_count():
        raise UnsupportedError(f"there is no {device}: {driver.unavailable_reason() or 'no such index'}")
    memory = driver.Memory(nbytes, device.kind, device.index)
    return memory.ptr, memory
