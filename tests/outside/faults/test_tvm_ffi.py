import contextlib
import ctypes

import numpy as np
import pytest
import tvm_ffi

from by_hand import capsule_of, edited


@pytest.mark.shows("tvm-ffi", "dlpack.dtype.subbyte-bits")
@pytest.mark.parametrize("code", [16, 17], ids=["float6", "float4"])
def test_a_narrow_float_that_claims_eight_bits_is_imported(code):
    dtype = tvm_ffi.from_dlpack(edited(np.ones(3, "u1"), code=code)).dtype
    assert (dtype.type_code, dtype.bits) == (code, 8)


@pytest.mark.shows("tvm-ffi", "dlpack.capi.version", "consumer/foreign-table")
def test_an_exchange_table_of_major_version_two_is_called():
    calls = []

    @ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)
    def slot(*arguments):
        calls.append(arguments)
        return -1

    # The version, no earlier table, and five functions.
    table = (ctypes.c_uint64 * 7)(2, 0, *[ctypes.cast(slot, ctypes.c_void_p).value] * 5)

    class Array(np.ndarray):
        __dlpack_c_exchange_api__ = capsule_of(table, b"dlpack_exchange_api")

    with contextlib.suppress(Exception):
        tvm_ffi.from_dlpack(np.ones(3).view(Array))
    assert calls
