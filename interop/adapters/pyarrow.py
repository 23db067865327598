"""Arrow: its arrays are immutable, which a legacy capsule cannot say."""

from typing import Any

import pyarrow

from interop.viewing.adapter import Adapter
from interop.viewing.routes import register_adapter


class ArrayAdapter(Adapter):
    def is_readonly(self, array: Any) -> bool:
        return True


register_adapter(pyarrow.Array, ArrayAdapter())
