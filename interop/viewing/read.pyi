from collections.abc import Sequence
from typing import Literal

from interop.protocols.cuda_stream import Stream
from interop.viewing.views import View

def view(
    obj: object,
    *,
    stream: object = None,
    sync: bool = True,
    protocol: str | None = None,
    dtype: object = None,
    ndim: int | None = None,
    shape: Sequence[int | None] | None = None,
    order: Literal["C", "F"] | None = None,
    device: object = None,
    writable: bool | None = None,
    align: int | None = None,
) -> View: ...
def view_on(obj: object, stream: object) -> View: ...
def ready_on(source: View, stream: Stream) -> View: ...
