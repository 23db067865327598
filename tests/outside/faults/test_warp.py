import mmap
import signal

import ml_dtypes
import numpy as np
import pytest
import warp as wp

from by_hand import as_vectors, describing, edited

MAP_NORESERVE = 0x4000  # Linux; the pages that are never touched then cost nothing

wp.init()


@wp.kernel
def write_seven(array: wp.array[wp.float32]):
    array[wp.tid()] = 7.0


def launch_on(producer):
    wp.launch(write_seven, dim=2, inputs=[producer], device="cpu")


@pytest.mark.shows("warp", "dlpack.data.byte-offset", "consumer/byte-offset")
def test_byte_offset_is_ignored():
    block = np.arange(4, dtype="f4")
    assert np.from_dlpack(edited(block[:2], byte_offset=8)).tolist() == [2, 3]
    assert wp.from_dlpack(edited(block[:2], byte_offset=8)).numpy().tolist() == [0, 1]


@pytest.mark.shows("warp", "dlpack.dtype.lanes", "consumer/lanes")
def test_the_strides_of_vectors_are_counted_in_scalars():
    imported = wp.from_dlpack(as_vectors(np.arange(6, dtype="f4").reshape(2, 3)))
    assert imported.numpy().tolist() == [[0, 1, 2], [1, 2, 3]]


@pytest.mark.shows("warp", "dlpack.strides.elements", "view/odd-stride")
def test_a_stride_of_one_and_a_half_elements_is_rounded_down():
    array = wp.array(np.ndarray(3, "f4", bytearray(16), strides=(6,)), device="cpu", copy=False)
    assert (array.strides, np.from_dlpack(array).strides) == ((6,), (4,))


@pytest.mark.shows("warp", "ai.typestr.format", "bfloat16", "view/bfloat16")
def test_bfloat16_is_described_as_uint16():
    array = wp.array(np.ones(1, ml_dtypes.bfloat16), device="cpu")
    assert (array.dtype, np.asarray(array).tolist()) == (wp.bfloat16, [0x3F80])


@pytest.mark.shows("warp", "ai.data.read-only", "view/read-only", "view/read-only-1-d")
def test_a_view_of_read_only_memory_is_exported_as_writable():
    constant = np.frombuffer(bytes(8), "f4")
    exported = np.asarray(wp.array(constant, device="cpu", copy=False))
    assert np.shares_memory(exported, constant) and exported.flags.writeable


@pytest.mark.shows("warp", "ai.data.read-only", "consumer/stays-read-only")
def test_a_kernel_writes_to_read_only_memory():
    array = np.zeros(2, "f4")
    array.flags.writeable = False
    launch_on(describing(array))
    assert array.tolist() == [7, 7]


@pytest.mark.shows("warp", "ai.int.wide", "consumer/wide-stride")
def test_a_kernel_cuts_a_stride_to_32_bits():
    stride = 2**32 + 4
    memory = mmap.mmap(-1, stride + 4, flags=mmap.MAP_PRIVATE | MAP_NORESERVE)
    array = np.ndarray(2, "f4", memory, strides=(stride,))
    launch_on(describing(array))
    assert array.tolist() == [7, 0]
    assert np.frombuffer(memory, "f4", 2).tolist() == [7, 7]


def launch_on_a_buffer():
    producer = describing(np.zeros(2, "f4"), data=bytearray(b"\x08" * 8))
    print(np.asarray(producer).shape)
    launch_on(producer)


@pytest.mark.shows("warp", "ai.data.buffer", "consumer/data-buffer")
def test_the_first_byte_of_a_buffer_is_taken_for_its_address(run_apart):
    done = run_apart(launch_on_a_buffer)
    assert "(2,)" in done.stdout and done.returncode == -signal.SIGSEGV
