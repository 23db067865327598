"""Reads `__cuda_stream__`, and the handle that a stream object gives by other means."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from conformance.probes.memory import LEGACY_STREAM

_NATIVE_ATTRIBUTES = ("cuda_stream", "ptr", "handle")


def announce(obj: Any) -> Any:
    """What the method returns, or what the outdated attribute form holds."""
    method = obj.__cuda_stream__
    return method() if callable(method) else method


def native_handles(obj: object) -> list[int]:
    """The handles under the names that stream classes had before the protocol."""
    handles = []
    for name in _NATIVE_ATTRIBUTES:
        with suppress(Exception):
            value = getattr(obj, name)
            handles.append(int(getattr(value, "value", value) or 0))
    if hasattr(type(obj), "__int__"):
        with suppress(Exception):
            handles.append(int(obj))  # type: ignore[call-overload]
    return handles


def handle_of(obj: object) -> int | None:
    """The handle by any means, with the default stream as 1."""
    handles = [announce(obj)[1]] if hasattr(obj, "__cuda_stream__") else native_handles(obj)
    return int(handles[0]) or LEGACY_STREAM if handles else None
