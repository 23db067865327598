"""Faults of real libraries, shown with nothing but the library and ctypes.

Each function returns whether its fault is present, or takes the process down with it.
"""

import ctypes
import io
import struct

import numpy as np

REPRODUCTIONS = []
api = ctypes.PyDLL(None)
api.PyCapsule_GetPointer.restype, api.PyCapsule_GetName.restype = ctypes.c_void_p, ctypes.c_char_p
api.PyCapsule_GetPointer.argtypes = (ctypes.py_object, ctypes.c_char_p)
api.PyCapsule_GetName.argtypes = (ctypes.py_object,)
api.PyCapsule_SetName.argtypes = (ctypes.py_object, ctypes.c_char_p)


def shows(library, rule, case, *, gpu=False):
    def register(function):
        REPRODUCTIONS.append((library, rule, case, gpu, function))
        return function

    return register


def pointer(capsule):
    return api.PyCapsule_GetPointer(capsule, api.PyCapsule_GetName(capsule))


def word(address):
    return ctypes.c_uint64.from_address(address)


def aligned(count):
    block = np.arange(count + 64, dtype="f4")
    return block[-block.ctypes.data % 256 // 4 :][:count]


def raises(action):
    try:
        action()
    except Exception as error:
        return error
    return None


class Handing:
    """Hands over a capsule that has been made already."""

    def __init__(self, capsule, device=(1, 0)):
        self.__dlpack__ = lambda **keywords: capsule
        self.__dlpack_device__ = lambda: device


class Describing:
    def __init__(self, owner, **changes):
        self.owner = owner
        self.__cuda_array_interface__ = owner.__cuda_array_interface__ | changes


def stall(stream):
    """Keeps a CuPy stream busy for about half a second."""
    import cupy

    source = 'extern "C" __global__ void spin() { long long t = clock64(); while (clock64() - t < 1e9); }'
    cupy.RawKernel(source, "spin")((1,), (1,), (), stream=stream)


@shows("numpy", "dlpack.deleter.gil", "float32")
def numpy_deleter_needs_the_gil():
    capsule = np.arange(3.0).__dlpack__()
    tensor = pointer(capsule)
    api.PyCapsule_SetName(capsule, b"used_dltensor")
    ctypes.CFUNCTYPE(None, ctypes.c_void_p)(word(tensor + 56).value)(tensor)
    return False


@shows("numpy", "dlpack.export.mask", "masked")
def numpy_drops_a_mask():
    return not raises(lambda: np.from_dlpack(np.ma.array([1, -999], mask=[0, 1])))


@shows("torch", "dlpack.strides.elements", "consumer/reversed")
def torch_aborts_on_negative_strides():
    import torch

    raises(lambda: torch.from_dlpack(np.arange(3.0)[::-1]))
    return False


@shows("torch", "dlpack.values.match", "negative-bit")
def torch_drops_the_negative_bit():
    import torch

    tensor = torch.tensor([1 + 2j]).conj().imag
    return not raises(tensor.__dlpack__) and np.from_dlpack(tensor).tolist() != tensor.tolist()


@shows("torch", "dlpack.capi.agrees", "conjugate-bit")
def torch_table_drops_the_conjugate_bit():
    import torch

    tensor, out = torch.tensor([1 + 2j]).conj(), ctypes.c_void_p()
    slot = word(pointer(torch.Tensor.__dlpack_c_exchange_api__) + 24).value
    export = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.c_void_p)(slot)
    if raises(lambda: export(tensor, ctypes.byref(out))):
        return False
    return struct.unpack("2f", ctypes.string_at(word(out.value + 32).value, 8)) != (1, -2)


@shows("torch", "dlpack.flags.is-copied", "float32")
def torch_does_not_flag_a_copy():
    import torch

    capsule = torch.ones(3).__dlpack__(max_version=(1, 0), copy=True)
    return not word(pointer(capsule) + 24).value & 2


@shows("torch", "dlpack.dl-device.unsupported", "float32")
def torch_refuses_a_device_with_another_error():
    import torch

    return not isinstance(raises(lambda: torch.ones(3).__dlpack__(dl_device=(4, 0))), BufferError)


@shows("torch", "dlpack.lifetime.reallocation", "float32")
def torch_frees_storage_under_a_capsule():
    import torch

    tensor = torch.ones(4)
    view = np.from_dlpack(tensor)
    tensor.data = torch.zeros(4)
    squatters = [torch.zeros(4) for _ in range(8)]
    return view.tolist() != [1] * 4 and bool(squatters)


