"""One module for each protocol, to and from a `Description`. None knows a framework."""

from interop.memory.description import Description

__all__ = ["Description"]
