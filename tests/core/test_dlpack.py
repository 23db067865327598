"""DLPack, read from forged producers and written for real consumers."""

import numpy as np
import pytest
from hypothesis import given

import interop
from interop import ProtocolError, UnsupportedError

from support import awkward
from support.awkward import assert_same
from support.forgery import Forged, capsule_name, opened

GRID = np.arange(12, dtype="f4").reshape(3, 4)
versions = pytest.mark.parametrize("version", [None, (1, 0)], ids=["legacy", "versioned"])


@versions
@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({}, GRID),
        ({"strides": None}, GRID),
        ({"shape": (2, 4), "byte_offset": 16}, GRID[1:]),
        ({"shape": (2, 4), "byte_offset": 16, "strides": None}, GRID[1:]),
        ({"strides": (-4, 1), "byte_offset": 32}, GRID[::-1]),
        ({"strides": (0, 1)}, GRID[[0, 0, 0]]),
        ({"shape": (1, 4), "strides": (2**63 - 1, 1)}, GRID[:1]),
        ({"shape": None, "strides": None}, GRID[0, 0, ...]),
        ({"shape": (0, 4), "data": None}, GRID[:0]),
        ({"deleter": False}, GRID),
    ],
)
def test_legal_tensors_are_read_and_released_once(version, fields, expected):
    producer = Forged(version, **fields)
    view = interop.view(producer)
    assert_same(np.asarray(view), expected)
    assert (view.readonly, view.protocol) == (False if version else None, "dlpack")
    assert capsule_name(producer.capsule) == b"used_" + producer.name
    assert producer.deleted == 0
    del view
    assert producer.deleted == fields.get("deleter", 1)


@versions
@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"shape": None, "ndim": 2}, "shape is None"),
        ({"ndim": -1}, "ndim.* is -1"),
        ({"ndim": 65}, "ndim.* is 65"),
        ({"ndim": 1000}, "ndim.* is 1000"),
        ({"shape": (3, -4)}, r"shape is \(3, -4\)"),
        ({"shape": (2**40, 2**40)}, "shape is .*overflows"),
        ({"shape": (2**31, 2**31), "strides": None}, "shape is .*overflows"),
        ({"shape": (0, 2**62, 4), "strides": (1, 1, 1)}, "shape is .*overflows"),
        ({"strides": (2**62, 1)}, "strides is .*overflow"),
        ({"strides": (2**60, 1)}, "strides is .*overflow"),
        ({"shape": (2, 2), "strides": (2**60, -(2**60))}, "strides is .*overflow"),
        ({"strides": (-(2**58), 1)}, "address space"),
        ({"byte_offset": 2**64 - 8}, "byte_offset is 18446744073709551608"),
        ({"data": 2**64 - 8}, "address space"),
        ({"data": None}, "data pointer is 0"),
        ({"data": None, "byte_offset": 64}, "data pointer is 0"),
        ({"dtype": (2, 0, 1)}, "bits is 0"),
        ({"dtype": (2, 32, 0)}, "lanes is 0"),
        ({"dtype": (2, 24, 1)}, "bits is 24"),
        ({"dtype": (17, 8, 1)}, "bits is 8"),
        ({"dtype": (200, 32, 1)}, "code is 200"),
        ({"device": (99, 0), "announced": (1, 0)}, r"device is \(99, 0\)"),
        ({"device": (2, 0), "announced": (1, 0)}, "device is 'cuda:0'.* says cpu"),
        ({"device": (1, 0), "announced": (2, 0)}, "device is 'cpu'.* says cuda:0"),
        ({"device": (2, 1), "announced": (2, 0)}, "device is 'cuda:1'.* says cuda:0"),
    ],
)
def test_malformed_tensors_are_refused_and_released_once(version, fields, message):
    producer = Forged(version, **fields)
    with pytest.raises(ProtocolError, match=f"^dlpack: .*{message}"):
        interop.view(producer)
    assert producer.deleted == 1


