"""The two array interfaces, the buffer that a View exports, and `__cuda_stream__`."""

import ctypes
import enum
import io
import weakref
from types import SimpleNamespace

import numpy as np
import pytest

import interop
from interop import ProtocolError, UnsupportedError
from interop.protocols import array_interface, buffer, cuda_array_interface, dlpack

from support.forgery import MISSING, with_interface

GRID = np.arange(12, dtype="f4").reshape(3, 4).tolist()
ATTRIBUTES = {"array-interface": "__array_interface__", "cuda-array-interface": "__cuda_array_interface__"}


def nested(depth, width=1):
    descr = [("leaf", "|u1")]
    for _ in range(depth):
        descr = [(f"f{index}", descr) for index in range(width)]
    return descr


def recursive():
    descr = []
    descr.append(("self", descr))
    return descr


@pytest.mark.parametrize("protocol", ATTRIBUTES)
@pytest.mark.parametrize(
    ("changes", "message"),
    [
        *(({key: MISSING}, f"{key} is missing") for key in ("shape", "typestr", "version")),
        ({"version": "3"}, "version is '3'"),
        ({"version": -1}, "version is -1"),
        ({"shape": None}, "shape is None"),
        ({"shape": 12}, "shape is 12"),
        ({"shape": (3.0, 4)}, r"shape is \(3.0, 4\)"),
        ({"shape": (True, 4)}, "shape is"),
        ({"shape": (np.zeros(2), 4)}, "shape is"),
        ({"shape": (-3, 4)}, r"shape is \(-3, 4\)"),
        ({"shape": (2**64, 1)}, "shape is"),
        ({"shape": (10**5000,)}, "shape is"),
        ({"shape": (2**40, 2**40)}, "overflows"),
        ({"shape": (1,) * 65}, "is 65"),
        ({"strides": (4,)}, r"strides is \(4,\)"),
        ({"strides": (16, None)}, "strides is"),
        ({"strides": (2**63, 4)}, "strides is"),
        ({"strides": (2**62, 4)}, "strides is .*overflow"),
        ({"strides": (-(2**63), 4), "shape": (2, 1)}, "strides is .*overflow"),
        *(
            ({"typestr": typestr}, "typestr is")
            for typestr in (
                None,
                4,
                "",
                "<",
                "<f",
                "<f3",
                "<x4",
                "<i-4",
                "float32",
                "<f4 ",
                "<f٤",
                "<f4[s]",
                "<M8[x]",
            )
        ),
        ({"typestr": "|V" + "9" * 30}, "typestr is"),
        ({"descr": [("a", "<f8")]}, "descr is .*8 bytes"),
        ({"descr": "<f4"}, "descr is '<f4'"),
        ({"descr": [("a",)]}, "descr field"),
        ({"descr": [(1, "<f4")]}, "descr name"),
        ({"descr": [("a", "<f2"), ("a", "<f2")]}, "descr name"),
        ({"descr": [("a", "<f4", (-1,))]}, "descr shape"),
        ({"descr": nested(40)}, "limits are 32 levels"),
        ({"descr": nested(30, 30)}, "10000 fields"),
        ({"descr": recursive()}, "limits"),
        ({"data": (0, False)}, "data pointer is 0"),
        ({"data": (-8, False)}, "data pointer is -8"),
        ({"data": (2**64, False)}, "data pointer is"),
        ({"data": (2**64 - 4, False)}, "address space"),
        ({"data": (1.5, False)}, "data pointer is 1.5"),
        ({"data": (4096,)}, "data is"),
        ({"data": (4096, "no")}, "read-only flag"),
        ({"data": 4096}, "data is 4096"),
        ({"data": MISSING}, "data is"),
    ],
)
def test_malformed_dicts_are_refused(protocol, changes, message):
    producer = with_interface(ATTRIBUTES[protocol], **changes)
    with pytest.raises(ProtocolError, match=f"^{protocol}: .*{message}"):
        interop.view(producer)


@pytest.mark.parametrize("attribute", ATTRIBUTES.values())
def test_what_is_sound_but_cannot_be_held(attribute):
    for changes, message in (
        ({"mask": np.ones((3, 4), bool)}, "mask"),
        ({"typestr": "|O"}, "objects"),
        ({"typestr": "|V8", "descr": [("a", "|O")]}, "objects"),
    ):
        with pytest.raises(UnsupportedError, match=message):
            interop.view(with_interface(attribute, **changes))
    with pytest.raises(ProtocolError, match="must be a dict"):
        interop.view(SimpleNamespace(**{attribute: [1]}))


@pytest.mark.parametrize("stream", [-1, "1", 1.0, True, 2**64])
def test_a_malformed_stream_entry(stream):
    with pytest.raises(ProtocolError, match="stream is"):
        interop.view(with_interface("__cuda_array_interface__", stream=stream))


@pytest.mark.parametrize(
    "changes",
    [
        {"shape": [3, 4], "strides": [16, 4]},
        {"shape": (np.int64(3), np.uint8(4))},
        {"version": 4, "extra": object(), "mask": None, "strides": None},
        {"typestr": "=f4", "descr": [("", "<f4")]},
        {"offset": 8},
    ],
)
def test_harmless_slips_are_read(changes):
    assert np.asarray(interop.view(with_interface(**changes))).tolist() == GRID


