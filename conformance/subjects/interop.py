"""This package's own `View` and `Stream`."""

from __future__ import annotations

from typing import Any

import interop
from conformance.cases import STANDARD, Array, address_of
from conformance.probes.memory import LEGACY_STREAM
from conformance.specimens.storage import require_gpu, span_of
from conformance.subject import Subject
from interop import driver


def make_on_device(values: Array, stream: Any = None, kind: str = "cuda") -> Any:
    require_gpu()
    span, first = span_of(values)
    memory = driver.Memory(max(len(span), 1), kind)
    driver.copy(memory.ptr, address_of(span), len(span), LEGACY_STREAM)
    driver.synchronize(LEGACY_STREAM)
    return interop.View.from_pointer(
        memory.ptr + first,
        values.shape,
        values.dtype,
        owner=memory,
        device=f"cuda:{memory.device}" if kind == "cuda" else kind,
        strides=values.strides,
        readonly=not values.flags.writeable,
        stream=stream,
    )


def make_stream() -> Any:
    require_gpu()
    return interop.as_stream(driver.create_stream())


def view(obj: Any) -> Any:
    return interop.view(obj)


SUBJECT = Subject(
    "interop",
    make=view,
    variants={"cuda": make_on_device},
    consumers={
        "dlpack": view,
        "array-interface": view,
        "cuda-array-interface": view,
        "cuda-stream": lambda obj: interop.as_stream(obj),
        "buffer": view,
    },
    make_stream=make_stream,
    cases={
        "pinned": lambda: make_on_device(STANDARD["float32"].values(), kind="cuda_host"),
        "managed": lambda: make_on_device(STANDARD["float32"].values(), kind="cuda_managed"),
        "legacy-stream": lambda: interop.as_stream(LEGACY_STREAM),
    },
)
