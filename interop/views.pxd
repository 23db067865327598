from interop.abi cimport DLDevice
from interop.layout cimport Description


cdef class View(Description):
    pass


cdef View derive(Description source)
cdef View relocated(View source, DLDevice device)
