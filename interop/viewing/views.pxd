from interop.memory.abi cimport DLDevice
from interop.memory.description cimport Description


cdef class View(Description):
    pass


cdef View derive(Description source)
cdef View relocated(View source, DLDevice device)
