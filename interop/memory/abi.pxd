# The binary interface of DLPack 1.3. A test compares every size and offset with dlpack.h.

from cpython.object cimport PyObject
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t

cdef enum:
    DLPACK_MAJOR = 1
    DLPACK_MINOR = 3

cdef enum:
    kDLCPU = 1
    kDLCUDA = 2
    kDLCUDAHost = 3
    kDLROCM = 10
    kDLROCMHost = 11
    kDLCUDAManaged = 13
    kDLOneAPI = 14
    kDLTPU = 19  # the first device type of version 1.4

cdef enum:
    kDLComplex = 5
    kDLBcomplex = 18  # the first type code of version 1.4

cdef enum:
    FLAG_READ_ONLY = 1
    FLAG_IS_COPIED = 2
    FLAG_SUBBYTE_PADDED = 4

cdef struct DLPackVersion:
    uint32_t major
    uint32_t minor

cdef struct DLDevice:
    int32_t device_type
    int32_t device_id

cdef struct DLDataType:
    uint8_t code
    uint8_t bits
    uint16_t lanes

cdef struct DLTensor:
    void* data  # may be NULL if there are no elements
    DLDevice device
    int32_t ndim
    DLDataType dtype
    int64_t* shape  # may be NULL if ndim is 0
    int64_t* strides  # in elements; NULL means row-major, which only versions before 1.2 allow
    uint64_t byte_offset

cdef struct DLManagedTensor:
    DLTensor dl_tensor
    void* manager_ctx
    void (*deleter)(DLManagedTensor*) noexcept nogil  # may be NULL; frees this struct too

cdef struct DLManagedTensorVersioned:
    DLPackVersion version
    void* manager_ctx
    void (*deleter)(DLManagedTensorVersioned*) noexcept nogil  # may be NULL; frees this struct too
    uint64_t flags
    DLTensor dl_tensor

ctypedef void (*SetError)(void* context, const char* kind, const char* message) noexcept nogil

# Each function returns 0, or -1 with a Python error set; the allocator calls SetError instead.
cdef struct DLPackExchangeAPI:
    DLPackVersion version
    DLPackExchangeAPI* prev_api  # a table of an older major version, or NULL
    int (*allocate)(DLTensor*, DLManagedTensorVersioned**, void*, SetError) noexcept nogil
    int (*export_no_sync)(PyObject*, DLManagedTensorVersioned**) noexcept  # the caller owns the result
    int (*import_no_sync)(DLManagedTensorVersioned*, PyObject**) noexcept  # takes the tensor
    int (*lend_no_sync)(PyObject*, DLTensor*) noexcept  # may be NULL; valid until Python code runs
    int (*current_work_stream)(int, int32_t, void**) noexcept