def test_versions():
    assert interop.view(Forged((1, 99))).shape == (3, 4)
    foreign = Forged((2, 0), ndim=-1)
    with pytest.raises(ProtocolError, match=r"version is \(2, 0\)"):
        interop.view(foreign)
    assert foreign.deleted == 1


@pytest.mark.parametrize("name", [b"used_dltensor", b"used_dltensor_versioned", b"other", None])
def test_a_consumed_or_misnamed_capsule_is_left_alone(name):
    producer = Forged(name=name)
    with pytest.raises(ProtocolError, match="name is"):
        interop.view(producer)
    assert producer.deleted == 0


@pytest.mark.parametrize("answer", [None, "cpu", (1,), (1.0, 0), (2, -1), (2**40, 0)])
def test_a_malformed_device_answer(answer):
    with pytest.raises(ProtocolError, match="__dlpack_device__"):
        interop.view(Forged(announced=answer))


def test_a_bare_capsule_is_consumed_once():
    capsule = GRID.__dlpack__()
    assert interop.view(capsule).ptr == GRID.ctypes.data
    with pytest.raises(ProtocolError, match="only once"):
        interop.view(capsule)


def test_an_old_producer_is_asked_again_without_max_version():
    class Old(Forged):
        def __dlpack__(self, stream=None):
            return super().__dlpack__(stream=stream)

    on_gpu = Old(None, device=(2, 0))
    assert (interop.view(Old(None)).shape, interop.view(on_gpu).stream.handle) == ((3, 4), 1)
    assert on_gpu.calls == [{"stream": 1}]


@pytest.mark.parametrize(
    ("options", "sent", "ready"),
    [
        ({}, 1, 1),
        ({"stream": 0}, 1, 0),
        ({"stream": 2}, 2, 2),
        ({"stream": 64}, 64, 64),
        ({"sync": False}, -1, None),
    ],
)
def test_the_stream_that_a_cuda_producer_is_sent(options, sent, ready):
    on_gpu, on_host = Forged(device=(2, 0)), Forged()
    assert (interop.view(on_gpu, **options).stream_handle, on_gpu.calls[0]["stream"]) == (ready, sent)
    interop.view(on_host, **options)
    assert on_host.calls[0].get("stream") is None


def test_the_stream_of_a_view_is_the_one_that_was_given():
    stream = interop.as_stream(64)
    assert interop.view(Forged(device=(2, 0)), stream=stream).stream is stream


def test_a_producer_may_refuse_every_stream_but_none():
    class Picky(Forged):
        def __dlpack__(self, *, stream=None, **keywords):
            if stream is not None:
                raise NotImplementedError
            return super().__dlpack__()

    assert interop.view(Picky(device=(2, 0))).stream.handle == 1


def test_other_devices_pass_through():
    view = interop.view(Forged(device=(10, 3)))
    assert (str(view.device), view.__dlpack_device__()) == ("rocm:3", (10, 3))
    assert tuple(opened(view.__dlpack__()).tensor.device) == (10, 3)
    assert not hasattr(view, "__array_interface__") and not hasattr(view, "__cuda_array_interface__")
    with pytest.raises(UnsupportedError, match="rocm"):
        interop.to_numpy(view, copy=None)
    assert interop.view(Forged(announced=(3, 0))).device.kind == "cuda_host"


