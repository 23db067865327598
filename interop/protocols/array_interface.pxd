from interop.memory.description cimport Description
from interop.memory.dtype cimport DType

cdef dict fill_shared_entries(Description memory, object interface, DType dtype)
cdef int fill_pointer_pair(Description memory, object data) except -1
cdef dict shared_entries(Description memory, str protocol)
cdef int fill(Description memory, object obj, object interface, DType dtype) except -1
