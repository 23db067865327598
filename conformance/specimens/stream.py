"""A producer of `__cuda_stream__`."""

from __future__ import annotations

from typing import Any

from interop import driver

# Wider than 32 bits, so that truncation shows. With no driver, nothing can follow it.
MADE_UP_HANDLE = 0x5AB1_2345_6780


class StreamSpecimen:
    """A producer of `__cuda_stream__`, for testing a consumer.

    handle: the stream to stand for. By default it is a new one or, with no GPU, a made-up handle.
    answer: what to return in place of the pair (0, handle), legal or not.
    as_attribute: make `__cuda_stream__` the pair itself and not a method, which is the outdated form.

    `address` is the handle, and `calls` gains an item each time the attribute is looked up.

    >>> StreamSpecimen(handle=2).__cuda_stream__()
    (0, 2)
    """

    def __init__(
        self, *, handle: int | None = None, answer: object = None, as_attribute: bool = False
    ) -> None:
        self.owned = driver.create_stream() if handle is None and driver.available() else None
        self.address = self.owned.handle if self.owned else MADE_UP_HANDLE if handle is None else handle
        self.calls: list[dict[str, Any]] = []
        self._answer = (0, self.address) if answer is None else answer
        self._as_attribute = as_attribute

    @property
    def __cuda_stream__(self) -> Any:
        self.calls.append({})
        return self._answer if self._as_attribute else lambda: self._answer
