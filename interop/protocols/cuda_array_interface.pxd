from interop.dtype cimport DType
from interop.layout cimport Description

cdef int fill(Description memory, object interface, DType dtype) except -1
cdef int place_by_pointer(Description memory) except -1
