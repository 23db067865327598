"""Memory lives while anything shows it, is released once, and nothing here can kill the interpreter."""

import ctypes
import gc
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec

import numpy as np
import pytest

import interop

from support.forgery import Forged, OnlyDLPack, opened, rename_capsule, with_interface
from support.isolation import isolated, run_python

USED = b"used_dltensor_versioned"


def take(view):
    """Consume a capsule as native code would: the address of its tensor, and of its deleter."""
    managed = opened(view.__dlpack__(max_version=(1, 0)))
    rename_capsule(managed.capsule, USED)
    return ctypes.addressof(managed), ctypes.cast(managed.deleter, ctypes.c_void_p).value


def test_memory_lives_until_the_last_export_dies():
    producer = Forged()
    view = interop.view(producer)
    holders = [
        view.__dlpack__(),
        np.from_dlpack(view),
        np.asarray(view),
        memoryview(view),
        interop.view(view),
    ]
    del view
    while holders:
        assert producer.deleted == 0
        holders.pop()
    assert producer.deleted == 1


def test_a_view_holds_the_storage_that_a_parameter_drops():
    torch = pytest.importorskip("torch")
    module = torch.nn.Linear(256, 256)
    expected, view = module.weight.tolist(), interop.view(module.weight)
    module.half()
    litter = [torch.zeros(256, 256) for _ in range(8)]
    assert view.ptr not in [tensor.data_ptr() for tensor in litter]
    assert np.asarray(view).tolist() == expected


def test_the_deleter_runs_on_another_thread_without_the_gil():
    values = np.zeros(2)
    (managed, deleter), owner = take(interop.view(values)), weakref.ref(values)
    del values
    assert owner() is not None
    thread = threading.Thread(target=ctypes.CFUNCTYPE(None, ctypes.c_void_p)(deleter), args=(managed,))
    thread.start()
    thread.join()
    gc.collect()
    assert owner() is None


def test_a_capsule_dropped_with_an_exception_pending_keeps_it():
    producer = Forged()
    with pytest.raises(ZeroDivisionError):
        print(interop.view(producer).__dlpack__(), 1 / 0)
    assert producer.deleted == 1


class Own(interop.Exporter):
    def __interop_view__(self):
        return interop.View.from_pointer(64, (1,), "u1", owner=self, device="cpu")


def self_viewers():
    yield type("Array", (np.ndarray,), {})(2), None
    yield type("Array", (np.ndarray,), {})(2), "buffer"
    yield type("Bytes", (bytearray,), {})(2), None
    yield type("Holder", (), vars(with_interface()))(), None
    yield OnlyDLPack(np.zeros(2)), None
    yield Own(), None
    yield Own(), "dlpack"


def test_an_object_that_holds_a_view_of_itself_is_collected():
    references = []
    for obj, protocol in self_viewers():
        obj.view = interop.view(obj, protocol=protocol)
        references.append(weakref.ref(obj))
    del obj
    gc.collect()
    assert [reference() for reference in references] == [None] * 7


HOPS = {
    "view": interop.view,
    "capsule": lambda x: interop.view(x.__dlpack__()),
    "numpy": lambda x: interop.to_numpy(interop.view(x)),
    "from_dlpack": lambda x: np.from_dlpack(interop.view(x)),
    "torch": lambda x: interop.to_torch(interop.view(x)),
}


NO_TORCH = pytest.mark.skipif(find_spec("torch") is None, reason="needs PyTorch")


@pytest.mark.parametrize("hop", [pytest.param(hop, marks=[NO_TORCH] * (hop == "torch")) for hop in HOPS])
@isolated
def test_a_long_chain_is_released_without_overflowing_the_stack(hop):
    def work():
        values = chain = np.zeros(2)
        references.append(weakref.ref(values))
        for _ in range(100_000):
            chain = HOPS[hop](chain)

    references = []
    threading.stack_size(1 << 20)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(work).result()
    assert references[0]() is None


def test_a_producer_that_changes_its_dict_or_re_enters_does_no_harm():
    class Meddler:
        def __index__(self):
            shape.clear()
            producer.__array_interface__.clear()
            return interop.view(b"abc").size

    shape = [Meddler(), 4]
    producer = with_interface(shape=shape)
    assert interop.view(producer).shape == (3, 4)

    class Endless:
        @property
        def __array_interface__(self):
            return interop.view(self).__array_interface__

    with pytest.raises(RecursionError):
        interop.view(Endless())


@isolated
def test_a_million_hand_offs_from_four_threads_leave_nothing_behind():
    import resource

    values, broken = np.zeros((2,) * 5), with_interface(strides=(2**62, 4))
    wrapped, backwards, raw = OnlyDLPack(values), values[::-1], bytearray(8)
    watched = (values, broken, broken.__array_interface__, wrapped, backwards, raw, interop.as_dtype("f8"))
    failures = (
        lambda: interop.view(broken),
        lambda: interop.view(wrapped, ndim=1),
        lambda: interop.view(raw).__dlpack__(dl_device=(4, 0)),
    )

    def work(rounds):
        for round in range(rounds):
            interop.to_numpy(wrapped)
            interop.to_numpy(raw)
            np.from_dlpack(interop.view(backwards))
            interop.view(values).__dlpack__()
            try:
                failures[round % 3]()
            except interop.InteropError:
                continue
            raise AssertionError("no error")

    def usage(rounds):
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(work, [rounds] * 4))
        gc.collect()
        peak_kib = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        return [sys.getrefcount(obj) for obj in watched], sys.getallocatedblocks(), peak_kib

    before, after = usage(2000), usage(50_000)
    assert after[0] == before[0]
    assert after[1] - before[1] < 500
    assert after[2] - before[2] < 4096


EXIT_PROGRAM = """
import ctypes, sys, time
import numpy, interop
from core.test_lifetimes import take

view = interop.view(numpy.zeros(4))
alive = [view, view.__dlpack__(), interop.to_numpy(view), numpy.from_dlpack(view)]
tensors = [take(view) for _ in range(20_000)]
addresses = (ctypes.c_void_p * len(tensors))(*[managed for managed, _ in tensors])
ctypes.CDLL(sys.argv[1]).delete_slowly(addresses, len(tensors), ctypes.c_void_p(tensors[0][1]))
time.sleep(0.01)
"""


def test_the_interpreter_exits_while_a_foreign_thread_calls_deleters():
    from support.build import build_library

    library = build_library("support/late_deleter.c")
    for _ in range(3):
        assert run_python("-c", EXIT_PROGRAM, library).stdout == "deleted all 20000\n"
