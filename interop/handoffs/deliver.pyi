from typing import Any, Self, final

from interop.handoffs.destination import Destination

@final
class Receiver:
    def __new__(cls, destination: Destination) -> Self: ...
    def __call__(
        self,
        obj: object,
        *,
        copy: bool | None = False,
        device: object = None,
        stream: object = None,
        ignore_readonly: bool = False,
    ) -> Any: ...