@pytest.mark.parametrize(
    ("dtype", "flags", "name", "itemsize", "nbytes"),
    [
        ((6, 8, 1), 0, "bool", 1, 3),
        ((5, 32, 1), 0, "complex32", 4, 12),
        ((5, 128, 1), 0, "complex128", 16, 48),
        ((4, 16, 1), 0, "bfloat16", 2, 6),
        ((3, 64, 1), 0, "opaque64", 8, 24),
        ((7, 8, 1), 0, "float8_e3m4", 1, 3),
        ((10, 8, 1), 0, "float8_e4m3fn", 1, 3),
        ((14, 8, 1), 0, "float8_e8m0fnu", 1, 3),
        ((15, 6, 1), 0, "float6_e2m3fn", 1, 3),
        ((17, 4, 1), 0, "float4_e2m1fn", 1, 2),
        ((17, 4, 1), 4, "float4_e2m1fn", 1, 3),
        ((17, 4, 2), 0, "float4_e2m1fn_x2", 1, 3),
        ((0, 4, 1), 0, "int4", 1, 2),
        ((2, 32, 4), 0, "float32_x4", 16, 48),
        ((18, 32, 1), 0, "bcomplex32", 4, 12),
    ],
)
def test_every_dtype_is_read_and_written_back(dtype, flags, name, itemsize, nbytes):
    view = interop.view(Forged(shape=(3,), strides=(1,), dtype=dtype, flags=flags))
    assert (view.dtype.name, view.dtype.itemsize, view.nbytes) == (name, itemsize, nbytes)
    for copy in (False, True):
        managed = opened(view.__dlpack__(max_version=(1, 1), copy=copy))
        assert (managed.tensor.code, managed.tensor.bits, managed.tensor.lanes) == dtype
        assert managed.flags == flags | 2 * copy


@pytest.mark.parametrize(
    ("fields", "minor"), [({}, 3), ({"dtype": (18, 32, 1)}, 4), ({"device": (19, 0)}, 4)], ids=str
)
def test_an_export_has_a_version_that_defines_its_codes(fields, minor):
    managed = opened(interop.view(Forged(**fields)).__dlpack__(max_version=(1, 4)))
    assert tuple(managed.version) == (1, minor)


def test_packed_elements_cannot_be_strided_or_shown_to_numpy():
    with pytest.raises(UnsupportedError, match="row-major"):
        interop.view(Forged(shape=(3,), strides=(2,), dtype=(17, 4, 1)))
    with pytest.raises(UnsupportedError, match="packed"):
        interop.to_numpy(Forged(shape=(3,), strides=(1,), dtype=(17, 4, 1)))


@given(awkward.strided())
def test_an_export_is_right_or_refused_and_a_copy_is_always_right(values):
    view = interop.view(values)
    try:
        shared = np.from_dlpack(view)
    except UnsupportedError:
        assert not values.dtype.isnative or any(stride % values.itemsize for stride in values.strides)
    else:
        assert_same(shared, values)
        assert shared.ctypes.data == values.ctypes.data or values.size == 0
    copy = np.asarray(interop.view(view.__dlpack__(max_version=(1, 0), copy=True)))
    assert_same(copy, values)
    assert not np.shares_memory(copy, values)


@pytest.mark.parametrize(
    ("asked", "name"),
    [
        (None, b"dltensor"),
        ((0, 8), b"dltensor"),
        ((1, 0), b"dltensor_versioned"),
        ((2, 0), b"dltensor_versioned"),
    ],
)
def test_the_capsule_follows_max_version(asked, name):
    assert capsule_name(interop.view(GRID).__dlpack__(max_version=asked)) == name


def test_read_only_memory_is_flagged_or_refused():
    view = interop.view(b"ab")
    assert interop.view(Forged(flags=1)).readonly is True
    assert opened(view.__dlpack__(max_version=(1, 0))).flags == 1
    with pytest.raises(BufferError, match="read-only"):
        view.__dlpack__()
    assert capsule_name(view.__dlpack__(copy=True)) == b"dltensor"


def test_bad_export_arguments():
    view = interop.view(GRID)
    with pytest.raises(BufferError, match=r"\(4, 0\)"):
        view.__dlpack__(dl_device=(4, 0))
    with pytest.raises(ValueError, match="must be None"):
        view.__dlpack__(stream=1)
    with pytest.raises(TypeError, match="dl_device"):
        view.__dlpack__(dl_device="cpu")
    with pytest.raises(ValueError, match="-2"):
        interop.view(Forged(device=(2, 0))).__dlpack__(stream=-2)


def test_an_empty_export_has_a_null_pointer_and_strides():
    managed = opened(interop.view(np.zeros((0, 3))).__dlpack__())
    assert (managed.tensor.data, managed.tensor.strides[:2]) == (None, [3, 1])
