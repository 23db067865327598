from interop.memory.description cimport Description
from interop.memory.dtype cimport DType

cdef int fill(Description memory, object interface, DType dtype, object consumer=*) except -1
cdef int place_by_pointer(Description memory, object consumer=*) except -1
