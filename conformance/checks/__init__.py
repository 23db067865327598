"""The checks, in a module for each protocol and concern. Importing a module declares its checks."""

from conformance.checks import (
    agreement,
    cuda_interface_order,
    dlpack_consumer,
    dlpack_consumer_ownership,
    dlpack_exchange,
    dlpack_fields,
    dlpack_lifetime,
    dlpack_order,
    dlpack_requests,
    interface_consumer,
    interface_fields,
    interface_memory,
    stream,
)
from conformance.checks.model import CHECKS, Check, Scope

__all__ = [
    "CHECKS",
    "Check",
    "Scope",
    "agreement",
    "cuda_interface_order",
    "dlpack_consumer",
    "dlpack_consumer_ownership",
    "dlpack_exchange",
    "dlpack_fields",
    "dlpack_lifetime",
    "dlpack_order",
    "dlpack_requests",
    "interface_consumer",
    "interface_fields",
    "interface_memory",
    "stream",
]
