"""`__cuda_array_interface__`: versions 0 to 3 are read, and version 3 is written.

The dict names no device, so the driver is asked where the pointer lies. Its `stream` is the
producer's, and it is the consumer that waits.
"""

from interop.driver.api cimport can_be_stream
from interop.driver.memory cimport Placement, locate
from interop.driver.streams cimport LEGACY_STREAM, explicit
from interop.memory.abi cimport DLDevice, kDLCPU, kDLCUDA
from interop.memory.description cimport (
    FROM_CUDA_ARRAY_INTERFACE, PRODUCER_STREAM, Span, bad_field, is_readonly, validate,
)
from interop.memory.device cimport NO_INDEX, cuda_can_address
from interop.protocols.array_interface cimport fill_pointer_pair, fill_shared_entries, shared_entries
from interop.protocols.attributes cimport optional
from interop.protocols.cuda_stream cimport (
    Stream, as_stream, from_interface_entry, set_stream, stream_of, to_interface_entry,
)

from interop.driver.api import current_device
from interop.driver.streams import is_capturing, stream_device
from interop.errors import DriverError, NoProtocolError, ProtocolError, UnsupportedError


cdef bint place_in_capture(Description memory, object consumer) except -1:
    """A graph's own allocations are not mapped until it is launched, so only a stream can place them."""
    cdef Stream stream = stream_of(memory)
    if stream is None and consumer is not None:
        stream = as_stream(consumer(current_device() or 0) if callable(consumer) else consumer)
    if stream is None or explicit(stream.handle) == LEGACY_STREAM or not can_be_stream(stream.handle):
        return False
    try:
        if not is_capturing(stream.handle):
            return False
    except DriverError:  # the pointer is the first thing that is wrong
        return False
    index = stream_device(stream.handle)
    memory.layout.device = DLDevice(kDLCUDA, (current_device() or 0) if index is None else index)
    return True


cdef int place_by_pointer(Description memory, object consumer=None) except -1:
    """Validate a description, and learn its device and kind of memory from the driver.

    `consumer` is the stream that is about to use it, or a function from a device index to that stream.
    """
    cdef Span span = validate(memory)
    if memory.layout.size == 0:  # its pointer is null, or stale before version 2
        memory.layout.device = DLDevice(kDLCUDA, NO_INDEX)
        return 0
    cdef Placement place = locate(memory.layout.ptr)
    if place.device_type == kDLCPU:
        if place_in_capture(memory, consumer):
            return 0
        raise bad_field(memory, "the data pointer", memory.ptr, "CUDA knows no memory at that address")
    memory.layout.device = DLDevice(place.device_type, place.device)
    cdef size_t first = memory.layout.ptr + span.start, last = memory.layout.ptr + span.stop - 1
    if first >= place.range_start and last - place.range_start < place.range_size:
        return 0
    # An array can lawfully run on into a neighbouring mapping, but not into unmapped addresses.
    if locate(first).device_type != place.device_type or locate(last).device_type != place.device_type:
        problem = f"with strides {memory.strides} it reaches outside its allocation"
        raise bad_field(memory, "shape", memory.shape, problem)
    return 0


cdef int fill(Description memory, object interface, DType dtype, object consumer=None) except -1:
    memory.source = FROM_CUDA_ARRAY_INTERFACE
    cdef dict entries = fill_shared_entries(memory, interface, dtype)
    if "data" not in entries:
        raise ProtocolError("cuda-array-interface: data is missing")
    fill_pointer_pair(memory, entries["data"])
    set_stream(memory, from_interface_entry(entries.get("stream")), PRODUCER_STREAM)
    return place_by_pointer(memory, consumer)


def read(obj):
    """Describe `obj` by its `__cuda_array_interface__`. Its stream is recorded, and nothing waits."""
    interface = optional(obj, "__cuda_array_interface__")
    if interface is None:
        raise NoProtocolError(f"{type(obj).__name__} has no __cuda_array_interface__")
    cdef Description memory = Description.__new__(Description)
    memory.owner = obj
    fill(memory, interface, None)
    return memory


def write(Description memory not None):
    """The dict for `memory`, which CUDA must be able to address. It keeps nothing alive."""
    if not cuda_can_address(memory.layout.device):
        raise UnsupportedError(f"cuda-array-interface describes CUDA memory, and this is on {memory.device}")
    entries = shared_entries(memory, "cuda-array-interface")
    entries["data"] = (memory.layout.ptr if memory.layout.size else 0, is_readonly(memory))
    entries["stream"] = to_interface_entry(memory)
    return entries
