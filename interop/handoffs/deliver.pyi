from typing import Any, final

from interop.handoffs.destination import Destination

@final
class Receiver:
    def __init__(self, destination: Destination) -> None: ...
    def __call__(
        self,
        obj: object,
        *,
        copy: bool | None = False,
        device: object = None,
        stream: object = None,
        ignore_readonly: bool = False,
    ) -> Any: ...
