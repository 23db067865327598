from interop.layout cimport Description

cdef int fill(Description memory, object interface) except -1
cdef int place_by_pointer(Description memory) except -1
