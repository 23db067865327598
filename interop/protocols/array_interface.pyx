"""`__array_interface__`, version 3, and the entries that its CUDA twin shares with it.

`data` is (pointer, read-only), a buffer, or None for the object's own buffer; `offset` applies to
the last two. A mask is refused, since a consumer that dropped it would show invalid values.
"""

from cpython.buffer cimport PyBUF_ANY_CONTIGUOUS, PyObject_CheckBuffer
from libc.stdint cimport int64_t, uintptr_t

from interop.memory.abi cimport DLDevice, kDLCPU
from interop.memory.description cimport (
    FROM_ARRAY_INTERFACE, READ_ONLY, WRITABLE, Span, bad_field, hold_buffer, is_compact, is_readonly, keep,
    nonnull_address, read_integer, set_axes, set_pointer, validate,
)
from interop.memory.device cimport host_can_address
from interop.memory.dtype cimport from_typestr
from interop.protocols.attributes cimport optional
from interop.protocols.cuda_stream cimport make_ready_on_host

from interop.errors import NoProtocolError, ProtocolError, UnsupportedError, shown


cdef object required(Description memory, dict entries, str key):
    try:
        return entries[key]
    except KeyError:
        raise ProtocolError(f"{memory.protocol}: {key} is missing from {shown(list(entries))}") from None


cdef dict fill_shared_entries(Description memory, object interface, DType dtype):
    """Read all but `data`. `dtype`, unless it is None, stands in for `typestr` and `descr`."""
    if not isinstance(interface, dict) and not hasattr(interface, "keys"):
        raise bad_field(memory, "the interface", interface, "it must be a dict")
    cdef dict entries = dict(interface)  # a snapshot: the producer can change its own while it is read
    version = required(memory, entries, "version")
    if read_integer(memory, "version", version) < 0:
        raise bad_field(memory, "version", version, "versions count from 0")
    if entries.get("mask") is not None:
        raise UnsupportedError(f"{memory.protocol}: the array has a mask, which would be lost; fill it first")
    typestr = required(memory, entries, "typestr")
    memory.dtype = from_typestr(typestr, entries.get("descr"), memory.protocol) if dtype is None else dtype
    set_axes(memory, required(memory, entries, "shape"), entries.get("strides"))
    keep(memory, entries)  # a NumPy scalar's memory belongs to a temporary array in the dict
    return entries


cdef int fill_pointer_pair(Description memory, object data) except -1:
    if not isinstance(data, (tuple, list)) or len(data) != 2:
        raise bad_field(memory, "data", data, "it must be (pointer, read-only)")
    ptr, readonly = data
    set_pointer(memory, 0 if ptr is None else ptr)
    if not isinstance(readonly, int) and type(readonly).__name__ not in ("bool", "bool_"):
        readonly = read_integer(memory, "the read-only flag in data", readonly)
    memory.access = READ_ONLY if readonly else WRITABLE
    return 0


cdef int fill_from_buffer(Description memory, object exporter, object data, object offset_entry) except -1:
    if not PyObject_CheckBuffer(exporter):
        problem = "the object has no buffer" if data is None else "it must be a tuple or a buffer"
        raise bad_field(memory, "data", data, problem)
    cdef int64_t offset = 0 if offset_entry is None else read_integer(memory, "offset", offset_entry)
    try:
        hold_buffer(memory, exporter, PyBUF_ANY_CONTIGUOUS)
    except (BufferError, ValueError) as error:
        raise bad_field(memory, "data", data, f"it gives no contiguous buffer: {error}") from error
    cdef Py_buffer* buffer = &memory.hold.buffer
    if not 0 <= offset <= buffer.len:
        raise bad_field(memory, "offset", offset, f"the data buffer has {buffer.len} bytes")
    memory.layout.ptr = <uintptr_t>buffer.buf + offset
    memory.access = READ_ONLY if buffer.readonly else WRITABLE
    cdef Span span = validate(memory)
    if -span.start > offset or span.stop > buffer.len - offset:
        raise ProtocolError(
            f"array-interface: data is a buffer of {buffer.len} bytes, but shape {memory.shape}, strides "
            f"{memory.strides} and offset {offset} reach from byte {<object>offset + span.start} "
            f"to byte {<object>offset + span.stop}"
        )
    return 0


cdef int fill(Description memory, object obj, object interface, DType dtype) except -1:
    memory.source = FROM_ARRAY_INTERFACE
    memory.layout.device = DLDevice(kDLCPU, 0)
    cdef dict entries = fill_shared_entries(memory, interface, dtype)
    data = entries.get("data")
    if not isinstance(data, (tuple, list)):
        return fill_from_buffer(memory, obj if data is None else data, data, entries.get("offset"))
    fill_pointer_pair(memory, data)
    validate(memory)
    return 0


cdef dict shared_entries(Description memory, str protocol):
    if memory.dtype.typestr is None:
        raise UnsupportedError(f"{protocol} has no typestr for {memory.dtype}; use DLPack")
    return {
        "shape": memory.shape,
        "typestr": memory.dtype.typestr,
        "descr": memory.dtype.interface_descr(),
        "strides": None if is_compact(memory, True) else memory.strides,
        "version": 3,
    }


def read(obj):
    """Describe `obj` by its `__array_interface__`."""
    interface = optional(obj, "__array_interface__")
    if interface is None:
        raise NoProtocolError(f"{type(obj).__name__} has no __array_interface__")
    cdef Description memory = Description.__new__(Description)
    memory.owner = obj
    fill(memory, obj, interface, None)
    return memory


def write(Description memory not None):
    """The dict for `memory`, which the host must be able to address.

    The host waits for the data. The dict keeps nothing alive.
    """
    if not host_can_address(memory.layout.device):
        raise UnsupportedError(f"array-interface describes host memory, and this is on {memory.device}")
    entries = shared_entries(memory, "array-interface")
    entries["data"] = (nonnull_address(memory), is_readonly(memory))
    make_ready_on_host(memory)
    return entries
