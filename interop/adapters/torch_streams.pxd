from interop.protocols.cuda_stream cimport Stream

cdef int initialize_cuda() except -1
cdef Stream current_stream(int device)
cdef object external_stream(Stream stream, device)
cdef object own_stream(int device, size_t handle)
