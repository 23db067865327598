"""Hand-offs on the host: the right values, or a refusal that names the cause."""

import warnings
from importlib.metadata import version

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings

import interop
from interop import UnsupportedError

from support import awkward
from support.awkward import assert_same
from support.forgery import Forged

torch = pytest.importorskip("torch")
jax = pytest.importorskip("jax")

TARGETS = ("numpy", "torch", "jax")
targets = pytest.mark.parametrize("target", TARGETS)


def convert(target, obj, **options):
    return getattr(interop, f"to_{target}")(obj, **options)


def read_back(result):
    """The values and the address, by the framework's own means."""
    if isinstance(result, torch.Tensor):
        return result.numpy(), result.data_ptr()
    if isinstance(result, jax.Array):
        return np.asarray(jax.numpy.stack([result, result])[1]), result.unsafe_buffer_pointer()
    assert type(result) is np.ndarray
    return result, result.ctypes.data


def check_every_copy_mode(target, values):
    """Returns whether the memory could be shared."""
    try:
        seen, ptr = read_back(convert(target, interop.view(values)))
    except UnsupportedError as error:
        assert "copy=None" in str(error)
        shared = False
    else:
        assert_same(seen, values)
        assert ptr == values.ctypes.data or values.size == 0
        shared = True
    for copy in (None, True):
        result = convert(target, interop.view(values), copy=copy)
        seen, ptr = read_back(result)
        assert_same(seen, values)
        assert (ptr == values.ctypes.data) == (shared and not copy) or values.size == 0
    return shared


UNSHARED_BY_TORCH = {
    *(
        "reversed",
        "six-axes",
        "read-only",
        "swapped",
        "swapped-complex",
        "swapped-0-d",
        "unaligned",
        "odd-strides",
    ),
    *("complex-half-aligned", "bool", "uint8", "int16", "float16", "complex64"),
}
SHARED_BY_JAX = {"row-major", "reversed-length-1", "empty", "read-only"}
if not version("jax").startswith("0.4."):  # those fail in every operation on a transposed import
    SHARED_BY_JAX |= {"column-major", "permuted"}


@targets
@pytest.mark.parametrize("name", awkward.ARRAYS)
def test_awkward_arrays(target, name):
    expected = {"numpy": True, "torch": name not in UNSHARED_BY_TORCH, "jax": name in SHARED_BY_JAX}[target]
    assert check_every_copy_mode(target, awkward.ARRAYS[name]()) == expected


@targets
@settings(max_examples=60)
@given(values=awkward.strided())
def test_any_layout(target, values):
    assert check_every_copy_mode(target, values) or target != "numpy"


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("reversed", "negative strides"),
        ("swapped", "byte order"),
        ("unaligned", "unaligned"),
        ("odd-strides", "multiple"),
    ],
)
def test_a_refusal_names_the_property(name, cause):
    with pytest.raises(UnsupportedError, match=cause):
        interop.to_torch(awkward.ARRAYS[name]())


@targets
def test_lazy_bits_never_flip_a_sign(target):
    conjugate = torch.tensor([1 + 2j]).conj()
    for tensor, expected in ((conjugate, 1 - 2j), (conjugate.imag, -2.0)):
        with pytest.raises(UnsupportedError, match="bit"):
            convert(target, tensor)
        for copy in (None, True):
            assert read_back(convert(target, tensor, copy=copy))[0].tolist() == [expected]


@pytest.mark.parametrize("name", ["bfloat16", "float8_e4m3fn", "float8_e5m2"])
@pytest.mark.parametrize("source", TARGETS)
@targets
def test_small_floats_arrive_as_such(name, source, target):
    values = np.arange(4).astype(getattr(ml_dtypes, name))
    result = convert(target, convert(source, values, copy=True), copy=None)
    assert (str(result.dtype).removeprefix("torch."), result.tolist()) == (name, [0, 1, 2, 3])


def unshareable():
    with warnings.catch_warnings(action="ignore"):
        return {
            "mask": np.ma.array([1, -999], mask=[0, 1]),
            "nulls": pytest.importorskip("pyarrow").array([1, None]),
            "sparse": torch.ones(2).to_sparse(),
            "meta": torch.ones(2, device="meta"),
            "nested": torch.nested.nested_tensor([torch.ones(2)]),
            "pointers": np.array([None]),
        }


@targets
@pytest.mark.parametrize("copy", [False, None, True])
def test_what_cannot_arrive_whole_is_refused(target, copy):
    for cause, obj in unshareable().items():
        with pytest.raises(UnsupportedError, match=cause):
            convert(target, obj, copy=copy)


def test_jax_never_narrows():
    wide = np.array([2**40 + 1])
    with pytest.raises(UnsupportedError, match="jax_enable_x64"):
        interop.to_jax(wide, copy=None)
    jax.config.update("jax_enable_x64", True)
    try:
        assert interop.to_jax(wide, copy=None).tolist() == [2**40 + 1]
    finally:
        jax.config.update("jax_enable_x64", False)


def test_a_copy_to_jax_is_a_copy():
    tensor = torch.zeros(64)
    array = interop.to_jax(tensor, copy=True)
    tensor += 1
    assert not array.any()


@targets
def test_a_null_deleter_is_accepted(target):
    producer = Forged(None, deleter=False)
    assert convert(target, producer, copy=None).ravel().tolist() == list(range(12))


def test_read_only_memory_reaches_torch_only_by_a_copy_or_on_request(tmp_path):
    np.save(tmp_path / "a.npy", np.arange(3.0, dtype="f4"))
    mapped = np.load(tmp_path / "a.npy", mmap_mode="r")
    on_host = jax.device_put(np.arange(3.0, dtype="f4"), jax.devices("cpu")[0])
    for source in (mapped, on_host, torch.arange(3.0, requires_grad=True) * 1):
        with pytest.raises(UnsupportedError, match=r"read-only.*ignore_readonly"):
            interop.to_torch(interop.view(source))
        assert interop.to_torch(interop.view(source), copy=None).add_(1).tolist() == [1, 2, 3]
        assert interop.to_torch(source, ignore_readonly=True).data_ptr() == interop.view(source).ptr
        assert not interop.to_numpy(source).flags.writeable
        assert interop.to_numpy(source).tolist() == [0, 1, 2]


def test_a_producers_own_copy_is_not_passed_off_as_shared():
    with pytest.raises(UnsupportedError, match="only a copy"):
        interop.to_numpy(Forged(flags=2))
    assert interop.to_numpy(Forged(flags=2), copy=None).shape == (3, 4)


def test_bad_arguments():
    values = np.zeros(2)
    for error, options in (
        (TypeError, {"copy": "yes"}),
        (TypeError, {"stream": "default"}),
        (ValueError, {"device": "gpu"}),
        (UnsupportedError, {"device": "cuda"}),
    ):
        with pytest.raises(error):
            interop.to_numpy(values, **options)
    with pytest.raises(TypeError, match="not an array"):
        interop.to_torch([1])
    with pytest.raises(interop.ProtocolError):
        interop.to_torch(Forged(ndim=-1))
    with pytest.raises(UnsupportedError, match="no dtype datetime64"):
        interop.to_torch(np.zeros(2, "M8[s]"), copy=None)
    with pytest.raises(UnsupportedError, match="only CUDA device memory"):
        interop.share(values)
