"""Recipes for the values, the fields and the keywords of a consumer."""

from typing import Any

import numpy as np

from conformance.reports.snippets.recipes import for_consumers
from conformance.reports.snippets.recipes.arrays import as_numpy, assert_same, error_of, laid_out
from conformance.reports.snippets.recipes.given import (
    ATTRIBUTE,
    PROBLEM,
    check_import,
    offer,
    offer_as_in_the_case,
    operation,
    read,
    sample,
    take,
)
from conformance.reports.snippets.recipes.stand_ins import with_the_old_signature


def check_result(producer: Any, values: Any) -> None:
    assert_same(values.copy(), np.asarray(read(take(producer))))


def check_sum(producer: Any, values: Any) -> None:
    expected = sum(values.ravel().tolist())
    total = complex(operation(producer))
    assert np.isclose(total, expected, rtol=1e-3, atol=1e-2), f"the sum is {total}, not {expected}"


def check_fill(producer: Any, values: Any) -> None:
    expected = np.full_like(values, 2)
    operation(producer, np.array(2, values.dtype).item())
    assert_same(expected, values)


def check_copy(producer: Any, values: Any) -> None:
    expected, compact = values.copy(), blank_like(values)
    operation(producer, offer(compact))
    assert_same(expected, compact)


def check_copy_into(producer: Any, values: Any) -> None:
    compact = blank_like(values)
    compact[...], values[...] = values, np.zeros_like(values)
    operation(offer(compact), producer)
    assert_same(compact, values)


def blank_like(values: Any) -> Any:
    return aligned(np.zeros(values.shape, values.dtype))


def aligned(values: Any) -> Any:
    return laid_out(values, values.shape, values.strides, 0)


def shares(result: Any, values: Any) -> bool:
    before = np.array(read(result))
    values.base[:] = 0
    return bool(np.any(before != read(result)))


def legal_input() -> None:
    values = sample()
    check_import(offer_as_in_the_case(values), values)


def illegal_input() -> None:
    assert error_of(take, offer_as_in_the_case(sample())), PROBLEM


@for_consumers("dlpack.dtype.lanes")
def lanes() -> None:
    values = aligned(np.arange(12).astype(sample().dtype).reshape(3, 4))
    check_import(offer(values, lanes=4, shape=(3,), strides=(1,)), values)


@for_consumers("dlpack.dtype.subbyte-packed")
def packed_elements() -> None:
    import ml_dtypes

    producer = offer_as_in_the_case(sample())  # the codes 1 to 8, packed
    names = {0: "int4", 1: "uint4", 15: "float6_e2m3fn", 16: "float6_e3m2fn", 17: "float4_e2m1fn"}
    expected = np.arange(1, 9, dtype=np.uint8).view(getattr(ml_dtypes, names[producer.fields["code"]]))
    assert_same(expected.astype(float), np.asarray(read(take(producer))).astype(float))


@for_consumers("dlpack.dtype.width")
def odd_width() -> None:
    producer = offer_as_in_the_case(sample())
    dtype, bits = np.asarray(read(take(producer))).dtype, producer.fields["bits"]
    assert 8 * dtype.itemsize == bits, f"type code {producer.fields['code']} of {bits} bits becomes {dtype}"


@for_consumers("dlpack.import.bad-device", when="unknown")
def unusable_device() -> None:
    error = error_of(take, offer(sample(), on=4))
    assert isinstance(error, BufferError), (
        f"expected BufferError for an OpenCL device, got {error or 'a result'!r}"
    )


@for_consumers("dlpack.import.same-device")
def same_device() -> None:
    producer = offer(sample())
    device = tuple(take(producer).__dlpack_device__())
    assert device == producer.__dlpack_device__(), f"the result is on the device {device}"


@for_consumers("dlpack.import.propagate")
def refusal_by_the_producer() -> None:
    values = sample()
    values.flags.writeable = False
    error = error_of(take, offer(values, version=None))  # it cannot export that, and raises BufferError
    assert isinstance(error, BufferError), f"expected the producer's BufferError, got {error or 'a result'!r}"


@for_consumers("dlpack.import.no-protocol")
def no_array() -> None:
    error = error_of(take, object())
    assert isinstance(error, AttributeError | TypeError), (
        f"expected AttributeError, got {error or 'a result'!r}"
    )


@for_consumers("dlpack.version.fallback")
def old_signature() -> None:
    values = sample()
    check_import(with_the_old_signature(offer(values)), values)


@for_consumers("dlpack.version.major-mismatch")
def newer_major() -> None:
    assert error_of(take, offer(sample(), version=(2, 0))), "a tensor of major version 2 is accepted"


@for_consumers(
    "dlpack.flags.read-only", "ai.data.read-only", "cai.data.read-only", kinds=("fills", "copies-into")
)
@for_consumers("buffer.data.read-only", kinds=("fills", "copies-into"))
def write_to_read_only_memory() -> None:
    values = sample()
    before, values.flags.writeable = values.copy(), False
    error_of(take, offer(values))
    assert np.array_equal(before, values), "read-only memory has been written"


@for_consumers("dlpack.flags.read-only", "ai.data.read-only", "buffer.data.read-only", kinds=("",))
def writability() -> None:
    for writable in (True, False):
        values = sample()
        values.flags.writeable = writable
        result = take(offer(values))
        view = np.asarray(result) if hasattr(result, "__array_interface__") else as_numpy(result)
        assert view.flags.writeable == writable or not np.shares_memory(view, values), f"{writable=} is lost"


