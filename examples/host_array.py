"""An array in a C buffer that speaks every host protocol.

Try `interop check examples/host_array.py:HostArray --strict`.
"""

import ctypes

import numpy.typing

import interop


class HostArray(interop.Exporter):
    def __init__(self, values: numpy.typing.NDArray[numpy.generic]) -> None:
        self.shape = values.shape
        self.dtype = interop.as_dtype(values.dtype)
        self.storage = ctypes.create_string_buffer(values.tobytes())

    def __interop_view__(self) -> interop.View:
        address = ctypes.addressof(self.storage)
        return interop.View.from_pointer(address, self.shape, self.dtype, owner=self, device="cpu")
