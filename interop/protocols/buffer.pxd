from interop.memory.description cimport Description

cdef int fill(Description memory, object obj) except -1
cdef int export(Description memory, Py_buffer* buffer, int flags) except -1