def test_sixty_four_axes():
    assert interop.view(with_interface(shape=(1,) * 63 + (12,))).ndim == 64


def test_data_as_a_buffer_with_an_offset():
    raw = bytearray(8) + np.arange(12, dtype="f4").tobytes()
    view = interop.view(with_interface(data=raw, offset=8))
    assert (np.asarray(view).tolist(), view.readonly) == (GRID, False)
    with pytest.raises(BufferError):
        raw.clear()
    backwards = interop.view(with_interface(data=bytes(raw), offset=40, strides=(-16, 4)))
    assert (np.asarray(backwards).tolist(), backwards.readonly) == (GRID[::-1], True)
    del view
    raw.clear()


@pytest.mark.parametrize("data", [None, MISSING])
def test_data_as_the_objects_own_buffer(data):
    class Image(bytearray):
        pass

    image = Image(np.arange(12, dtype="f4").tobytes())
    image.__array_interface__ = with_interface(data=data).__array_interface__
    assert np.asarray(interop.view(image)).tolist() == GRID


@pytest.mark.parametrize(
    "changes",
    [
        {"data": bytes(47)},
        {"offset": 1},
        {"offset": -1},
        {"offset": 2**63},
        {"strides": (20, 4)},
        {"strides": (-16, 4)},
    ],
)
def test_a_buffer_that_is_too_short(changes):
    with pytest.raises(ProtocolError, match=r"buffer|offset"):
        interop.view(with_interface(**{"data": bytes(48), **changes}))


@pytest.mark.parametrize("version", range(4))
def test_an_empty_cuda_array_has_no_device_and_needs_no_driver(version):
    view = interop.view(
        with_interface("__cuda_array_interface__", shape=(0, 3), data=(0, False), version=version)
    )
    assert (view.device.kind, view.device.index, view.stream) == ("cuda", None, None)
    assert view.__cuda_array_interface__["data"] == (0, False)
    assert not hasattr(view, "__array_interface__")


def test_a_view_exports_a_buffer_on_its_own_terms():
    values = np.arange(6, dtype="i2").reshape(2, 3)
    assert memoryview(interop.view(values.T)).tolist() == values.T.tolist()
    assert io.BytesIO(b"\7\0").readinto(interop.view(values)) == 2
    assert values[0, 0] == 7
    with pytest.raises(BufferError, match="contiguous"):
        io.BytesIO().write(interop.view(values.T))
    with pytest.raises(TypeError):
        io.BytesIO(b"a").readinto(interop.view(b"b"))
    assert not hasattr(interop.view(values), "__cuda_array_interface__")


def test_the_protocol_modules_work_alone():
    values = np.arange(3.0)
    for module in (array_interface, buffer, dlpack):
        assert module.read(values).ptr == values.ctypes.data
        with pytest.raises(TypeError):
            module.read(object())
    memory = buffer.read(values)
    assert array_interface.write(memory) == values.__array_interface__
    assert dlpack.read(dlpack.write(memory)).shape == (3,)
    with pytest.raises(UnsupportedError, match="CUDA memory"):
        cuda_array_interface.write(memory)


def speaking(answer):
    return type("Speaker", (), {"__cuda_stream__": lambda self: answer})()


def test_a_stream_keeps_its_owner():
    speaker = speaking((0, 0x1234))
    stream, owner = interop.as_stream(speaker), weakref.ref(speaker)
    del speaker
    assert (stream.handle, stream.__cuda_stream__(), stream.owner) == (0x1234, (0, 0x1234), owner())
    assert interop.as_stream(stream) is stream
    del stream
    assert owner() is None


def test_an_error_inside_the_stream_method_comes_through():
    with pytest.raises(AttributeError, match="closed_handle"):
        interop.as_stream(type("Closed", (), {"__cuda_stream__": lambda self: self.closed_handle})())


def test_every_form_of_stream():
    class OldStream(SimpleNamespace):
        pass

    forms = [
        64,
        np.int64(64),
        speaking([0, enum.IntEnum("Handle", {"A": 64}).A]),
        SimpleNamespace(cuda_stream=64),
        OldStream(ptr=64),
        OldStream(handle=ctypes.c_void_p(64)),
    ]
    assert {interop.as_stream(form).handle for form in forms} == {64}
    assert interop.as_stream(0) == interop.as_stream(1) != interop.as_stream(2)
    with pytest.warns(DeprecationWarning, match="attribute") as caught:
        assert interop.as_stream(SimpleNamespace(__cuda_stream__=(0, 64))).handle == 64
    assert caught[0].filename == __file__


@pytest.mark.parametrize(
    "obj",
    [
        *(None, "1", 1.0, True, -1, 2**64, object(), SimpleNamespace(ptr=64), interop.view(b"ab")),
        *map(
            speaking,
            [None, 64, (0,), (0, 1, 2), (1, 64), (False, 64), (0, -1), (0, 1.0), (0, None), (0, 2**64)],
        ),
        SimpleNamespace(__cuda_stream__=64),
    ],
)
def test_a_malformed_stream_is_a_type_error(obj):
    with pytest.raises(TypeError, match="stream"):
        interop.as_stream(obj)
