"""Uses another library's C exchange table, which moves tensors without calling Python.

No function of the table orders streams: the data is ready on the library's current work stream.
"""

cimport cython
from cpython.exc cimport PyErr_Occurred
from cpython.object cimport PyObject
from cpython.pycapsule cimport PyCapsule_GetPointer, PyCapsule_IsValid
from cpython.ref cimport Py_DECREF

from interop.memory.abi cimport DLPACK_MAJOR, DLManagedTensorVersioned, DLTensor, kDLCUDA
from interop.memory.description cimport PRODUCER_STREAM, WRITABLE
from interop.protocols.cuda_stream cimport remembered
from interop.protocols.dlpack cimport fill_from_tensor, take_versioned, takes_stream
from interop.protocols.dlpack_export cimport make_versioned

from interop.errors import NoProtocolError, malformed

cdef enum:
    MAX_OLDER_TABLES = 16


cdef inline int check(int status) except -1:
    if status == 0:
        return 0
    if PyErr_Occurred() == NULL:
        raise malformed("dlpack", "the status from the exchange table", status, "no exception is set")
    return -1


@cython.final
cdef class Table:
    """The exchange table of one array type. Made by `table_of`."""

    def __init__(self):
        raise TypeError("call table_of() to get a Table")

    cdef int fill(self, Description memory, object obj, bint lend) except -1:
        """With `lend`, nothing is owned and no flag is seen: the caller must know both by other means."""
        cdef DLTensor tensor
        cdef DLManagedTensorVersioned* managed = NULL
        if lend and self.api.lend_no_sync != NULL:
            check(self.api.lend_no_sync(<PyObject*>obj, &tensor))
            fill_from_tensor(memory, &tensor, 0)
            memory.access = WRITABLE
        else:
            check(self.api.export_no_sync(<PyObject*>obj, &managed))
            if managed == NULL:
                raise malformed("dlpack", "the tensor from the exchange table", None, "the call succeeded")
            take_versioned(memory, managed)
        if takes_stream(memory.layout.device):
            memory.stream_value = self.current_stream(memory.layout.device.device_id)
            memory.readiness, memory.stream_owner = PRODUCER_STREAM, remembered(memory.stream_value)
        return 0

    cpdef size_t current_stream(self, int device) except? 0:
        """The handle of the library's current stream on the GPU with the index `device`."""
        cdef void* stream = NULL
        check(self.api.current_work_stream(kDLCUDA, device, &stream))
        return <size_t>stream

    cpdef object build(self, Description memory):
        """An array of the table's library on `memory`. The layout is not checked against its limits."""
        if memory is None:
            raise TypeError("a Description is needed")
        cdef PyObject* built = NULL
        check(self.api.import_no_sync(make_versioned(memory, False), &built))
        array = <object>built
        Py_DECREF(array)
        return array


cpdef Table table_of(object cls):
    """The table of the type `cls`, or None if it has none that is whole and of a known major version."""
    capsule = getattr(cls, "__dlpack_c_exchange_api__", None)
    if not PyCapsule_IsValid(capsule, "dlpack_exchange_api"):
        return None
    cdef DLPackExchangeAPI* api = <DLPackExchangeAPI*>PyCapsule_GetPointer(capsule, "dlpack_exchange_api")
    for _ in range(MAX_OLDER_TABLES):
        if api == NULL or api.version.major == DLPACK_MAJOR:
            break
        api = api.prev_api
    if api == NULL or api.version.major != DLPACK_MAJOR:
        return None
    if api.export_no_sync == NULL or api.import_no_sync == NULL or api.current_work_stream == NULL:
        return None
    cdef Table table = Table.__new__(Table)
    table.api, table.capsule = api, capsule
    return table


def read(obj):
    """Describe `obj` by its type's table. The current stream is recorded, and nothing waits."""
    cdef Table table = table_of(type(obj))
    if table is None:
        raise NoProtocolError(f"{type(obj).__name__} has no usable __dlpack_c_exchange_api__")
    cdef Description memory = Description.__new__(Description)
    memory.owner = obj
    table.fill(memory, obj, False)
    return memory
