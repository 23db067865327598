"""Recipes for the buffer protocol."""

import ctypes
import gc
import math
import pickle
import sys
from typing import Any

import numpy as np

from conformance.reports.snippets.recipes import for_consumers, for_producers
from conformance.reports.snippets.recipes.arrays import assert_exported, assert_no_leak, assert_same, error_of
from conformance.reports.snippets.recipes.capsules import elements_of, export, python_api
from conformance.reports.snippets.recipes.given import (
    check_import,
    new_array,
    read,
    reallocate,
    sample,
    take,
    true_values,
)
from conformance.reports.snippets.recipes.imports import shares
from conformance.reports.snippets.recipes.stand_ins import EXPORTED


class PyBuffer(ctypes.Structure):
    _fields_ = (
        ("buf", ctypes.c_size_t),
        ("obj", ctypes.c_void_p),
        ("len", ctypes.c_ssize_t),
        ("itemsize", ctypes.c_ssize_t),
        ("readonly", ctypes.c_int),
        ("ndim", ctypes.c_int),
        ("format", ctypes.c_char_p),
        ("shape", ctypes.POINTER(ctypes.c_ssize_t)),
        ("strides", ctypes.POINTER(ctypes.c_ssize_t)),
        ("suboffsets", ctypes.POINTER(ctypes.c_ssize_t)),
        ("internal", ctypes.c_void_p),
    )


WRITABLE, FORMAT, ND, STRIDES, C_ORDER, F_ORDER, ANY_ORDER, FULL_RO = 1, 4, 8, 24, 56, 88, 152, 284
get_buffer = python_api("PyObject_GetBuffer", ctypes.c_int, ctypes.py_object, ctypes.c_void_p, ctypes.c_int)
release_buffer = python_api("PyBuffer_Release", None, ctypes.c_void_p)
is_contiguous = python_api("PyBuffer_IsContiguous", ctypes.c_int, ctypes.c_void_p, ctypes.c_char)
memoryview_of = python_api("PyMemoryView_FromBuffer", ctypes.py_object, ctypes.c_void_p)


def request(obj: Any, flags: int = FULL_RO) -> Any:
    view = PyBuffer.from_buffer_copy(b"\xa5" * ctypes.sizeof(PyBuffer))  # so that an unset member shows
    get_buffer(obj, ctypes.byref(view), flags)
    return view


def granted(obj: Any, *requests: int) -> Any:
    return [(flags, request(obj, flags)) for flags in requests if not error_of(request, obj, flags)]


def watch_buffer(array: Any) -> Any:
    view, typestr = request(array), np.asarray(memoryview(array)).dtype.str
    return lambda: {
        "version": 3,
        "shape": tuple(view.shape[: view.ndim]),
        "strides": tuple(view.strides[: view.ndim]) if view.strides else None,
        "typestr": typestr,
        "data": (view.buf, True),
    }


def values_in_buffer(view: Any) -> Any:
    try:
        return np.array(memoryview_of(ctypes.byref(view)))
    except (TypeError, ValueError, RuntimeError) as error:
        raise AssertionError(f"NumPy cannot read the buffer: {error}") from None


def lend(values: Any, **members: Any) -> Any:
    """Offers a NumPy array through the buffer protocol alone. `members` replace those of its Py_buffer."""
    view = request(values)
    for name, value in members.items():
        setattr(view, name, (ctypes.c_ssize_t * len(value))(*value) if isinstance(value, tuple) else value)
    EXPORTED.append(view)
    return memoryview_of(ctypes.byref(view))


def check_result_or_bytes(producer: Any, values: Any) -> None:
    observed = np.asarray(read(take(producer)))
    if observed.ndim != 1 or observed.tobytes() != values.tobytes():  # many consumers want only the bytes
        assert_same(values, observed)


@for_producers("buffer.export.outcome", "buffer.format.matches", "buffer.shape.matches")
@for_producers("buffer.strides.bytes", "buffer.data.pointer", "buffer.values.match")
def values_of_the_buffer() -> None:
    array = new_array()
    assert_exported(true_values(array), values_in_buffer(request(array)))


@for_producers("buffer.view.members")
def members_of_the_buffer() -> None:
    view = request(new_array())
    unset = [
        name
        for name, *_ in view._fields_[:-1]
        if bytes(view)[getattr(PyBuffer, name).offset :][:4] == b"\xa5" * 4
    ]
    assert not unset, f"{unset} are not set"
    assert bool(view.shape) == bool(view.strides) == bool(view.ndim), "shape or strides does not fit ndim"
    assert view.len == math.prod(view.shape[: view.ndim]) * view.itemsize, f"len is {view.len}"


@for_producers("buffer.agrees")
def buffer_agrees() -> None:
    array = new_array()
    keys = getattr(array, "__array_interface__", None)
    other = (
        np.asarray(type("Dict", (), {"__array_interface__": keys})()) if keys else elements_of(export(array))
    )
    assert_same(other, values_in_buffer(request(array)))


