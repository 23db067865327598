"""Python's buffer protocol, for plain numbers and single bytes in host memory."""

cimport cython
from cpython.buffer cimport (
    PyBUF_ANY_CONTIGUOUS, PyBUF_C_CONTIGUOUS, PyBUF_F_CONTIGUOUS, PyBUF_FORMAT, PyBUF_ND, PyBUF_RECORDS_RO,
    PyBUF_STRIDES, PyBUF_WRITABLE, PyObject_CheckBuffer,
)
from libc.stdint cimport uintptr_t

from interop.memory.abi cimport DLDevice, kDLCPU
from interop.memory.description cimport (
    FROM_BUFFER, READ_ONLY, WRITABLE, bad_field, hold_buffer, is_compact, is_readonly, nonnull_address,
    set_compact_strides, set_ndim, validate,
)
from interop.memory.device cimport host_can_address
from interop.memory.dtype cimport DType, from_number, from_typestr
from interop.protocols.cuda_stream cimport make_ready_on_host

from interop.errors import NoProtocolError, UnsupportedError

cdef extern from "Python.h":
    const bint PY_LITTLE_ENDIAN

cdef Py_ssize_t LONG_DOUBLE = sizeof(long double)


cdef char number_kind(char letter, Py_ssize_t size) noexcept:
    """The kind of a format letter, or 0 if it is no number of that size."""
    cdef bint fits
    if letter == c"g":
        return c"f" if size == LONG_DOUBLE else 0
    if letter in b"efd":
        return c"f" if size == (2 if letter == c"e" else 4 if letter == c"f" else 8) else 0
    if letter in b"bB?":
        fits = size == 1
    elif letter in b"hH":
        fits = size == 2
    else:
        fits = letter in b"iIlLqQnN" and size in (4, 8)
    if not fits:
        return 0
    return c"b" if letter == c"?" else c"i" if letter >= c"a" else c"u"


@cython.cdivision(True)
cdef DType read_format(const char* format, Py_ssize_t itemsize):
    cdef const char* text = format if format != NULL else <const char*>"B"
    cdef bint swapped = text[0] in b">!" if PY_LITTLE_ENDIAN else text[0] == c"<"
    if text[0] in b"@=<>!^":
        text += 1
    cdef char kind = 0
    if text[0] == c"Z" and text[1] in b"fdg" and text[2] == 0:
        kind = c"c" if itemsize % 2 == 0 and number_kind(text[1], itemsize // 2) else 0
    elif text[0] != 0 and text[1] == 0:
        if text[0] == c"c" and itemsize == 1:
            return from_typestr("|S1", None, "buffer")
        kind = number_kind(text[0], itemsize)
    if kind == 0:
        raise UnsupportedError(
            f"buffer: format {text.decode('latin-1')[:60]!r} with items of {itemsize} bytes is not a plain "
            "number; pass numpy.asarray() of it"
        )
    return from_number(kind, itemsize, swapped)


cdef int fill(Description memory, object obj) except -1:
    memory.source = FROM_BUFFER
    hold_buffer(memory, obj, PyBUF_RECORDS_RO)
    cdef Py_buffer* buffer = &memory.hold.buffer
    memory.dtype = read_format(buffer.format, buffer.itemsize)
    set_ndim(memory, buffer.ndim)
    if buffer.ndim and buffer.shape == NULL:
        raise bad_field(memory, "shape", None, f"ndim is {buffer.ndim}")
    for axis in range(buffer.ndim):
        memory.layout.shape[axis] = buffer.shape[axis]
        if buffer.strides != NULL:
            memory.layout.strides[axis] = buffer.strides[axis]
    if buffer.strides == NULL:
        set_compact_strides(memory)
    memory.layout.ptr = <uintptr_t>buffer.buf
    memory.layout.device = DLDevice(kDLCPU, 0)
    memory.access = READ_ONLY if buffer.readonly else WRITABLE
    validate(memory)
    return 0


cdef inline bint asks(int flags, int request) noexcept:
    return flags & request == request


cdef bint has_requested_order(Description memory, int flags) noexcept:
    if asks(flags, PyBUF_C_CONTIGUOUS) or not asks(flags, PyBUF_STRIDES):
        return is_compact(memory, True)
    if asks(flags, PyBUF_F_CONTIGUOUS):
        return is_compact(memory, False)
    return not asks(flags, PyBUF_ANY_CONTIGUOUS) or is_compact(memory, True) or is_compact(memory, False)


cdef int export(Description memory, Py_buffer* buffer, int flags) except -1:
    """Fill all of a buffer but `obj`. Its pointers are valid while `memory` lives."""
    if not host_can_address(memory.layout.device):
        raise UnsupportedError(f"a buffer is in host memory, and this is on {memory.device}")
    if memory.dtype.format is None:
        raise UnsupportedError(f"the buffer protocol has no plain format for {memory.dtype}")
    buffer.readonly = is_readonly(memory)
    if buffer.readonly and asks(flags, PyBUF_WRITABLE):
        raise UnsupportedError("a writable buffer was requested of read-only memory")
    if not has_requested_order(memory, flags):
        raise UnsupportedError(f"a contiguous buffer was requested, and the strides are {memory.strides}")
    make_ready_on_host(memory)
    buffer.buf = <void*>nonnull_address(memory)
    buffer.itemsize = memory.dtype.itemsize
    buffer.len = memory.layout.size * memory.dtype.itemsize
    buffer.format = <char*>memory.dtype.format if asks(flags, PyBUF_FORMAT) else NULL
    buffer.ndim = memory.layout.ndim if asks(flags, PyBUF_ND) else 1
    buffer.shape, buffer.strides, buffer.suboffsets, buffer.internal = NULL, NULL, NULL, NULL
    if buffer.ndim and asks(flags, PyBUF_ND):
        buffer.shape = <Py_ssize_t*>memory.layout.shape
    if buffer.ndim and asks(flags, PyBUF_STRIDES):
        buffer.strides = <Py_ssize_t*>memory.layout.strides
    return 0


def read(obj):
    """Describe `obj` by its buffer."""
    if not PyObject_CheckBuffer(obj):
        raise NoProtocolError(f"{type(obj).__name__} has no buffer")
    cdef Description memory = Description.__new__(Description)
    memory.owner = obj
    fill(memory, obj)
    return memory
