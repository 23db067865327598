"""A GPU array with a stream of its own that speaks every device protocol.

Try `interop check examples/device_array.py:DeviceArray --strict`.
"""

import numpy.typing

import interop
from interop import driver


class DeviceArray(interop.Exporter):
    def __init__(self, values: numpy.typing.NDArray[numpy.generic], stream: object = None) -> None:
        self.shape = values.shape
        self.dtype = interop.as_dtype(values.dtype)
        self.stream = interop.as_stream(driver.create_stream() if stream is None else stream)
        self.memory = driver.Memory(values.nbytes)
        packed = values.copy(order="C")
        driver.copy(self.memory.ptr, packed.ctypes.data, packed.nbytes, self.stream.handle)

    def __interop_view__(self) -> interop.View:
        return interop.View.from_pointer(
            self.memory.ptr, self.shape, self.dtype, owner=self, device=self.memory.device, stream=self.stream
        )
