"""A DLPack producer and consumer in nothing but ctypes, as a small library might write them."""

import ctypes

import numpy as np

from conformance.probes.abi import DLManagedTensor

CODES = {"i": 0, "u": 1, "f": 2, "c": 5, "b": 6}
Callback = ctypes.CFUNCTYPE(None, ctypes.c_void_p)
api = ctypes.PyDLL(None)
api.PyCapsule_New.restype, api.PyCapsule_GetPointer.restype = ctypes.py_object, ctypes.c_void_p
api.PyCapsule_New.argtypes = (ctypes.c_void_p, ctypes.c_char_p, Callback)
for function in (api.PyCapsule_IsValid, api.PyCapsule_GetPointer, api.PyCapsule_SetName):
    function.argtypes = (ctypes.c_void_p, ctypes.c_char_p)
exports = {}


@Callback
def delete(tensor):
    del exports[tensor]


@Callback
def destroy(capsule):
    if api.PyCapsule_IsValid(capsule, b"dltensor"):
        del exports[api.PyCapsule_GetPointer(capsule, b"dltensor")]


class Exporter:
    def __init__(self, values):
        self.values = values

    def __dlpack_device__(self):
        return 1, 0

    def __dlpack__(self, stream=None):
        array = self.values
        is_expressible = array.dtype.kind in CODES and array.dtype.isnative and array.flags.writeable
        if not is_expressible or any(step % array.itemsize for step in array.strides):
            raise BufferError("DLPack cannot express this array")
        extents = np.array([array.shape, array.strides], np.int64) // [[1], [array.itemsize]]
        managed = DLManagedTensor(deleter=ctypes.cast(delete, ctypes.c_void_p).value)
        element = (CODES[array.dtype.kind], 8 * array.itemsize, 1)
        managed.dl_tensor = (
            array.ctypes.data,
            1,
            0,
            array.ndim,
            *element,
            *(row.ctypes.data for row in extents),
        )
        exports[ctypes.addressof(managed)] = (managed, extents, array)
        return api.PyCapsule_New(ctypes.addressof(managed), b"dltensor", destroy)


def take(obj):
    capsule = obj.__dlpack__()
    address = api.PyCapsule_GetPointer(id(capsule), b"dltensor")
    managed = DLManagedTensor.from_address(address)
    raw = managed.dl_tensor
    if raw.device_type != 1 or raw.lanes != 1:
        raise BufferError("only scalars on the CPU are imported")
    dtype = np.dtype(f"{ {code: kind for kind, code in CODES.items()}[raw.code] }{raw.bits // 8}")
    shape, steps = ((ctypes.c_int64 * raw.ndim).from_address(field) for field in (raw.shape, raw.strides))
    view = Exporter(None)
    view.__array_interface__ = {
        "shape": tuple(shape),
        "typestr": dtype.str,
        "strides": tuple(step * dtype.itemsize for step in steps) if raw.strides else None,
        "data": ((raw.data or 8 * (0 in shape)) + raw.byte_offset, False),
    }
    copy = np.array(view)
    api.PyCapsule_SetName(id(capsule), b"used_dltensor")
    if managed.deleter:
        Callback(managed.deleter)(address)
    return copy
