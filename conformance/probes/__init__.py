"""Raw readers of the protocols.

They report what an object says, right or wrong, and survive a wild pointer. They share no code with
`interop.view`, whose tolerance would hide faults.
"""

from conformance.probes.describe import describe, layouts, read_values
from conformance.probes.layout import Layout, Malformed
from conformance.probes.memory import Unreadable

__all__ = ["Layout", "Malformed", "Unreadable", "describe", "layouts", "read_values"]
