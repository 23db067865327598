"""Kernels given as PTX text, which the driver compiles: no toolkit is involved."""

cimport cython

from interop.driver.api cimport Handle, api, check, context_id, on_stream


@cython.final
cdef class Module:
    """PTX whose kernels each take one parameter. It is loaded once for each context, on first launch."""

    cdef bytes ptx
    cdef dict loaded

    def __init__(self, str ptx not None):
        self.ptx = ptx.encode()
        self.loaded = {}

    cdef Handle function(self, bytes name) except 0:
        """Either call can load code, which waits for all work on the device."""
        cdef const char* ptx = self.ptx
        cdef const char* symbol = name
        cdef int code
        key = context_id()
        cdef Handle module = self.loaded.get(key, 0), function = 0
        if not module:
            with nogil:
                code = api.cuModuleLoadData(&module, ptx)
            check(code, "cuModuleLoadData")
            self.loaded[key] = module
        with nogil:
            code = api.cuModuleGetFunction(&function, module, symbol)
        check(code, "cuModuleGetFunction")
        return function

    def launch(self, str name, unsigned blocks, unsigned threads, bytes parameter, Handle stream, int device):
        """Queue a kernel on a one-dimensional grid."""
        cdef void* argument = <char*>parameter
        cdef Handle function
        cdef int code
        with on_stream(stream, device):
            function = self.function(name.encode())
            with nogil:
                code = api.cuLaunchKernel(function, blocks, 1, 1, threads, 1, 1, 0, stream, &argument, NULL)
            check(code, "cuLaunchKernel")
