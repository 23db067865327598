"""Producers that speak one protocol, in any legal or illegal way, and record what is asked of them."""

from conformance.specimens.buffer import BufferSpecimen
from conformance.specimens.dlpack import DLPackSpecimen, Export
from conformance.specimens.exchange import with_exchange_table
from conformance.specimens.interface import (
    ABSENT,
    ArrayInterfaceSpecimen,
    ArrayStructSpecimen,
    CudaArrayInterfaceSpecimen,
)
from conformance.specimens.storage import Storage
from conformance.specimens.stream import StreamSpecimen

__all__ = [
    "ABSENT",
    "ArrayInterfaceSpecimen",
    "ArrayStructSpecimen",
    "BufferSpecimen",
    "CudaArrayInterfaceSpecimen",
    "DLPackSpecimen",
    "Export",
    "Storage",
    "StreamSpecimen",
    "with_exchange_table",
]
