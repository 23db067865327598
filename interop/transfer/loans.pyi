from typing import final

from interop.memory.description import Description
from interop.protocols.cuda_stream import Stream

@final
class Loan:
    def give_back(self, must_order: bool = False) -> None: ...

def lend(memory: Description, stream: Stream) -> Loan: ...
def release_parked(thorough: bool = True) -> int: ...