@for_consumers("cai.data.read-only", kinds=("",))
def writability_on_the_device() -> None:
    for writable in (True, False):
        values = sample()
        values.flags.writeable = writable
        pointer, readonly = take(offer(values)).__cuda_array_interface__["data"]
        assert readonly != writable or pointer != values.ctypes.data, f"{writable=} is lost"


@for_consumers("dlpack.copy.true", when="legacy")
def copy_true_from_an_old_producer() -> None:
    values = sample()
    result = take(with_the_old_signature(offer(values)), copy=True)
    assert not shares(result, values), "copy=True shares the producer's memory"


@for_consumers("dlpack.copy.true")
def import_with_copy_true() -> None:
    values = sample()
    assert not shares(take(offer(values), copy=True), values), "copy=True shares the producer's memory"


@for_consumers("dlpack.copy.false")
def import_with_copy_false() -> None:
    for values in (sample(), sample(sample().itemsize), sample().ravel()[::2]):
        assert shares(take(offer(values), copy=False), values), f"strides {values.strides} are copied"


@for_consumers("dlpack.copy.none")
def import_with_copy_none() -> None:
    first, second = sample(), sample()
    can_share = shares(take(offer(first), copy=False), first)
    assert shares(take(offer(second), copy=None), second) or not can_share, "copy=None copies needlessly"


@for_consumers("dlpack.copy.impossible", when="only-copies")
def copy_false_from_a_producer_that_only_copies() -> None:
    producer = offer(sample())

    class OnlyCopies:
        __dlpack_device__ = producer.__dlpack_device__

        def __dlpack__(self, copy: Any = None, **keywords: Any) -> Any:
            if copy is False:
                raise BufferError("this array cannot be shared")
            return producer.__dlpack__(copy=True, **keywords)

    error = error_of(take, OnlyCopies(), copy=False)
    assert isinstance(error, BufferError | ValueError), f"copy=False gives {error or 'a copy'!r}"


@for_consumers("dlpack.copy.impossible")
def import_with_copy_false_that_cannot_be_met() -> None:
    for values in (sample(sample().itemsize), sample().ravel()[::2]):
        error = error_of(take, offer(values), copy=False)
        assert error is None or isinstance(error, BufferError | ValueError), f"copy=False raises {error!r}"


@for_consumers("dlpack.copy.eager")
def copy_is_complete_on_return() -> None:
    for is_old in (False, True):
        values = sample()
        result = take(with_the_old_signature(offer(values)) if is_old else offer(values), copy=True)
        values[...] = 0
        assert_same(sample(), np.asarray(read(result)))


@for_consumers("dlpack.import.device", when="no-device")
def device_is_not_ignored() -> None:
    assert error_of(take, offer(sample()), device=object()), "any object passes for a device"


@for_consumers("dlpack.import.device", when="to-the-host")
def import_to_the_host() -> None:
    host = take(offer(sample().copy(), on=1))
    device = take(offer(sample()), device=host.device).__dlpack_device__()
    assert device == host.__dlpack_device__(), f"device={host.device!r} gives a result on {device}"


@for_consumers("dlpack.import.device")
def import_to_its_own_device() -> None:
    first = take(offer(sample()))
    second = take(offer(sample()), device=first.device)
    assert second.__dlpack_device__() == first.__dlpack_device__(), f"device={first.device!r} is not honoured"
    assert_same(sample(), np.asarray(read(second)))


@for_consumers("dlpack.version.asks")
def versioned_request() -> None:
    producer = offer(sample())
    take(producer)
    assert producer.max_version and producer.max_version[0] >= 1, f"max_version is {producer.max_version}"


@for_consumers("dlpack.stream.cpu-none")
def no_stream_for_the_host() -> None:
    producer = offer(sample())
    take(producer)
    assert producer.stream is None, f"stream={producer.stream!r} is passed for memory on the CPU"


@for_consumers("dlpack.stream.values", "dlpack.stream.zero-forbidden")
def stream_for_the_device() -> None:
    producer = offer(sample(), on=2, shape=(0,), strides=(1,), data=0)  # empty, and so it needs no GPU
    producer.stream = None
    error_of(take, producer)
    stream = producer.stream
    assert stream in (None, -1) or (type(stream) is int and stream > 0), f"{stream=} is passed"


@for_consumers("ai.data.buffer", when="two-bytes")
def two_bytes_in_a_buffer() -> None:
    values = np.array([7, 9], np.uint8)
    check_import(offer(values, data=values.data), values)


@for_consumers("ai.data.buffer", when="buffer")
def data_in_a_buffer() -> None:
    values = sample()
    buffer = bytearray(values.tobytes())
    check_import(offer(values, data=buffer), np.ndarray(values.shape, values.dtype, buffer))


@for_consumers("ai.data.buffer", when="data-none")
def data_in_the_exporter() -> None:
    values = sample()
    keys = values.__array_interface__ | {"data": None}
    exporter = type("Exporter", (bytearray,), {"__array_interface__": keys})(values.tobytes())
    check_import(exporter, np.ndarray(values.shape, values.dtype, exporter))


@for_consumers("ai.offset.buffer-only", when="buffer-offset")
def offset_into_a_buffer() -> None:
    values = sample()
    check_import(
        offer(values, data=values.base.data, offset=values.ctypes.data - values.base.ctypes.data), values
    )


@for_consumers("ai.mask.refuse", "cai.mask.refuse")
def masked_input() -> None:
    values = sample()
    valid = offer(blank_like(values.astype(bool)))
    unread = [getattr(valid, ATTRIBUTE)] * 100
    mask = type("Mask", (), {ATTRIBUTE: property(lambda self: unread.pop())})()
    assert error_of(take, offer(values, mask=mask)) or len(unread) < 100, "the mask is ignored"
