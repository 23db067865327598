from interop.memory.description import Description
from interop.protocols.dlpack_export import obstacle as obstacle
from interop.protocols.dlpack_export import write as write

VERSION: tuple[int, int]

def read(obj: object, *, stream: object = None) -> Description: ...
