"""ONNX Runtime's OrtValue."""

import os

import conformance

# The library reads this on import. It would otherwise report each worker to its makers.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

from onnxruntime import OrtValue

SUBJECT = conformance.Subject(
    "onnxruntime",
    make=lambda values: OrtValue.ortvalue_from_numpy(values),
    consumers={"dlpack": OrtValue.from_dlpack},
    read=OrtValue.numpy,
    libraries=("onnxruntime",),
)
