from contextlib import AbstractContextManager
from typing import Any

def making_current(stream: Any) -> AbstractContextManager[None]: ...
