"""Apache Arrow: arrays, which have one dimension, and tensors."""

from __future__ import annotations

from typing import Any

import numpy as np
import pyarrow

from conformance.cases import Array
from conformance.subject import Subject


def read(array: Any) -> Any:
    if isinstance(array, pyarrow.Tensor):
        return array.to_numpy()
    values = array.to_numpy(zero_copy_only=False)
    return (
        np.ma.array(values, mask=array.is_null().to_numpy(zero_copy_only=False))
        if array.null_count
        else values
    )


def make_tensor(values: Array) -> Any:
    return pyarrow.Tensor.from_numpy(values)


# Importing came to Arrow later than exporting.
_from_dlpack = getattr(pyarrow.Tensor, "from_dlpack", None)

SUBJECT = Subject(
    "pyarrow",
    make=lambda values: pyarrow.array(values),
    variants={"tensor": make_tensor},
    consumers={"dlpack": _from_dlpack} if _from_dlpack else {},
    read=read,
    cases={"sliced": lambda: pyarrow.array(range(9))[3:7], "nulls": lambda: pyarrow.array([1, None, 3])},
    libraries=("pyarrow",),
)
