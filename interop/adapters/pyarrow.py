"""Arrow: its arrays are immutable, which a legacy capsule cannot say, and can have nulls at any depth."""

from typing import Any

import pyarrow

from interop.errors import UnsupportedError
from interop.memory.dtype import DType
from interop.viewing.adapter import Adapter
from interop.viewing.routes import register_adapter


def _has_nulls(array: Any) -> bool:
    if isinstance(array, pyarrow.ExtensionArray):
        return _has_nulls(array.storage)
    is_nested = isinstance(array, pyarrow.FixedSizeListArray)
    return array.null_count > 0 or (is_nested and _has_nulls(array.flatten()))


class ArrayAdapter(Adapter):
    def check(self, array: Any, dtype: DType | None) -> None:
        if getattr(array, "is_cpu", True) and _has_nulls(array):
            raise UnsupportedError(
                "the Arrow array has nulls, which would arrive as numbers; fill them first"
            )

    def is_readonly(self, array: Any) -> bool:
        return True


register_adapter(pyarrow.Array, ArrayAdapter())
