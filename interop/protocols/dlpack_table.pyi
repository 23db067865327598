from threading import local

from interop.layout import Description

CAPSULE: object
thread_state: local

def build_as(cls: type[Description]) -> None: ...
