"""Dr.Jit's float32 tensors. Its bindings are made with nanobind."""

# This backend needs neither LLVM nor CUDA on the machine.
from drjit.scalar import TensorXf

import conformance

SUBJECT = conformance.Subject(
    "drjit",
    make=lambda values: TensorXf(values),
    consumers=dict.fromkeys(["dlpack", "buffer"], lambda obj: TensorXf(obj)),
    accepts=lambda values: values.dtype == "float32",
    use=lambda tensor: tensor + 1,
    libraries=("drjit",),
)
