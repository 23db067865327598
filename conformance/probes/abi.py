"""The C structs and constants of DLPack, of `__array_struct__` and of the buffer protocol."""

from __future__ import annotations

from ctypes import Structure, c_char, c_int, c_int32, c_ssize_t, c_uint8, c_uint16, c_uint32, c_uint64
from ctypes import c_size_t as address  # reads as 0 for NULL, where c_void_p reads as None

VERSION = (1, 3)
LEGACY_NAME = b"dltensor"
VERSIONED_NAME = b"dltensor_versioned"
TABLE_NAME = b"dlpack_exchange_api"
TABLE_ATTRIBUTE = "__dlpack_c_exchange_api__"

READ_ONLY, IS_COPIED, IS_PADDED = 1, 2, 4

CPU, CUDA, CUDA_HOST, OPENCL, ROCM_HOST, CUDA_MANAGED = 1, 2, 3, 4, 11, 13
DEVICE_TYPES = frozenset({1, 2, 3, 4, *range(7, 22)})
HOST_DEVICES = frozenset({CPU, CUDA_HOST, ROCM_HOST})
STREAM_DEVICES = frozenset({CUDA, CUDA_MANAGED})
DEVICE_OF_KIND = {"cpu": CPU, "cuda": CUDA, "cuda_host": CUDA_HOST, "cuda_managed": CUDA_MANAGED}

INT, UINT, FLOAT, HANDLE, BFLOAT, COMPLEX, BOOL = range(7)
FLOAT4, BCOMPLEX = 17, 18
LAST_CODE = BCOMPLEX
SUBBYTE_BITS = {15: 6, 16: 6, FLOAT4: 4}

_FLOAT8 = ("e3m4", "e4m3", "e4m3b11fnuz", "e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz", "e8m0fnu")
DTYPE_NAMES = {
    **{(INT, bits): f"int{bits}" for bits in (4, 8, 16, 32, 64)},
    **{(UINT, bits): f"uint{bits}" for bits in (4, 8, 16, 32, 64)},
    **{(FLOAT, bits): f"float{bits}" for bits in (16, 32, 64)},
    **{(COMPLEX, bits): f"complex{bits}" for bits in (32, 64, 128)},
    **{(code, 8): f"float8_{name}" for code, name in enumerate(_FLOAT8, start=7)},
    (BFLOAT, 16): "bfloat16",
    (BCOMPLEX, 32): "bcomplex32",
    (BOOL, 8): "bool",
    (15, 6): "float6_e2m3fn",
    (16, 6): "float6_e3m2fn",
    (FLOAT4, 4): "float4_e2m1fn",
}

NOT_SWAPPED, WRITEABLE, HAS_DESCR = 0x200, 0x400, 0x800

# The flags of a buffer request, which Python.h spells PyBUF_ND and so on. Some include others.
SIMPLE, WRITABLE, FORMAT, ND = 0, 0x1, 0x4, 0x8
STRIDES = 0x10 | ND
C_CONTIGUOUS, F_CONTIGUOUS, ANY_CONTIGUOUS, INDIRECT = (bit | STRIDES for bit in (0x20, 0x40, 0x80, 0x100))
FULL_RO = INDIRECT | FORMAT


class DLTensor(Structure):
    _fields_ = (
        ("data", address),
        ("device_type", c_int32),
        ("device_id", c_int32),
        ("ndim", c_int32),
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("shape", address),
        ("strides", address),
        ("byte_offset", c_uint64),
    )


class DLManagedTensor(Structure):
    _fields_ = (("dl_tensor", DLTensor), ("manager_ctx", address), ("deleter", address))


class DLManagedTensorVersioned(Structure):
    _fields_ = (
        ("major", c_uint32),
        ("minor", c_uint32),
        ("manager_ctx", address),
        ("deleter", address),
        ("flags", c_uint64),
        ("dl_tensor", DLTensor),
    )


class DLPackExchangeAPI(Structure):
    _fields_ = (
        ("major", c_uint32),
        ("minor", c_uint32),
        ("prev_api", address),
        ("managed_tensor_allocator", address),
        ("managed_tensor_from_py_object_no_sync", address),
        ("managed_tensor_to_py_object_no_sync", address),
        ("dltensor_from_py_object_no_sync", address),
        ("current_work_stream", address),
    )


class PyArrayInterface(Structure):
    _fields_ = (
        ("two", c_int),
        ("nd", c_int),
        ("typekind", c_char),
        ("itemsize", c_int),
        ("flags", c_int),
        ("shape", address),
        ("strides", address),
        ("data", address),
        ("descr", address),
    )


class PyBuffer(Structure):
    _fields_ = (
        ("buf", address),
        ("obj", address),
        ("len", c_ssize_t),
        ("itemsize", c_ssize_t),
        ("readonly", c_int),
        ("ndim", c_int),
        ("format", address),
        ("shape", address),
        ("strides", address),
        ("suboffsets", address),
        ("internal", address),
    )
