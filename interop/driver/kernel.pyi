from typing import final

@final
class Module:
    def __init__(self, ptx: str) -> None: ...
    def launch(
        self, name: str, blocks: int, threads: int, parameter: bytes, stream: int, device: int
    ) -> None: ...
