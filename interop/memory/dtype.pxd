from libc.stdint cimport int64_t

from interop.memory.abi cimport DLDataType


cdef class DType:
    cdef readonly str name
    cdef readonly int64_t itemsize
    cdef readonly int64_t alignment
    cdef readonly str kind
    cdef readonly str typestr  # None where the array interfaces have no spelling for it
    cdef readonly tuple descr  # the fields of a record, else None
    cdef readonly int swap_unit  # the width of the words whose bytes are swapped, else 0
    cdef readonly bint is_packed  # several elements share a byte
    cdef DLDataType dlpack  # bits is 0 where DLPack has no spelling for it
    cdef bint is_padded  # each sub-byte element has a byte of its own
    cdef bytes format  # None where the buffer protocol has no plain format for it
    cdef str label
    cdef object numpy_dtype


cdef DType from_dlpack(DLDataType raw, bint padded)
cdef DType from_number(char kind, Py_ssize_t itemsize, bint swapped)
cpdef DType from_typestr(object typestr, object descr, str protocol)
cpdef DType as_dtype(object spec)
