"""tvm-ffi, whose tensors have the C exchange table of DLPack."""

import tvm_ffi

import conformance

SUBJECT = conformance.Subject(
    "tvm-ffi",
    make=lambda values: tvm_ffi.from_dlpack(values),
    consumers={"dlpack": tvm_ffi.from_dlpack},
    libraries=("apache-tvm-ffi",),
)
