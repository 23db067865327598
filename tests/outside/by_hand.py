"""Producers and readers that are put together from NumPy and ctypes, with no help from the suite."""

import contextlib
import ctypes
from types import SimpleNamespace

PyBUF_ND, PyBUF_F_CONTIGUOUS = 0x08, 0x58

# A handle of our own, since Warp changes the signatures in `ctypes.pythonapi`.
_api = ctypes.PyDLL(None)
_api.PyCapsule_GetPointer.restype = ctypes.c_void_p
_api.PyCapsule_GetPointer.argtypes = (ctypes.py_object, ctypes.c_char_p)
_api.PyObject_GetBuffer.argtypes = (ctypes.py_object, ctypes.c_void_p, ctypes.c_int)
_api.PyCapsule_New.restype = ctypes.py_object
_api.PyCapsule_New.argtypes = (ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p)


class Tensor(ctypes.Structure):
    """DLTensor, with its device and its type spelled out."""

    _fields_ = (
        ("data", ctypes.c_uint64),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


class Versioned(ctypes.Structure):
    """DLManagedTensorVersioned."""

    _fields_ = (
        ("major", ctypes.c_uint32),
        ("minor", ctypes.c_uint32),
        ("manager_ctx", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("tensor", Tensor),
    )


class Buffer(ctypes.Structure):
    """Py_buffer."""

    _fields_ = (
        ("buf", ctypes.c_void_p),
        ("obj", ctypes.c_void_p),
        ("len", ctypes.c_ssize_t),
        ("itemsize", ctypes.c_ssize_t),
        ("readonly", ctypes.c_int),
        ("ndim", ctypes.c_int),
        ("format", ctypes.c_char_p),
        ("shape", ctypes.POINTER(ctypes.c_ssize_t)),
        ("strides", ctypes.POINTER(ctypes.c_ssize_t)),
        ("suboffsets", ctypes.c_void_p),
        ("internal", ctypes.c_void_p),
    )


@contextlib.contextmanager
def buffer_of(exporter, flags):
    view = Buffer()
    _api.PyObject_GetBuffer(exporter, ctypes.byref(view), flags)
    yield view
    _api.PyBuffer_Release(ctypes.byref(view))


def capsule_of(memory, name):
    return _api.PyCapsule_New(memory, name, None)


def pointer_in(capsule, name):
    return _api.PyCapsule_GetPointer(capsule, name)


def tensor_in(capsule):
    return Tensor.from_address(pointer_in(capsule, b"dltensor"))


def versioned_in(capsule):
    return Versioned.from_address(pointer_in(capsule, b"dltensor_versioned"))


class Offering:
    """A producer that answers any request with one capsule, or raises one exception."""

    def __init__(self, answer):
        self.answer = answer
        self.was_asked = False

    def __dlpack__(self, **keywords):
        self.was_asked = True
        if isinstance(self.answer, Exception):
            raise self.answer
        return self.answer

    def __dlpack_device__(self):
        return 1, 0


def edited(array, *, versioned=False, **fields):
    """A producer of NumPy's own export of `array`, with other values in some of its fields."""
    capsule = array.__dlpack__(max_version=(1, 0) if versioned else None)
    tensor = versioned_in(capsule).tensor if versioned else tensor_in(capsule)
    for name, value in fields.items():
        setattr(tensor, name, value)
    return Offering(capsule)


def as_vectors(rows):
    """A producer of one vector for each row of a compact 2-d array."""
    producer = edited(rows, ndim=1, lanes=rows.shape[1])
    tensor_in(producer.__dlpack__()).strides[0] = 1
    return producer


def describing(array, **keys):
    """A producer with only the `__array_interface__` of `array`, with other values for some of its keys."""
    return SimpleNamespace(array=array, __array_interface__=array.__array_interface__ | keys)
