"""How much of an exported array a launch is taken to read."""

import numpy as np
import pytest

import conformance
from conformance.tracing import tracer

from support import toy_gpu as gpu
from support.simulated import on_simulator
from support.toy_gpu import Kernel, store, write

COUNT = 64
LOOP = "_ZN2at6native29vectorized_elementwise_kernelILi4EEEvi"
STRIDED = "_ZN2at6native18elementwise_kernelILi128ELi2EEEvi"
OUTPUTS = "_ZN2at6native45unrolled_elementwise_kernel_for_multi_outputsI16OffsetCalculatorEEvi"
CUB = "_ZN3cub28DeviceReduceSingleTileKernelIfEEvPT_"
SUM = "_ZN2at6native13reduce_kernelILi512EEEvi"


def reduction(padding, inputs, outputs):
    settings = (4, inputs, outputs, COUNT, 16, 4, 64, 0, 1)
    formats = f"{12 - padding}x4i28x5i{908 + padding}xPP40x??i"
    return SUM, formats, 1, lambda x, out: [(*settings, x, out, False, True, 1)]


# A kernel's name and parameters, the number of elements that it writes, and its arguments.
READS_ALL = {
    "an unknown kernel": ("scale", "P P i", COUNT, lambda x, out: [x, out, COUNT]),
    "PyTorch's loop": (LOOP, "i d PP", 1, lambda x, out: [COUNT, 2.0, (out, x)]),
    "a sum": reduction(4, COUNT, 1),
    "a sum by rows": reduction(0, 16, 4),
    "CUB's sum": (CUB, "P P i i", 1, lambda x, out: [x, out, COUNT, 0]),
    "CuPy's sum": ("cupy_sum", "P3q P", 1, lambda x, out: [(x, COUNT, COUNT, 4), out]),
}
READS_PART = {
    "an unknown kernel": ("scale", "P P i", 32, lambda x, out: [x, out, 32]),
    "a length that is a bound": ("total", "P P i i", 1, lambda x, out: [x, out, 32, COUNT]),
    "a scalar that equals the length": (LOOP, "i q PP", 1, lambda x, out: [32, COUNT, (out, x)]),
    "PyTorch's broadcast": (STRIDED, "i 504xPPP", COUNT, lambda x, out: [COUNT, (out, x, 0)]),
    "a broadcast to two outputs": (OUTPUTS, "i d PP", COUNT, lambda x, out: [COUNT, 2.0, (out, x)]),
    "a sum of a quarter": reduction(4, 16, 1),
    "the same, not padded": reduction(0, 16, 1),
    "CUB's sum of a half": (CUB, "P P i i", 1, lambda x, out: [x, out, 32, COUNT]),
    "CuPy's broadcast": ("cupy_copy", "P3q P", COUNT, lambda x, out: [(x, COUNT, COUNT, 0), out]),
    "a stride that equals the length": ("cupy_sum", "P3q P", 1, lambda x, out: [(x, 2, 2, COUNT), out]),
}


def addresses_that_race(name, formats, written, arguments):
    """Another stream writes the first element of the exported array, or one in its second half."""
    (first, second), x, out, races = gpu.streams(), gpu.allocate(), gpu.allocate(), []
    kernel = Kernel(name, formats, lambda *_: store(out, np.full(written, offset + 1.1, "f4")))
    for offset in (0, 200):
        with conformance.trace() as traced:
            write(first, x + offset, 4)
            tracer.note_hand_off(x, 4 * COUNT, COUNT, "torch", "__dlpack__")
            kernel(second, *arguments(x, out))
        races += traced.races
    assert all((race.hand_off.library, race.hand_off.file) == ("torch", __file__) for race in races)
    return [race.address - x for race in races]


@pytest.mark.parametrize("case", READS_ALL)
@on_simulator()
def test_a_read_covers_an_exported_array(case):
    assert addresses_that_race(*READS_ALL[case]) == [0, 200]


@pytest.mark.parametrize("case", READS_PART)
@on_simulator()
def test_a_read_of_a_part_does_not_race_with_a_write_to_the_rest(case):
    assert addresses_that_race(*READS_PART[case]) == [0]
