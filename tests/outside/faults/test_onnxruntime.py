import weakref

import numpy as np
import pytest
from onnxruntime import OrtValue


@pytest.mark.shows("onnxruntime", "dlpack.lifetime.data")
def test_an_export_does_not_hold_the_array_that_the_value_wraps():
    array = np.ones(3, "f4")
    exported = np.from_dlpack(OrtValue.ortvalue_from_numpy(array))
    assert exported.ctypes.data == array.ctypes.data
    owner = weakref.ref(array)
    del array
    assert owner() is None
