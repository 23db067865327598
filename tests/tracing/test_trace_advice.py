"""The fix that a race is given."""

import functools
import itertools
import re

import pytest

import interop
from conformance.tracing.advice import fix_for
from conformance.tracing.findings import Access, HandOff

RAW, WAR, WAW = KINDS = ("read-after-write", "write-after-read", "write-after-write")
LIBRARIES = ("torch", "cupy", "numba", "jax", "triton", "interop", "warp", "")


def access(library, operation="kernel", stream=7):
    return Access("train.py", 1, library, operation, stream)


def by(library):
    return HandOff("train.py", 1, library, "__dlpack__")


@pytest.mark.parametrize(
    ("kind", "first", "second", "hand_off", "words"),
    [
        (
            RAW,
            access("torch"),
            access("cupy"),
            by("torch"),
            ["wait_event(other.record())", "to_cupy(array, stream=stream)", "`other` is PyTorch"],
        ),
        (RAW, access("cupy"), access("torch"), None, ["wait_stream(other)", "to_torch_stream", "to_torch("]),
        (RAW, access("cupy"), access("triton"), None, ["wait_stream(other)"]),
        (
            RAW,
            access("torch"),
            access("numba"),
            by("torch"),
            ["event.wait(stream)", "to_numba(array, stream=stream)"],
        ),
        (RAW, access("torch"), access("jax"), None, ["current_stream().synchronize()", "to_jax(array)"]),
        (RAW, access("jax"), access("cupy"), by("jax"), ["block_until_ready()"]),
        (RAW, access("torch"), access(""), None, ["as_stream(stream).wait(other)", "borrow"]),
        (
            RAW,
            access("numba"),
            access("torch"),
            by("torch"),
            ["borrow(array, stream=other)", "PyTorch waits"],
        ),
        (
            WAR,
            access("cupy"),
            access("torch"),
            by("torch"),
            ["borrow", "reused", "to_cupy(array, stream=other)"],
        ),
        (WAW, access("cupy"), access("torch"), None, ["use_stream", "reused"]),
        (WAR, access("torch"), access("torch"), None, ["wait_stream(other)", "record_stream(other)"]),
        (RAW, access("torch", "cuMemcpyHtoDAsync"), access("torch"), None, ["asynchronous copy"]),
        (
            WAR,
            access("cupy"),
            access("torch", "cuMemFreeAsync"),
            None,
            ["alive", "to_cupy(array, stream=stream)"],
        ),
        (WAR, access("numba"), access("", "cuMemFreeHost", None), None, ["stream.synchronize()", "pinned"]),
        (WAR, access("torch", "cuMemcpyAsync"), access("numpy", stream=None), None, ["host wait", "pinned"]),
        (RAW, access("numba"), access("torch"), None, ["array.bind(other)"]),
        (WAW, access("cupy", "cuMemAllocAsync"), access("cupy"), None, ["wait_event", "allocated it"]),
        (WAW, access("cupy", "void gen_sequenced<float>()"), access("cupy"), None, ["generator of its own"]),
        (RAW, access("cupy", stream=None), access("torch"), None, ["one thread"]),
    ],
)
def test_a_fix_is_in_the_words_of_the_libraries(kind, first, second, hand_off, words):
    fix = fix_for(kind, first, second, hand_off)
    assert [word for word in words if word not in fix] == [], fix


def test_no_hand_off_is_advised_from_a_library_whose_stream_it_would_not_know():
    assert "to_torch(" not in fix_for(RAW, access("cuda.core"), access("torch"), None)


@functools.cache
def every_fix():
    firsts = itertools.product(LIBRARIES, ("kernel", "cuMemcpyAsync"), (7, None))
    seconds = itertools.product(LIBRARIES, ("kernel", "cuMemFree", "cuMemFreeHost"), (8, None))
    hand_offs = (None, *map(by, LIBRARIES[:4]))
    return {
        fix_for(kind, access(*first), access(*second), hand_off)
        for kind, first, second, hand_off in itertools.product(KINDS, firsts, seconds, hand_offs)
    }


def test_every_fix_is_one_or_two_sentences():
    assert {len(re.findall(r"\.(?: |$)", fix)) for fix in every_fix()} == {1, 2}
    assert all(fix.count("`") % 2 == 0 for fix in every_fix())


def test_every_function_of_ours_that_a_fix_names_exists():
    names = {name for fix in every_fix() for name in re.findall(r"\binterop\.(\w+)", fix)}
    assert {"borrow", "use_stream", "to_jax"} <= names <= set(interop.__all__)
