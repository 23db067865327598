"""NumPy: masks, scalars, the dtypes that ml_dtypes adds, and `ndarray` as a destination."""

from typing import Any

import numpy
import numpy.ma

from interop.adapter import Adapter
from interop.destination import Destination
from interop.device import Device
from interop.dtype import DType
from interop.errors import UnsupportedError
from interop.protocols.cuda_stream import Stream
from interop.routing import register_adapter
from interop.views import View


class ArrayAdapter(Adapter):
    uses_dlpack = False  # whatever the buffer cannot show, DLPack cannot either

    def dtype(self, array: Any) -> object:
        return array.dtype


class ScalarAdapter(ArrayAdapter):
    def is_readonly(self, array: Any) -> bool:
        return True


class MaskedAdapter(ArrayAdapter):
    def check(self, array: Any, dtype: DType | None) -> None:
        if array.mask is not numpy.ma.nomask:
            raise UnsupportedError("the array has a mask, which would be lost; pass its .filled() or .data")


class _OpaqueItems:
    """A view's items as bytes, which NumPy can then be told the dtype of."""

    def __init__(self, view: View) -> None:
        self.view = view
        self.__array_interface__ = {
            "version": 3,
            "shape": view.shape,
            "strides": view.strides,
            "typestr": f"|V{view.dtype.itemsize}",
            "data": (view.ptr or id(self), bool(view.readonly)),  # NumPy before 2.4 rejects a null pointer
        }


class NumPy(Destination):
    name = "NumPy"
    on_host = has_readonly = takes_any_bytes = True

    def owns(self, obj: object) -> bool:
        return type(obj) is numpy.ndarray

    def dtype(self, dtype: DType) -> Any:
        return dtype.to_numpy()

    def wrap(self, view: View, dtype: Any) -> Any:
        if view.dtype.typestr is not None and view.dtype.dlpack_code is not None:
            return numpy.asarray(memoryview(view))
        return numpy.asarray(_OpaqueItems(view)).view(dtype)

    def allocate(
        self, shape: tuple[int, ...], dtype: Any, device: Device, stream: Stream | None
    ) -> tuple[Any, int]:
        array = numpy.empty(shape, dtype)
        return array, array.ctypes.data


destination = NumPy()
register_adapter(numpy.ndarray, ArrayAdapter())
register_adapter(numpy.generic, ScalarAdapter())
register_adapter(numpy.ma.MaskedArray, MaskedAdapter())