@for_producers("buffer.data.read-only", saying="marked read-only")
def writable_buffer() -> None:
    assert not request(new_array()).readonly, "writable memory is marked read-only"


@for_producers("buffer.data.read-only")
def read_only_buffer() -> None:
    assert request(new_array()).readonly, "read-only memory is marked writable"


@for_producers("buffer.request.writable", saying="now lacks")
def writable_requests_are_met() -> None:
    array = new_array()
    request(array, FULL_RO | WRITABLE)
    if memoryview(array).c_contiguous:
        request(array, WRITABLE)


@for_producers("buffer.request.contiguous", saying="now lacks")
def contiguous_requests_are_met() -> None:
    array = new_array()
    full = request(array)
    request(array, STRIDES)
    for flags, order in ((0, b"C"), (ND, b"C"), (C_ORDER, b"C"), (F_ORDER, b"F"), (ANY_ORDER, b"A")):
        if is_contiguous(ctypes.byref(full), order):
            request(array, flags)


@for_producers("buffer.request.contiguous")
def contiguous_requests() -> None:
    array = new_array()
    for flags, view in granted(array, 0, ND, C_ORDER, F_ORDER, ANY_ORDER):
        order = {F_ORDER: "F", ANY_ORDER: "A"}.get(flags, "C")
        assert is_contiguous(ctypes.byref(view), order.encode()), f"{flags=} gets no contiguous buffer"
        expected = values_in_buffer(request(array)).tobytes(order)
        assert ctypes.string_at(view.buf, view.len) == expected, f"{flags=} gets other bytes than the array's"


@for_producers("buffer.request.writable")
def writable_requests() -> None:
    array = new_array()
    plain = request(array)
    for flags, view in granted(array, WRITABLE, FULL_RO | WRITABLE):
        assert not view.readonly, f"{flags=} gets a read-only buffer"
        assert not plain.readonly or view.buf != plain.buf, f"{flags=} gets read-only memory as writable"


@for_producers("buffer.request.members")
def members_follow_the_request() -> None:
    for flags, view in granted(new_array(), 0, ND, STRIDES, FULL_RO):
        for name, flag in (("format", FORMAT), ("shape", ND), ("strides", STRIDES)):
            is_there = bool(getattr(view, name))
            assert is_there == (flags & flag == flag), (
                f"for {flags=}, {name} is {'set' if is_there else 'NULL'}"
            )


@for_producers("buffer.request.buffer-error")
def type_of_a_refused_request() -> None:
    for flags in (0, ND, STRIDES, C_ORDER, F_ORDER, ANY_ORDER, FULL_RO, WRITABLE):
        error = error_of(request, new_array(), flags)
        assert error is None or isinstance(error, BufferError), f"{flags=} is refused with {error!r}"


@for_producers("buffer.lifetime.data")
def buffer_outlives_the_array() -> None:
    view = request(new_array())
    before = values_in_buffer(view)
    gc.collect()
    later = [request(new_array()) for _ in range(64)]
    assert view.buf not in [each.buf for each in later], "a new array got the buffer's memory"
    assert_same(before, values_in_buffer(view))


@for_producers("buffer.lifetime.reallocation")
def buffer_outlives_reallocation() -> None:
    array = new_array()
    view = request(array)
    before = values_in_buffer(view)
    error_of(reallocate, array)  # declining is as good as keeping the memory
    assert_same(before, values_in_buffer(view))


@for_producers("buffer.export.no-leak")
def requests_leave_nothing() -> None:
    def request_and_release(array: Any) -> None:
        for flags in (FULL_RO, WRITABLE):
            error_of(lambda flags=flags: release_buffer(ctypes.byref(request(array, flags))))

    assert_no_leak(request_and_release, new_array())


@for_consumers("buffer.strides.null", "buffer.import.empty-forms", when="null")
def buffer_of_ctypes() -> None:
    """ctypes gives no strides, and any address."""
    values = sample()
    kind = np.ctypeslib.as_ctypes_type(values.dtype)
    for length in reversed(values.shape):
        kind = kind * length
    check_import(kind.from_address(values.ctypes.data if values.size else 0), values)


@for_consumers("buffer.import.suboffsets")
def suboffsets() -> None:
    values = sample()
    rows = np.resize([row.ctypes.data for row in values], 64)
    indirect = lend(values, buf=rows.ctypes.data, strides=(8, values.itemsize), suboffsets=(0, -1))
    check_import(indirect, values)


@for_consumers("buffer.release.once")
def release_of_the_buffer() -> None:
    values, results = sample(), []
    exporter = pickle.PickleBuffer(values)  # each buffer that it gives holds a reference to `values`
    idle = sys.getrefcount(values)
    error_of(lambda: results.append(take(exporter)))
    gc.collect()
    if sys.getrefcount(values) == idle and results and results[0] is not None:
        assert not shares(results[0], values), "the buffer is released while its memory is in use"
    results.clear()
    gc.collect()
    assert sys.getrefcount(values) == idle, "the buffer is never released"
