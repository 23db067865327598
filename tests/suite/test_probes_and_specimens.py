"""The suite's own instruments, with NumPy as the oracle."""

import ctypes
import gc
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from conformance import probes, specimens
from conformance.cases import STANDARD, Case, address_of
from conformance.probes import abi, dlpack, interface


@st.composite
def cases(draw):
    dtype = draw(st.sampled_from(["uint8", "int16", "float32", "complex128"]))
    shape = tuple(draw(st.lists(st.integers(0, 4), max_size=3)))
    itemsize = np.dtype(dtype).itemsize
    strides = tuple(draw(st.integers(-9, 9)) * itemsize for _ in shape)
    return Case(dtype, shape, draw(st.sampled_from([None, strides])), draw(st.integers(0, 7)) * itemsize)


@pytest.mark.parametrize(
    ("struct", "size", "offsets"),
    [
        (abi.DLTensor, 48, {"device_type": 8, "ndim": 16, "code": 20, "shape": 24, "byte_offset": 40}),
        (abi.DLManagedTensor, 64, {"manager_ctx": 48, "deleter": 56}),
        (abi.DLManagedTensorVersioned, 80, {"deleter": 16, "flags": 24, "dl_tensor": 32}),
        (abi.DLPackExchangeAPI, 56, {"prev_api": 8, "current_work_stream": 48}),
        (abi.PyArrayInterface, 56, {"typekind": 8, "itemsize": 12, "shape": 24, "descr": 48}),
    ],
)
def test_struct_layouts(struct, size, offsets):
    assert ctypes.sizeof(struct) == size
    assert {name: getattr(struct, name).offset for name in offsets} == offsets


@given(cases())
def test_a_case_has_its_layout_and_is_rebuilt_from_its_name(case):
    values = case.values()
    assert Case.named(case.name) == case
    assert (values.shape, address_of(values) % 256) == (case.shape, case.offset)
    assert values.strides == (case.strides or values.strides)


@given(cases())
def test_the_probes_read_what_numpy_exports(case):
    values = case.values()
    found = dict(probes.layouts(values))
    assert {"dlpack", "array-interface"} <= found.keys()
    for layout in (*found.values(), interface.struct_layout(values.__array_struct__)):
        np.testing.assert_array_equal(layout.read(), values)


@given(cases(), st.sampled_from([0, 16]), st.sampled_from(["pointer", "buffer"]))
def test_numpy_reads_what_the_specimens_export(case, byte_offset, data):
    values = case.values()
    np.testing.assert_array_equal(
        np.from_dlpack(specimens.DLPackSpecimen(values, byte_offset=byte_offset)), values
    )
    np.testing.assert_array_equal(np.asarray(specimens.ArrayInterfaceSpecimen(values, data=data)), values)


def test_a_specimen_counts_calls_of_its_deleter():
    specimen = specimens.DLPackSpecimen(STANDARD["float32"].values())
    array = np.from_dlpack(specimen)
    specimen.__dlpack__()
    assert [export.deleter_calls for export in specimen.exports] == [0, 1]
    del array
    gc.collect()
    assert [export.deleter_calls for export in specimen.exports] == [1, 1]


@pytest.mark.parametrize("pointer", [0, 8, 1 << 62, (1 << 64) - 8])
def test_a_wild_pointer_is_an_error_and_not_a_crash(pointer):
    capsule = specimens.DLPackSpecimen(np.ones(3), fields={"data": pointer}).__dlpack__()
    with pytest.raises(probes.Unreadable):
        dlpack.decode(capsule).layout().read()


def test_packed_elements_are_read_low_bits_first():
    packed = np.array([0x21, 0x43], np.uint8)
    fields = {"code": abi.FLOAT4, "bits": 4, "shape": (4,), "strides": (1,)}
    layout = dlpack.decode(specimens.DLPackSpecimen(packed, fields=fields).__dlpack__()).layout()
    assert layout.read().view(np.uint8).tolist() == [1, 2, 3, 4]


def test_describe_gives_plain_data_for_each_protocol():
    found = json.loads(json.dumps(probes.describe(np.ones((2, 3), "f4").T)))
    assert found.keys() == {"dlpack", "array-interface", "buffer"}
    assert (found["dlpack"]["strides"], found["array-interface"]["strides"]) == ([1, 3], [4, 12])
    assert "error" in probes.describe(np.array(["text"]))["dlpack"]
    assert probes.describe(specimens.StreamSpecimen(handle=2))["cuda-stream"]["handle"] == 2


@pytest.mark.parametrize("arguments", [{"shape": (-1,)}, {"strides": (4,)}, {"offset": -4}])
def test_an_impossible_case_is_refused(arguments):
    with pytest.raises(ValueError, match=r"negative|do not fit"):
        Case(**arguments)
