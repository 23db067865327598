"""What a hand-off needs to know of the framework that receives it."""

import sys
from contextlib import AbstractContextManager
from typing import Any

from interop.memory.device import Device
from interop.memory.dtype import DType
from interop.protocols.cuda_stream import Stream
from interop.viewing.adapter import import_built_in
from interop.viewing.views import View

WITH_CURRENT_STREAM = ("torch", "cupy")


class Destination:
    """A framework's limits and constructors. Its adapter module has one instance, named `destination`."""

    name = ""
    on_host = False
    on_cuda = False
    has_readonly = False
    takes_negative_strides = True
    can_be_captured = True  # into a CUDA graph
    takes_any_bytes = False  # unaligned and byte-swapped data

    def owns(self, obj: object) -> bool:
        """Whether the object is an array of this framework."""
        raise NotImplementedError

    def is_in_place(self, obj: Any, device: Device | None, stream: Stream | None) -> bool:
        """Whether an array that it `owns` can be returned without being read, which not all can be."""
        return False

    def derived_from(self, result: Any, source: Any) -> Any:
        """The `result` of a copy that was allowed but not asked for, tied to the own array `source`."""
        return result

    def dtype(self, dtype: DType) -> Any:
        """The framework's own dtype, or an UnsupportedError."""
        raise NotImplementedError

    def obstacle(self, view: View) -> str | None:
        """A further property that keeps the framework from sharing the memory."""
        return None

    def prefers_copy(self, view: View, ignore_readonly: bool) -> bool:
        """Whether shared memory would work, but with a hazard that a copy does not have."""
        return False

    def wrap(self, view: View, dtype: Any) -> Any:
        """An array on the view's memory that keeps the view alive, and orders nothing."""
        raise NotImplementedError

    def allocate(
        self, shape: tuple[int, ...], dtype: Any, device: Device, stream: Stream | None
    ) -> tuple[Any, int]:
        """A new row-major array that may be written on the stream, and its address."""
        raise NotImplementedError

    def finish(self, array: Any) -> Any:
        """The array to return once the writes to one from `allocate` are queued."""
        return array

    def is_out_of_memory(self, error: Exception) -> bool:
        """Whether this is the framework's own error for a full device, which programs catch by its type."""
        return False

    def current_stream(self, device: int) -> object:
        """The stream on which the framework's next work on a device is queued."""
        raise NotImplementedError

    def has_used_cuda(self) -> bool:
        """Whether the framework can have work pending. Asking must not make it start CUDA."""
        return True

    def convert_stream(self, stream: Stream) -> Any:
        """The framework's own stream object, which keeps `stream` alive."""
        raise NotImplementedError

    def use_stream(self, stream: Stream) -> AbstractContextManager[Any] | None:
        """A context in which the stream is current, or None if the framework has no current stream."""
        return None


def destination_of(framework: str) -> Destination:
    """The Destination of a framework, which this imports."""
    destination: Destination = import_built_in(f"interop.adapters.{framework}").destination
    return destination


def loaded_with_current_stream() -> list[Destination]:
    return [destination_of(framework) for framework in WITH_CURRENT_STREAM if sys.modules.get(framework)]
