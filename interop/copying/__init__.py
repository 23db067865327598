"""Compact copies of strided memory, on the host, on a device, and between them."""

from interop.copying.transfer import copy_compact

__all__ = ["copy_compact"]
