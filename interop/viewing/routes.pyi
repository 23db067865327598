from typing import overload

from interop.viewing.adapter import Adapter

@overload
def register_adapter(cls: type, adapter: Adapter) -> None: ...
@overload
def register_adapter(cls: str, adapter: str) -> None: ...
