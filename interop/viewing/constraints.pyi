from collections.abc import Sequence
from typing import Literal, final

from interop.memory.description import Description

@final
class Constraints:
    def __init__(
        self,
        dtype: object = None,
        ndim: int | None = None,
        shape: Sequence[int | None] | None = None,
        order: Literal["C", "F"] | None = None,
        device: object = None,
        writable: bool | None = None,
        align: int | None = None,
    ) -> None: ...
    @property
    def writable(self) -> bool: ...
    def check(self, memory: Description) -> None: ...
