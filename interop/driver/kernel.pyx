"""Kernels given as PTX text, which the driver compiles: no toolkit is involved."""

cimport cython

from interop.driver.api cimport Api, Handle, check, context_id, cuda, on_stream


@cython.final
cdef class Module:
    """PTX whose kernels each take one parameter. It is loaded once for each context, on first launch."""

    cdef bytes ptx
    cdef dict loaded

    def __init__(self, str ptx not None):
        self.ptx = ptx.encode()
        self.loaded = {}

    cdef Handle function(self, bytes name) except 0:
        cdef Handle module = 0, function = 0
        key = context_id()
        if key not in self.loaded:
            check(cuda().cuModuleLoadData(&module, self.ptx), "cuModuleLoadData")
            self.loaded[key] = module
        check(cuda().cuModuleGetFunction(&function, self.loaded[key], name), "cuModuleGetFunction")
        return function

    def launch(self, str name, unsigned blocks, unsigned threads, bytes parameter, Handle stream, int device):
        """Queue a kernel on a one-dimensional grid."""
        cdef Api* api = cuda()
        cdef void* argument = <char*>parameter
        cdef Handle function
        cdef int code
        with on_stream(stream, device):
            function = self.function(name.encode())
            with nogil:
                code = api.cuLaunchKernel(function, blocks, 1, 1, threads, 1, 1, 0, stream, &argument, NULL)
            check(code, "cuLaunchKernel")
