"""Producers whose every field a test can set, built with ctypes and none of the package's code."""

import ctypes as C
from types import SimpleNamespace

import numpy as np

Deleter = C.CFUNCTYPE(None, C.c_void_p)


class Tensor(C.Structure):
    _fields_ = (
        ("data", C.c_void_p),
        ("device", C.c_int32 * 2),
        ("ndim", C.c_int32),
        ("code", C.c_uint8),
        ("bits", C.c_uint8),
        ("lanes", C.c_uint16),
        ("shape", C.POINTER(C.c_int64)),
        ("strides", C.POINTER(C.c_int64)),
        ("byte_offset", C.c_uint64),
    )


class Legacy(C.Structure):
    _fields_ = (("tensor", Tensor), ("context", C.c_void_p), ("deleter", Deleter))


class Versioned(C.Structure):
    _fields_ = (
        ("version", C.c_uint32 * 2),
        ("context", C.c_void_p),
        ("deleter", Deleter),
        ("flags", C.c_uint64),
        ("tensor", Tensor),
    )


def python_api(name, result, *arguments):
    return C.PYFUNCTYPE(result, *arguments)((name, C.pythonapi))


new_capsule = python_api("PyCapsule_New", C.py_object, C.c_void_p, C.c_char_p, C.c_void_p)
capsule_name = python_api("PyCapsule_GetName", C.c_char_p, C.py_object)
capsule_pointer = python_api("PyCapsule_GetPointer", C.c_void_p, C.py_object, C.c_char_p)
rename_capsule = python_api("PyCapsule_SetName", C.c_int, C.py_object, C.c_char_p)


def opened(capsule):
    """The struct in a capsule, which this keeps alive."""
    name = capsule_name(capsule)
    managed = (Versioned if b"versioned" in name else Legacy).from_address(capsule_pointer(capsule, name))
    managed.capsule = capsule
    return managed


def integers(values):
    return None if values is None else (C.c_int64 * len(values))(*values)


class Forged:
    """A DLPack producer over twelve floats. It counts calls of its deleter, and records its own."""

    def __init__(
        self, version=(1, 0), shape=(3, 4), strides=(4, 1), dtype=(2, 32, 1), device=(1, 0), **fields
    ):
        self.values = np.arange(12, dtype="f4")
        self.deleted, self.calls = 0, []
        self.announced = fields.pop("announced", device)
        self.name = fields.pop("name", b"dltensor_versioned" if version else b"dltensor")
        self.managed = Versioned(version, flags=fields.pop("flags", 0)) if version else Legacy()
        if fields.pop("deleter", True):
            self.managed.deleter = Deleter(self._delete)
        tensor = Tensor(
            self.values.ctypes.data, device, len(shape or ()), *dtype, integers(shape), integers(strides)
        )
        for field, value in fields.items():
            setattr(tensor, field, value)
        self.managed.tensor = tensor

    def _delete(self, managed):
        self.deleted += 1

    def __dlpack_device__(self):
        return self.announced

    def __dlpack__(self, **keywords):
        self.calls.append(keywords)
        self.capsule = new_capsule(C.addressof(self.managed), self.name, None)
        return self.capsule


class OnlyDLPack:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


MISSING = object()


def with_interface(attribute="__array_interface__", **changes):
    values = np.arange(12, dtype="<f4")
    entries = {
        "version": 3,
        "shape": (3, 4),
        "typestr": "<f4",
        "data": (values.ctypes.data, False),
        **changes,
    }
    entries = {key: value for key, value in entries.items() if value is not MISSING}
    return SimpleNamespace(values=values, **{attribute: entries})
