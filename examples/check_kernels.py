"""The kernels of native_kernels.c as consumers: `interop check --consumer check_kernels.py:FILL`."""

import native_kernels  # type: ignore[import-not-found]

import conformance

SUM = conformance.sums(native_kernels.sum)
FILL = conformance.fills(native_kernels.fill)
COPY = conformance.copies(native_kernels.copy)
