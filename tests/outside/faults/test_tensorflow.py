import signal

import numpy as np
import pytest
import tensorflow as tf

from by_hand import as_vectors

from_dlpack = tf.experimental.dlpack.from_dlpack


def add_to_aligned_and_unaligned():
    block = np.zeros(64, "f4")
    aligned = block[-block.ctypes.data % 64 // 4 :]
    for array in (aligned[:2], aligned[1:3]):
        tensor = from_dlpack(array.__dlpack__())
        print("imported")
        print((tensor + 1).numpy())


@pytest.mark.shows("tensorflow", "dlpack.import.values", "consumer/unaligned")
def test_memory_off_a_64_byte_boundary_is_imported_and_aborts_on_use(run_apart):
    done = run_apart(add_to_aligned_and_unaligned)
    assert done.stdout.splitlines() == ["imported", "[1. 1.]", "imported"]
    assert done.returncode == -signal.SIGABRT and "IsAligned" in done.stderr


def export_strings():
    tensor = tf.constant(["a", "b"])
    print("made")
    tensor.__dlpack__()


@pytest.mark.shows("tensorflow", "dlpack.export.capsule", "bytes", "text")
def test_exporting_strings_aborts(run_apart):
    done = run_apart(export_strings)
    assert (done.stdout, done.returncode) == ("made\n", -signal.SIGABRT)


@pytest.mark.shows("tensorflow", "dlpack.dl-device.unsupported", "float32")
def test_an_unusable_device_is_refused_with_another_error_than_buffer_error():
    with pytest.raises(RuntimeError, match="dl_device"):
        tf.ones(3).__dlpack__(dl_device=(4, 0))


@pytest.mark.shows("tensorflow", "dlpack.dtype.lanes", "consumer/lanes")
def test_vectors_are_taken_for_scalars():
    vectors = as_vectors(np.arange(12, dtype="f4").reshape(3, 4))
    assert from_dlpack(vectors.__dlpack__()).shape == (3,)
