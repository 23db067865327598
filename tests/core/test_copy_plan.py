"""The arithmetic behind the copy kernel, which needs no GPU."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

import interop
from interop.transfer.gather_kernel import divider
from interop.transfer.gather_plan import device_plan

from support import awkward


@given(st.integers(2, 2**31 - 1), st.integers(0, 2**31 - 1))
def test_the_kernels_division_is_exact(extent, index):
    multiplier, shift = divider(extent)
    assert multiplier < 2**32
    assert (((index * multiplier >> 32) + index) % 2**32) >> shift == index // extent


@given(awkward.strided())
def test_the_kernels_plan_walks_the_array_in_aligned_words(values):
    if values.size:
        view, swap = interop.view(values), not values.dtype.isnative
        word, axes = device_plan(view, 256, swap)
        start = view.ptr + (view.dtype.swap_unit - 1 if swap else 0)
        shape, strides = ([axis[part] for axis in axes] for part in (0, 1))
        walk = interop.View.from_pointer(
            start, shape, f"V{word}", owner=values, device="cpu", strides=strides
        )
        assert np.asarray(walk).tobytes() == values.astype(values.dtype.newbyteorder("=")).tobytes()
        assert not any(step % word for step in (start, *strides))