@shows("jax", "dlpack.import.values", "consumer/int64")
def jax_truncates_int64():
    import jax.numpy as jnp

    return jnp.from_dlpack(np.array([2**40 + 1])).tolist() != [2**40 + 1]


@shows("jax", "dlpack.copy.true", "consumer/copy-true")
def jax_shares_despite_copy():
    import jax.numpy as jnp

    array = aligned(12)
    return jnp.from_dlpack(array, copy=True).unsafe_buffer_pointer() == array.ctypes.data


@shows("jax", "dlpack.deleter.nullable", "consumer/null-deleter-newest")
def jax_calls_a_null_deleter():
    import jax.numpy as jnp

    capsule = aligned(12).__dlpack__()
    word(pointer(capsule) + 56).value = 0
    jnp.from_dlpack(Handing(capsule)).delete()
    jnp.ones(3).block_until_ready()
    return False


@shows("pyarrow", "dlpack.strides.elements", "tensor/odd-stride")
def arrow_rounds_a_stride():
    import pyarrow

    array = np.ndarray(6, "f4", bytearray(64), strides=(6,))
    array[:] = range(1, 7)
    tensor = pyarrow.Tensor.from_numpy(array)
    return not raises(tensor.__dlpack__) and np.from_dlpack(tensor).tolist() != array.tolist()


@shows("pyarrow", "dlpack.copy.true", "tensor/stepped-1-d")
def arrow_copies_too_little():
    import pyarrow

    array = np.arange(1, 19, dtype="i2")[::3]
    return np.from_dlpack(pyarrow.Tensor.from_numpy(array), copy=True).tolist() != array.tolist()


@shows("pyarrow", "buffer.request.contiguous", "tensor/stepped")
def arrow_gives_a_strided_tensor_as_plain_bytes():
    import pyarrow

    array = np.arange(12, dtype="u1")[::2]
    tensor = pyarrow.Tensor.from_numpy(array)
    return not raises(lambda: b"".join([tensor])) and b"".join([tensor]) != array.tobytes()


@shows("pyarrow", "buffer.request.writable", "tensor/read-only-1-d")
def arrow_lends_read_only_memory_for_writing():
    import pyarrow

    array = np.frombuffer(bytes(2), "u1")
    return not raises(lambda: io.BytesIO(b"ab").readinto(pyarrow.Tensor.from_numpy(array))) and array.any()


@shows("cuda.core", "dlpack.version.major-mismatch", "consumer/foreign-major")
def cuda_core_takes_major_version_two():
    from cuda.core.utils import StridedMemoryView

    capsule = np.arange(3.0).__dlpack__(max_version=(1, 0))
    word(pointer(capsule)).value = 2
    return not raises(lambda: StridedMemoryView.from_dlpack(Handing(capsule), stream_ptr=-1).shape)


@shows("cuda.core", "dlpack.dtype.width", "consumer/bfloat32")
def cuda_core_takes_any_bfloat_for_bfloat16():
    from cuda.core.utils import StridedMemoryView

    capsule = np.ones(3, "f4").__dlpack__(max_version=(1, 0))
    ctypes.c_uint8.from_address(pointer(capsule) + 52).value = 4  # the type code; the width stays 32
    view = StridedMemoryView.from_dlpack(Handing(capsule), stream_ptr=-1)
    return not raises(lambda: view.dtype) and view.dtype.itemsize == 2


@shows("cuda.core", "ai.data.buffer", "consumer/data-two-bytes")
def cuda_core_takes_a_pixel_for_a_pointer():
    from cuda.core.utils import StridedMemoryView

    image = Handing(None)
    image.__array_interface__ = {"version": 3, "shape": (2,), "typestr": "|u1", "data": b"\x07\x09"}
    return StridedMemoryView.from_array_interface(image).ptr == 7


@shows("cuda.core", "dlpack.capi.errors", "cuda/bfloat16", gpu=True)
def cuda_core_table_fails_silently():
    import torch
    from cuda.core import Device
    from cuda.core.utils import StridedMemoryView

    Device().set_current()
    capsule = torch.ones(3, 4, dtype=torch.bfloat16, device="cuda").__dlpack__(max_version=(1, 0))
    view, out = StridedMemoryView.from_dlpack(Handing(capsule, (2, 0)), stream_ptr=1), ctypes.c_void_p()
    slot = word(pointer(StridedMemoryView.__dlpack_c_exchange_api__) + 24).value
    export = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.c_void_p)(slot)
    results = []
    return not raises(lambda: results.append(export(view, ctypes.byref(out)))) and results == [-1]


