"""The few CUDA driver calls that the package needs.

The driver is opened on first need. Streams are integer handles, every call works from any thread,
and the caller's current context is left as it was. Where `device` is None, a call uses the current
device, or device 0 in a thread that has none.
"""

from interop.driver.api import (
    available,
    current_device,
    device_count,
    device_name,
    unavailable_reason,
    version,
)
from interop.driver.memory import Memory, PointerInfo, allocate_on, copy, free_on, pointer_info
from interop.driver.streams import (
    Event,
    OwnedStream,
    begin_capture,
    create_stream,
    end_capture,
    is_capturing,
    is_idle,
    order,
    pooled_events,
    side_stream,
    stream_device,
    synchronize,
    wait_value,
)

__all__ = [
    "Event",
    "Memory",
    "OwnedStream",
    "PointerInfo",
    "allocate_on",
    "available",
    "begin_capture",
    "copy",
    "create_stream",
    "current_device",
    "device_count",
    "device_name",
    "end_capture",
    "free_on",
    "is_capturing",
    "is_idle",
    "order",
    "pointer_info",
    "pooled_events",
    "side_stream",
    "stream_device",
    "synchronize",
    "unavailable_reason",
    "version",
    "wait_value",
]
