"""MLX, whose bindings are made with nanobind."""

import mlx.core as mx

import conformance

SUBJECT = conformance.Subject(
    "mlx",
    make=lambda values: mx.array(values),
    consumers={"dlpack": mx.from_dlpack, "buffer": lambda obj: mx.array(obj)},
    use=lambda array: mx.eval(array + 1),
    libraries=("mlx",),
)
