"""nanoarrow: the data buffer of an Arrow array, which has one axis."""

import nanoarrow as na
import numpy as np

import conformance

SUBJECT = conformance.Subject(
    "nanoarrow",
    make=lambda values: na.c_array(values).view().buffer(1),
    consumers={"dlpack": na.c_buffer, "buffer": na.c_buffer},
    read=lambda buffer: np.array(memoryview(buffer)),
    accepts=lambda values: values.ndim == 1,
    libraries=("nanoarrow",),
)
