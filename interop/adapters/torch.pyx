"""PyTorch: lazy conjugate and negative bits, autograd, swappable storage, and the exchange table."""

cimport cython
from cpython.object cimport PyObject

from interop.memory.abi cimport kDLCUDA
from interop.memory.dtype cimport DType
from interop.protocols.cuda_stream cimport Stream, make_stream
from interop.protocols.dlpack_exchange cimport Table, table_of
from interop.viewing.routes cimport describer
from interop.viewing.views cimport View

from contextlib import contextmanager
from operator import attrgetter

import torch

from interop import driver
from interop.errors import UnsupportedError
from interop.handoffs.destination import Destination
from interop.protocols import dlpack
from interop.viewing.adapter import Adapter
from interop.viewing.routes import register_adapter

cdef enum:
    DLPACK_COMPLEX = 5
    DLPACK_BCOMPLEX = 18

cdef extern from *:
    """
    static PyCFunction function_without_arguments(PyObject *method) {
        if (!Py_IS_TYPE(method, &PyMethodDescr_Type)) return NULL;
        PyMethodDef *definition = ((PyMethodDescrObject *)method)->d_method;
        return definition->ml_flags == METH_NOARGS ? definition->ml_meth : NULL;
    }
    """
    ctypedef object (*PyCFunction)(object instance, PyObject* unused)
    PyCFunction function_without_arguments(object method)


@cython.final
cdef class TensorMethod:
    """A method without arguments, called in C where it is written in C: that saves a tenth of a view."""

    cdef object method
    cdef PyCFunction function

    def __cinit__(self, method):
        self.method, self.function = method, function_without_arguments(method)

    cdef inline object call(self, object tensor):
        return self.method(tensor) if self.function == NULL else self.function(tensor, NULL)


cdef object Tensor = torch.Tensor
cdef TensorMethod is_neg = TensorMethod(Tensor.is_neg), is_conj = TensorMethod(Tensor.is_conj)
cdef TensorMethod storage_of = TensorMethod(Tensor.untyped_storage)
cdef Table table = table_of(Tensor)  # None before PyTorch 2.10

HOOKS = {"__torch_function__", "__torch_dispatch__", "__dlpack_c_exchange_api__"}

cdef dict DTYPES = {
    name: getattr(torch, name)
    for name in (
        "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 bfloat16 float32 float64 complex32 "
        "complex64 complex128 float8_e4m3fn float8_e4m3fnuz float8_e5m2 float8_e5m2fnuz float8_e8m0fnu "
        "float4_e2m1fn_x2"
    ).split()
    if hasattr(torch, name)
}

# The tensors that have no strided memory: a test, what to call them, and the remedy.
cdef tuple WITHOUT_MEMORY = (
    (lambda tensor: tensor.is_meta, "a meta tensor", "give it memory first"),
    (lambda tensor: tensor.is_nested, "a nested tensor", "pass its components"),
    (lambda tensor: tensor.layout != torch.strided, "sparse or in an opaque layout", "pass .to_dense()"),
    (lambda tensor: tensor.is_quantized, "quantized", "pass .dequantize()"),
)


cdef int refuse_without_memory(tensor) except -1:
    for applies, what, remedy in WITHOUT_MEMORY:
        if applies(tensor):
            raise UnsupportedError(f"the tensor is {what}, so it has no strided values to share; {remedy}")
    return 0


cdef object lazy_bit(str name, str method):
    return UnsupportedError(
        f"the tensor has PyTorch's lazy {name} bit set, so its memory holds other values than it shows; "
        f"pass .{method}(), or allow a copy with copy=None"
    )


cdef int refuse_hidden_values(object tensor, DType dtype) except -1:
    if dtype is None:
        refuse_without_memory(tensor)
    if is_neg.call(tensor):
        raise lazy_bit("negative", "resolve_neg")
    if (dtype is None or dtype.dlpack.code in (DLPACK_COMPLEX, DLPACK_BCOMPLEX)) and is_conj.call(tensor):
        raise lazy_bit("conjugate", "resolve_conj")
    return 0


cdef object requires_grad = attrgetter("requires_grad")


