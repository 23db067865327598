"""What a hand-off needs to know of the framework that receives it."""

from contextlib import AbstractContextManager
from typing import Any

from interop.memory.device import Device
from interop.memory.dtype import DType
from interop.protocols.cuda_stream import Stream
from interop.viewing.views import View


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
        """Whether the object is already what a hand-off would return."""
        raise NotImplementedError

    def dtype(self, dtype: DType) -> Any:
        """The framework's own dtype, or an UnsupportedError."""
        raise NotImplementedError

    def obstacle(self, view: View) -> str | None:
        """A further property that keeps the framework from sharing the memory."""
        return None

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

    def current_stream(self, device: int) -> object:
        """The stream on which the framework's next work on a device is queued."""
        raise NotImplementedError

    def convert_stream(self, stream: Stream) -> Any:
        """The framework's own stream object, which keeps `stream` alive."""
        raise NotImplementedError

    def use_stream(self, stream: Stream) -> AbstractContextManager[Any] | None:
        """A context in which the stream is current, or None if the framework has no current stream."""
        return None
