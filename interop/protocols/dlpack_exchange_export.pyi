from threading import local

from interop.memory.description import Description

CAPSULE: object
thread_state: local

def build_as(cls: type[Description]) -> None: ...
