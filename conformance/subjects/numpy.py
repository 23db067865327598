"""NumPy."""

from __future__ import annotations

import numpy as np

from conformance.cases import Array
from conformance.subject import Subject


def grow(array: Array) -> None:
    array.resize(1 << 16)


SUBJECT = Subject(
    "numpy",
    make=lambda values: values,
    consumers={"dlpack": np.from_dlpack, "array-interface": np.asarray, "buffer": np.asarray},
    read=np.asanyarray,
    cases={
        "owner": lambda: np.arange(6.0),
        "scalar": lambda: np.float64(1.5),
        "masked": lambda: np.ma.array([1, -999, 3], mask=[False, True, False]),
    },
    reallocate=grow,
)
