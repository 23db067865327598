"""NVIDIA Warp on the CPU: its arrays, and a kernel that is launched on another library's."""

import warp as wp

import conformance


@wp.kernel
def fill_kernel(array: wp.array2d[wp.float32], value: wp.float32):
    row, column = wp.tid()
    array[row, column] = value


def fill(array, value):
    shape = array.__array_interface__["shape"]
    if len(shape) != 2:
        raise ValueError("the kernel takes two axes")
    wp.launch(fill_kernel, dim=shape, inputs=[array, value], device="cpu")


# Compiled on import, which does not count towards the time limit of a check.
wp.load_module(fill_kernel.module, device="cpu")

SUBJECT = conformance.Subject(
    "warp",
    make=lambda values: wp.array(values, device="cpu"),
    variants={"view": lambda values: wp.array(values, device="cpu", copy=False)},
    consumers={"dlpack": wp.from_dlpack, "array-interface": conformance.fills(fill)},
    read=lambda array: array.numpy(),
    libraries=("warp-lang",),
)
