from typing import final

from typing_extensions import disjoint_base

from interop.driver.streams import Event

@disjoint_base
class IpcHandle:
    def __init__(self, data: bytes) -> None: ...
    def __bytes__(self) -> bytes: ...

@final
class MemoryHandle(IpcHandle):
    @staticmethod
    def of(base: int, device: int) -> MemoryHandle: ...
    def open(self, device: int) -> MappedMemory: ...

@final
class EventHandle(IpcHandle):
    @staticmethod
    def of(event: Event) -> EventHandle: ...
    def open(self, device: int) -> Event: ...

@final
class MappedMemory:
    @property
    def ptr(self) -> int: ...