cdef View describe_array(object tensor):
    cdef View view = View.__new__(View)
    try:
        table.fill(view, tensor, True)
    except Exception:
        refuse_hidden_values(tensor, None)
        raise
    refuse_hidden_values(tensor, view.dtype)
    view.owner, view.judge, view.kept = tensor, requires_grad, storage_of.call(tensor)
    return view


class TensorAdapter(Adapter):
    if table is not None:
        describe = describer(describe_array)

    def check(self, tensor, dtype):
        refuse_hidden_values(tensor, dtype)

    def hold(self, tensor):
        return tensor.untyped_storage()  # `tensor.data = ...` drops the storage, not the tensor

    def is_readonly(self, tensor):
        return tensor.requires_grad  # a write that autograd does not see corrupts gradients

    def is_plain(self, cls):
        for base in cls.__mro__[:cls.__mro__.index(Tensor)]:
            # Parameter sets `__torch_function__` only to switch it off.
            if base is not torch.nn.Parameter and vars(base).keys() & HOOKS:
                return False
        return True

    def resolve(self, tensor):
        if tensor.is_neg() or tensor.is_conj():
            return tensor.detach().resolve_conj().resolve_neg()
        return None

    def dtype(self, tensor):
        return tensor.dtype

    def current_stream(self, tensor, device):
        return current_stream(device)


cdef Stream current_stream(int device):
    if table is None:
        return make_stream(torch.cuda.current_stream(device).cuda_stream, None)
    return make_stream(table.current_stream(device), None)


cdef object external_stream(Stream stream, device):
    if isinstance(stream.owner, torch.cuda.Stream):
        return stream.owner
    if stream.handle == 2:
        raise UnsupportedError("PyTorch cannot use the per-thread default stream; pass another stream")
    if stream.handle <= 1:
        return torch.cuda.default_stream(device)
    external = torch.cuda.ExternalStream(stream.handle, driver.stream_device(stream.handle))
    external._interop_owner = stream
    return external


@contextmanager
def making_current(stream):
    # `torch.cuda.stream` would switch the current device too.
    previous = torch.cuda.current_stream(stream.device)
    with torch.cuda.device(stream.device):
        torch.cuda.set_stream(stream)
    try:
        yield
    finally:
        with torch.cuda.device(stream.device):
            torch.cuda.set_stream(previous)


cdef bint cuda_is_initialized = False


cdef int initialize_cuda() except -1:
    global cuda_is_initialized
    if torch.version.cuda is None:
        raise UnsupportedError("this build of PyTorch has no CUDA; pass device='cpu' and allow a copy")
    torch.cuda.init()
    cuda_is_initialized = True
    return 0


class Torch(Destination):
    name = "PyTorch"
    on_host = on_cuda = True
    takes_negative_strides = False  # PyTorch aborts the process on them

    def owns(self, obj):
        return type(obj) is Tensor

    def dtype(self, DType dtype):
        known = DTYPES.get(dtype.label)
        if known is None:
            raise UnsupportedError(f"PyTorch has no dtype {dtype}; convert the array to one that it has")
        return known

    def wrap(self, View view, dtype):
        if not cuda_is_initialized and view.layout.device.device_type == kDLCUDA:
            initialize_cuda()
        if table is None:
            return torch.from_dlpack(dlpack.write(view, versioned=False, ignore_readonly=True))
        return table.build(view)

    def allocate(self, shape, dtype, device, Stream stream):
        if stream is None or stream == self.current_stream(device.index):
            tensor = torch.empty(shape, dtype=dtype, device=str(device))
        else:  # the allocator ties a block to the stream that is current
            with making_current(external_stream(stream, device.index)):
                tensor = torch.empty(shape, dtype=dtype, device=str(device))
        return tensor, tensor.data_ptr()

    def current_stream(self, int device):
        if not cuda_is_initialized:
            initialize_cuda()
        return current_stream(device)

    def convert_stream(self, Stream stream):
        initialize_cuda()
        return external_stream(stream, None)

    def use_stream(self, Stream stream):
        return making_current(self.convert_stream(stream)) if torch.version.cuda is not None else None


destination = Torch()
register_adapter(Tensor, TensorAdapter())
