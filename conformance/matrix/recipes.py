"""How each framework spells the few things that a hand-off needs. `{}` stands for the operand."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class Framework:
    name: str
    title: str
    distribution: str
    uploads: Mapping[str, str]  # From a NumPy array, by device.
    entry_points: tuple[str, ...]
    pointer: str
    read: str = "{}.tolist()"
    read_only: str = "False"
    new_stream: str = ""
    use_stream: str = ""  # A context manager. Without one, an array is bound to its stream.

    @property
    def routes(self) -> dict[str, str]:
        """The framework's own entry points, and then ours, which may copy where it must, as theirs may."""
        ours = f"interop.to_{self.name}"
        return {**{name: f"{name}(x)" for name in self.entry_points}, ours: f"{ours}(x, copy=None)"}


@dataclass(frozen=True)
class Source:
    """A framework, and the device on which it makes the array."""

    framework: Framework
    device: str

    @property
    def title(self) -> str:
        return f"{self.framework.title} ({self.device})"

    def upload(self, values: str) -> str:
        return self.framework.uploads[self.device].format(values)


FRAMEWORKS = (
    Framework(
        "numpy",
        "NumPy",
        "numpy",
        uploads={"CPU": "aligned({})"},
        entry_points=("np.from_dlpack", "np.asarray"),
        pointer="{}.ctypes.data",
        read_only="not {}.flags.writeable",
    ),
    Framework(
        "torch",
        "PyTorch",
        "torch",
        uploads={"CPU": "torch.tensor({})", "GPU": "torch.tensor({}, device='cuda')"},
        entry_points=("torch.from_dlpack", "torch.as_tensor"),
        pointer="{}.data_ptr()",
        new_stream="torch.cuda.Stream()",
        use_stream="torch.cuda.stream({})",
    ),
    Framework(
        "cupy",
        "CuPy",
        "cupy",
        uploads={"GPU": "cp.array({})"},
        entry_points=("cp.from_dlpack", "cp.asarray"),
        pointer="{}.data.ptr",
        new_stream="cp.cuda.Stream(non_blocking=True)",
        use_stream="{}",
    ),
    Framework(
        "numba",
        "Numba",
        "numba-cuda",
        uploads={"GPU": "cuda.to_device({})"},
        entry_points=("cuda.as_cuda_array",),
        pointer="{}.device_ctypes_pointer.value",
        read="download({}).tolist()",
        new_stream="cuda.stream()",
    ),
    Framework(
        "jax",
        "JAX",
        "jax",
        uploads={
            "CPU": "jax.device_put(aligned({}), jax.devices('cpu')[0])",
            "GPU": "jax.device_put({}, jax.devices('gpu')[0])",
        },
        entry_points=("jnp.from_dlpack", "jnp.asarray"),
        pointer="{}.unsafe_buffer_pointer()",
        read_only="True",
    ),
)

# What a snippet must start with to use each name.
IMPORTS = {
    "mmap": "import mmap",
    "cp": "import cupy as cp",
    "interop": "import interop",
    "jax": "import jax",
    "jnp": "import jax.numpy as jnp",
    "ml_dtypes": "import ml_dtypes",
    "np": "import numpy as np",
    "torch": "import torch",
    "pending_write": "from conformance.matrix.race import pending_write",
    "cuda": "from numba import cuda",
}

HELPERS = {
    "aligned": """\
def aligned(values):  # Whether JAX shares depends on the address, so fix it.
    page = np.ndarray(values.shape, values.dtype, mmap.mmap(-1, 4096))
    page[...] = values
    return page""",
    "download": """\
def download(array):
    if min(array.strides, default=0) >= 0:
        return array.copy_to_host()
    # copy_to_host refuses a negative stride, so read this 1-d array forwards.
    (step,), interface = array.strides, array.__cuda_array_interface__
    start = interface['data'][0] + step * (array.size - 1)
    forwards = {**interface, 'data': (start, False), 'strides': (-step,)}
    return cuda.from_cuda_array_interface(forwards).copy_to_host()[::-1]""",
}
