"""The package's own C exchange table, by which native code reads and makes descriptions.

A table has one work stream for each device, while each description has its own. So an export makes
the work stream wait, on the device, for the description's. The host never waits.
"""

cimport cython
from cpython.object cimport PyObject
from cpython.pycapsule cimport PyCapsule_New
from cpython.ref cimport Py_INCREF
from libc.stdint cimport int32_t, int64_t

from interop.memory.abi cimport (
    DLPACK_MAJOR, DLPACK_MINOR, DLDevice, DLManagedTensorVersioned, DLPackExchangeAPI, DLPackVersion,
    DLTensor, SetError,
)
from interop.memory.description cimport PRODUCER_STREAM, WRITABLE, Description
from interop.protocols.cuda_stream cimport Stream, make_ready_on, make_ready_on_host, make_stream, set_stream
from interop.protocols.dlpack cimport fill_from_tensor, take_versioned, takes_stream
from interop.protocols.dlpack_export cimport describe, make_versioned

from _thread import _local

from interop.driver.allocation import allocate
from interop.errors import UnsupportedError

cdef DLPackExchangeAPI table
cdef object built_type = Description
cdef Stream DEFAULT = make_stream(0, None)

thread_state = _local()  # its `work_stream` is set by `interop.use_stream`


def build_as(cls):
    """Name the subclass of Description that the table makes from a tensor."""
    global built_type
    built_type = cls


cdef Stream work_stream():
    return getattr(thread_state, "work_stream", None) or DEFAULT


cdef Description ready(PyObject* obj):
    cdef Description memory = <Description?>obj
    if takes_stream(memory.layout.device):
        make_ready_on(memory, work_stream().handle)
    else:
        make_ready_on_host(memory)
    return memory


cdef int export_tensor(PyObject* obj, DLManagedTensorVersioned** result) except -1:
    result[0] = make_versioned(ready(obj), False)
    return 0


cdef int lend_tensor(PyObject* obj, DLTensor* result) except -1:
    cdef Description memory = ready(obj)
    if memory.dtype.is_padded:
        raise UnsupportedError(f"a bare DLTensor cannot mark {memory.dtype} as one element to a byte")
    axes = bytearray(2 * memory.layout.ndim * sizeof(int64_t))  # DLPack's strides count elements, ours bytes
    with cython.critical_section(memory):
        if memory.lent_axes is None:
            memory.lent_axes = axes
    return describe(memory, result, <char*>memory.lent_axes)


cdef int import_tensor(DLManagedTensorVersioned* managed, PyObject** result) except -1:
    cdef Description memory = built_type.__new__(built_type)
    take_versioned(memory, managed)
    if takes_stream(memory.layout.device):
        set_stream(memory, work_stream(), PRODUCER_STREAM)
    Py_INCREF(memory)
    result[0] = <PyObject*>memory
    return 0


cdef DLManagedTensorVersioned* allocate_like(DLTensor* prototype) except NULL:
    cdef DLTensor tensor = prototype[0]
    tensor.data, tensor.strides, tensor.byte_offset = prototype, NULL, 0  # any address will do for the checks
    cdef Description memory = Description.__new__(Description)
    fill_from_tensor(memory, &tensor, 0)
    memory.layout.ptr, memory.owner = allocate(memory.nbytes, memory.device)
    memory.access = WRITABLE
    return make_versioned(memory, False)


cdef int allocate_tensor(
    DLTensor* prototype, DLManagedTensorVersioned** result, void* context, SetError set_error
) noexcept with gil:
    try:
        result[0] = allocate_like(prototype)
        return 0
    except Exception as error:
        message = str(error).encode()
        if isinstance(error, MemoryError):
            set_error(context, "MemoryError", message)
        else:
            set_error(context, "BufferError", message)
        return -1


cdef int current_work_stream(int device_type, int32_t device_id, void** result) except -1:
    cdef size_t handle = work_stream().handle if takes_stream(DLDevice(device_type, device_id)) else 0
    result[0] = <void*>handle
    return 0


table.version = DLPackVersion(DLPACK_MAJOR, DLPACK_MINOR)
table.allocate = allocate_tensor
# `except -1` is the table's convention, but Cython counts it as part of the type.
(<void**>&table.export_no_sync)[0] = <void*>export_tensor
(<void**>&table.import_no_sync)[0] = <void*>import_tensor
(<void**>&table.lend_no_sync)[0] = <void*>lend_tensor
(<void**>&table.current_work_stream)[0] = <void*>current_work_stream

CAPSULE = PyCapsule_New(&table, "dlpack_exchange_api", NULL)
