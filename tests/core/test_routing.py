"""Which protocol is used, and adapters from a third party."""

import ctypes
import gc
import sys
import weakref

import numpy as np
import pytest

import interop
from interop import UnsupportedError

from support.forgery import OnlyDLPack


def refuse(self, **keywords):
    raise BufferError("not for export")


def test_a_subclass_that_overrides_dlpack_goes_through_it():
    for array in (
        np.zeros(2).view(type("Guarded", (np.ndarray,), {"__dlpack__": refuse})),
        type("Guarded", (bytearray,), {"__dlpack__": refuse})(2),
    ):
        with pytest.raises(BufferError, match="not for export"):
            interop.view(array)


def test_a_class_that_is_patched_later_gets_a_new_route():
    cls = type("Patched", (np.ndarray,), {})
    array = np.zeros(2).view(cls)
    assert interop.view(array).protocol == "buffer"
    cls.__dlpack__ = refuse
    with pytest.raises(BufferError, match="not for export"):
        interop.view(array)


def test_no_fact_about_one_object_is_cached_and_no_class_is_kept():
    class Varied:
        pass

    values, first, second = np.zeros(2), Varied(), Varied()
    first.__array_interface__ = values.__array_interface__
    vars(second).update(vars(OnlyDLPack(values)))
    assert [interop.view(each).protocol for each in (first, second)] == ["array-interface", "dlpack"]
    with pytest.raises(TypeError):
        interop.view(Varied())
    cls = weakref.ref(Varied)
    del Varied, first, second
    gc.collect()
    assert cls() is None


class Wrapper:
    def __init__(self, values):
        self.values, self.__array_interface__ = values, values.__array_interface__

    __dlpack__ = refuse


@pytest.mark.parametrize(
    "values", [np.zeros(2, ">f4"), np.zeros(2, "i1,i4"), np.zeros(2, "M8[s]"), np.zeros(2, "i1,i4")["f1"]]
)
def test_a_dlpack_refusal_gives_way_to_what_dlpack_cannot_express(values):
    assert interop.view(Wrapper(values)).protocol == "array-interface"


def test_any_other_dlpack_refusal_is_final():
    with pytest.raises(BufferError, match="not for export"):
        interop.view(Wrapper(np.zeros(2)))


@pytest.mark.parametrize("name", ["__dlpack__", "__array_interface__", "__cuda_array_interface__"])
def test_a_producers_exception_comes_through_unchanged(name):
    error = KeyError("mine")

    def fail(self, **keywords):
        raise error

    with pytest.raises(KeyError) as caught:
        interop.view(type("Failing", (), {name: fail if name == "__dlpack__" else property(fail)})())
    assert caught.value is error


class Scaled:
    """A library whose arrays have no protocol, and can carry a pending factor."""

    def __init__(self, values, factor=1):
        self.storage, self.factor = (ctypes.c_double * len(values))(*values), factor


class ScaledAdapter(interop.Adapter):
    def describe(self, array):
        shape = (len(array.storage),)
        return interop.View.from_pointer(
            ctypes.addressof(array.storage), shape, "f8", owner=None, device="cpu"
        )

    def check(self, array, dtype):
        if array.factor != 1:
            raise UnsupportedError("a factor is pending")

    def resolve(self, array):
        return Scaled([array.factor * value for value in array.storage])

    def hold(self, array):
        return array.storage

    def is_readonly(self, array):
        return len(array.storage) == 1


def test_a_third_party_adapter():
    with pytest.raises(TypeError):
        interop.view(Scaled([1]))
    interop.register_adapter(Scaled, ScaledAdapter())
    array = Scaled([1, 2])
    view, storage = interop.view(array), weakref.ref(array.storage)
    array.storage = Scaled([3, 4]).storage
    assert (storage() is not None, view.owner, np.asarray(view).tolist()) == (True, array, [1, 2])
    assert (view.readonly, interop.view(Scaled([1])).readonly) == (False, True)
    with pytest.raises(UnsupportedError, match="pending"):
        interop.to_numpy(Scaled([1, 2], 3))
    assert interop.to_numpy(Scaled([1, 2], 3), copy=None).tolist() == [3, 6]
    with pytest.raises(TypeError, match="Adapter instance"):
        interop.register_adapter(Scaled, ScaledAdapter)


def test_an_adapter_module_is_loaded_when_its_type_appears(tmp_path, monkeypatch):
    (tmp_path / "frozenlib.py").write_text("class Array(bytearray): pass")
    (tmp_path / "frozenlib_adapter.py").write_text(
        "import frozenlib, interop\n"
        "class Frozen(interop.Adapter):\n    def is_readonly(self, array): return True\n"
        "interop.register_adapter(frozenlib.Array, Frozen())"
    )
    monkeypatch.syspath_prepend(tmp_path)
    interop.register_adapter("frozenlib", "frozenlib_adapter")
    assert "frozenlib_adapter" not in sys.modules
    assert interop.view(__import__("frozenlib").Array(2)).readonly is True