@shows("torch", "dlpack.device.matches-capsule", "pinned", gpu=True)
def torch_labels_pinned_memory_twice():
    import torch

    tensor = torch.ones(3).pin_memory()
    capsule = tensor.__dlpack__()
    return word(pointer(capsule) + 8).value != tensor.__dlpack_device__()[0]


@shows("torch", "cai.values.match", "cuda/conjugate-bit", gpu=True)
def torch_interface_drops_the_conjugate_bit():
    import cupy
    import torch

    return cupy.asarray(torch.tensor([1 + 2j], device="cuda").conj()).tolist() != [1 - 2j]


@shows("torch", "cai.typestr.opaque", "cuda/bfloat16", gpu=True)
def torch_hides_bfloat16():
    import torch

    return "V" in torch.ones(1, dtype=torch.bfloat16, device="cuda").__cuda_array_interface__["typestr"]


@shows("torch", "cai.strides.bytes", "consumer/reversed", gpu=True)
def torch_aborts_on_negative_interface_strides():
    import cupy
    import torch

    raises(lambda: torch.as_tensor(Describing(cupy.zeros(3)[::-1])))
    return False


@shows("torch", "cai.import.values", "consumer/byte-swapped", gpu=True)
def torch_ignores_the_byte_order():
    import torch

    swapped = torch.tensor(np.array([1.5], ">f4").view("<f4"), device="cuda")
    return torch.as_tensor(Describing(swapped, typestr=">f4")).tolist() != [1.5]


@shows("torch", "cai.sync.before-use", "consumer/pending-write", gpu=True)
def torch_ignores_the_stream():
    import cupy
    import torch

    with cupy.cuda.Stream(non_blocking=True) as stream:
        array, ones = cupy.zeros(1), cupy.ones(1)
        torch.as_tensor(Describing(array)).tolist()
        stream.synchronize()
        stall(stream)
        array.data.copy_from_async(ones.data, 8, stream)
        return torch.as_tensor(Describing(array)).tolist() != [1]


@shows("cupy", "dlpack.strides.elements", "reversed", gpu=True)
def cupy_divides_negative_strides_unsigned():
    import cupy

    capsule = cupy.zeros(3, "f4")[::-1].__dlpack__()
    return ctypes.c_int64.from_address(word(pointer(capsule) + 32).value).value != -1


@shows("cupy", "cai.import.values", "consumer/record", gpu=True)
def cupy_drops_trailing_padding():
    import cupy

    record = np.dtype({"names": ["a"], "formats": ["<f4"], "itemsize": 8})
    exporter = Describing(cupy.zeros(3), typestr=record.str, descr=record.descr)
    return cupy.asarray(exporter).strides != (8,)


@shows("cupy", "cai.sync.after-use", "consumer/pending-read", gpu=True)
def cupy_does_not_fence_its_copy():
    import cupy

    producer, consumer = cupy.cuda.Stream(non_blocking=True), cupy.cuda.Stream(non_blocking=True)
    array, ones = cupy.zeros(1), cupy.ones(1)
    exporter = Describing(array, stream=producer.ptr)
    with consumer:
        cupy.asarray(exporter, copy=True)
        cupy.cuda.Device().synchronize()
        stall(consumer)
        copied = cupy.asarray(exporter, copy=True)
        array.data.copy_from_async(ones.data, 8, producer)
        return copied.tolist() != [0]


@shows("numba", "cai.strides.none-contiguous", "broadcast", gpu=True)
def numba_calls_a_broadcast_contiguous():
    from numba import cuda

    exporter = Describing(cuda.device_array(6, "f4"), shape=(4, 6), strides=(0, 4))
    return cuda.as_cuda_array(exporter).__cuda_array_interface__["strides"] is None


@shows("numba", "cai.stream.zero-forbidden", "on-default-stream", gpu=True)
def numba_exports_stream_zero():
    from numba import cuda

    return cuda.device_array(1, stream=cuda.default_stream()).__cuda_array_interface__["stream"] == 0


@shows("jax", "dlpack.stream.no-sync", "cuda/float32", gpu=True)
def jax_takes_minus_one_for_a_handle():
    import jax

    error = raises(lambda: jax.device_put(np.ones(3, "f4")).__dlpack__(stream=-1))
    return error is not None and not isinstance(error, BufferError)


@shows("jax", "cai.import.values", "consumer/byte-swapped", gpu=True)
def jax_ignores_the_byte_order():
    import jax

    swapped = jax.device_put(np.array([1.5], ">f4").view("<f4"))
    return jax.numpy.asarray(Describing(swapped, typestr=">f4")).tolist() != [1.5]
