"""DLPack's structs, and what a consumer does with them."""

import contextlib
import ctypes
from typing import Any

import numpy as np

from conformance.reports.snippets.recipes.given import values_at


class DLTensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_size_t),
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


class Legacy(ctypes.Structure):
    _fields_ = (("tensor", DLTensor), ("context", ctypes.c_void_p), ("deleter", ctypes.c_void_p))
    version, flags = None, 0


class Versioned(ctypes.Structure):
    _fields_ = (
        ("version", ctypes.c_uint32 * 2),
        ("context", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("tensor", DLTensor),
    )


def python_api(name: str, result: Any, *parameters: Any) -> Any:
    return ctypes.PYFUNCTYPE(result, *parameters)((name, ctypes.pythonapi))


name_of = python_api("PyCapsule_GetName", ctypes.c_char_p, ctypes.py_object)
name_at = python_api("PyCapsule_GetName", ctypes.c_char_p, ctypes.c_void_p)
pointer_of = python_api("PyCapsule_GetPointer", ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
destructor_of = python_api("PyCapsule_GetDestructor", ctypes.c_void_p, ctypes.py_object)
rename = python_api("PyCapsule_SetName", ctypes.c_int, ctypes.py_object, ctypes.c_char_p)
new_capsule = python_api("PyCapsule_New", ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p)


def unpack(capsule: Any) -> Any:
    """The managed tensor in a capsule. It keeps the capsule alive."""
    assert type(capsule).__name__ == "PyCapsule", f"{capsule!r} is no capsule"
    kind = Versioned if b"versioned" in name_of(capsule) else Legacy
    managed = kind.from_address(pointer_of(capsule, name_of(capsule)))
    managed.capsule = capsule
    return managed


def export(array: Any, **keywords: Any) -> Any:
    """The newest kind of managed tensor that the array gives."""
    with contextlib.suppress(TypeError):
        return unpack(array.__dlpack__(max_version=(1, 3), **keywords))
    return unpack(array.__dlpack__(**keywords))


def exports(array: Any) -> Any:
    """The answers to a versioned request and, unless it is refused, to a legacy one."""
    yield export(array)
    with contextlib.suppress(BufferError):
        yield unpack(array.__dlpack__())


def consume(managed: Any) -> Any:
    """Takes a tensor over as a consumer does, and drops its capsule."""
    rename(managed.capsule, b"used_dltensor_versioned" if managed.version else b"used_dltensor")
    del managed.capsule
    return managed


def delete(managed: Any, prototype: Any = ctypes.PYFUNCTYPE) -> None:
    if managed.deleter:
        prototype(None, ctypes.c_void_p)(managed.deleter)(ctypes.addressof(managed))


def address(managed: Any) -> Any:
    return managed.tensor.data + managed.tensor.byte_offset


def device_of(managed: Any) -> Any:
    return managed.tensor.device_type, managed.tensor.device_id


def keys_of(managed: Any) -> Any:
    """A tensor, as an array interface would describe it."""
    tensor = managed.tensor
    kinds = {0: "i", 1: "u", 2: "f", 5: "c", 6: "b"}
    if tensor.code not in kinds:
        raise SystemExit("this program reads only NumPy's own types")
    assert tensor.lanes == 1, f"lanes is {tensor.lanes}"
    assert tensor.shape or not tensor.ndim, "shape is NULL"
    shape, size = tuple(tensor.shape[: tensor.ndim]), tensor.bits // 8
    strides = tuple(step * size for step in tensor.strides[: tensor.ndim]) if tensor.strides else None
    keys = {"version": 3, "shape": shape, "typestr": f"={kinds[tensor.code]}{size}", "strides": strides}
    return keys | {"data": (address(managed), True)}


def elements_of(managed: Any) -> Any:
    keys = keys_of(managed)
    return np.empty(keys["shape"]) if 0 in keys["shape"] else values_at(keys)


def watch_tensor(array: Any) -> Any:
    managed = export(array)
    return lambda: keys_of(managed)
