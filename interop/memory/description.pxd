cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t, uintptr_t

from interop.memory.abi cimport DLDevice, DLManagedTensor, DLManagedTensorVersioned, kDLCPU
from interop.memory.dtype cimport DType

cdef extern from "interop/memory/overflow.h" nogil:
    bint add_overflows(int64_t a, int64_t b, int64_t* result)
    bint subtract_overflows(int64_t a, int64_t b, int64_t* result)
    bint multiply_overflows(int64_t a, int64_t b, int64_t* result)

cdef enum:
    MAX_NDIM = 64
    INLINE_NDIM = 4

cdef enum:  # Description.access
    ACCESS_UNKNOWN
    WRITABLE
    READ_ONLY

cdef enum:  # Description.source
    FROM_POINTER
    FROM_DLPACK
    FROM_ARRAY_INTERFACE
    FROM_CUDA_ARRAY_INTERFACE
    FROM_BUFFER

cdef enum:  # Description.readiness
    NO_STREAM
    PRODUCER_STREAM  # the stream that the producer works on
    REQUESTED_STREAM  # one that the producer was asked to order; its own is unknown

cdef enum:  # Description.holding
    HOLDS_NOTHING
    HOLDS_BUFFER
    HOLDS_BUFFER_THROUGH_KEPT
    HOLDS_LEGACY_TENSOR
    HOLDS_VERSIONED_TENSOR

cdef struct Layout:
    uintptr_t ptr  # of the first element
    int64_t* shape  # never NULL once `set_ndim` has run
    int64_t* strides  # in bytes; likewise
    int64_t size
    uint64_t byte_offset  # from `ptr` to the first element, where `ptr` is a handle; else 0
    DLDevice device
    int32_t ndim

cdef struct Span:  # the bytes that a layout touches, relative to its first element
    int64_t start
    int64_t stop

cdef union Hold:
    Py_buffer buffer
    DLManagedTensor* legacy
    DLManagedTensorVersioned* versioned


@cython.no_gc_clear  # `__dealloc__` needs `kept`; being immutable, a description closes no cycle by itself
@cython.trashcan(True)  # a long chain of descriptions must not be released by recursion
cdef class Description:
    cdef Layout layout
    cdef int64_t inline_axes[2 * INLINE_NDIM]
    cdef readonly DType dtype
    cdef readonly object owner
    cdef object kept  # whatever else must live as long
    cdef object judge  # if set, `judge(owner)` says whether the memory is read-only
    cdef object adapter  # if set, it has a say in the use and the release of `array`, which holds the memory
    cdef object array
    cdef object borrowing  # the `borrow` block or the call that this view was made for
    cdef bytearray lent_axes  # the shape and strides of a lent DLTensor
    cdef object stream_owner
    cdef uintptr_t stream_value
    cdef Hold hold
    cdef int32_t pinned_for  # the device of the stream, for pinned memory that is labelled as plain
    cdef uint8_t access, source, readiness, holding, judged, is_copy
    cdef object __weakref__


cdef int set_ndim(Description memory, int64_t ndim) except -1
cdef int set_axes(Description memory, object shape, object strides) except -1
cdef int set_pointer(Description memory, object ptr) except -1
cdef int set_compact_strides(Description memory) except -1
cdef Span validate(Description memory) except *
cdef uintptr_t nonnull_address(Description memory) noexcept
cdef int copy_description(Description target, Description source) except -1
cdef int hold_buffer(Description memory, object exporter, int flags) except -1
cdef void release_hold(Description memory) noexcept
cdef int keep(Description memory, object held) except -1
cdef bint is_readonly(Description memory) except -1
cdef bint is_compact(Description memory, bint row_major) noexcept
cdef bint steps_by(Description memory, int64_t unit) noexcept
cdef tuple int_tuple(int64_t* values, int count)
cdef object bad_field(Description memory, str field, object value, str problem)
cdef int64_t read_integer(Description memory, str field, object value) except? -1


cdef inline int stream_device_of(Description memory) noexcept:
    """The device on which a default handle in `stream_value` resolves."""
    return memory.pinned_for if memory.layout.device.device_type == kDLCPU else memory.layout.device.device_id
