"""The hand-off of arrays and streams to each framework, by name."""

from interop.handoffs.deliver cimport Receiver, hand_off
from interop.protocols.cuda_stream cimport as_stream

cdef dict receivers = {}


cdef Receiver receiver(str framework):
    cdef Receiver known = receivers.get(framework)
    if known is None:
        known = receivers[framework] = Receiver(destination_of(framework))
    return known


def destination_of(str framework):
    """The Destination of a framework, which this imports."""
    from importlib import import_module

    return import_module(f"interop.adapters.{framework}").destination


def to_numpy(obj, *, copy=False, device=None, stream=None, ignore_readonly=False):
    """A `numpy.ndarray` with the values of any array. The host waits for pending device work.

    `copy=False` shares the memory or raises UnsupportedError; None copies where it must; True always.
    """
    return hand_off(receiver("numpy"), obj, copy, device, stream, ignore_readonly)


def to_torch(obj, *, copy=False, device=None, stream=None, ignore_readonly=False):
    """A `torch.Tensor` with the values of any array, ready on `stream` or PyTorch's current one.

    `copy=False` shares the memory or raises UnsupportedError; None copies where it must; True always.
    """
    return hand_off(receiver("torch"), obj, copy, device, stream, ignore_readonly)


def to_cupy(obj, *, copy=False, device=None, stream=None, ignore_readonly=False):
    """A `cupy.ndarray` with the values of any array, ready on `stream` or CuPy's current one.

    `copy=False` shares the memory or raises UnsupportedError; None copies where it must; True always.
    """
    return hand_off(receiver("cupy"), obj, copy, device, stream, ignore_readonly)


def to_numba(obj, *, copy=False, device=None, stream=None, ignore_readonly=False):
    """A Numba `DeviceNDArray` with the values of any array, ready on `stream` or Numba's default one.

    `copy=False` shares the memory or raises UnsupportedError; None copies where it must; True always.
    """
    return hand_off(receiver("numba"), obj, copy, device, stream, ignore_readonly)


def to_jax(obj, *, copy=False, device=None, stream=None, ignore_readonly=False):
    """A `jax.Array` with the values of any array. JAX assumes that shared memory never changes.

    `copy=False` shares the memory or raises UnsupportedError; None copies where it must; True always.
    """
    return hand_off(receiver("jax"), obj, copy, device, stream, ignore_readonly)


def to_torch_stream(obj):
    """Any stream as a `torch.cuda.Stream` that keeps it alive."""
    stream = as_stream(obj)
    return receiver("torch").destination.convert_stream(stream)


def to_cupy_stream(obj):
    """Any stream as a `cupy.cuda.Stream` that keeps it alive."""
    stream = as_stream(obj)
    return receiver("cupy").destination.convert_stream(stream)


def to_numba_stream(obj):
    """Any stream as a Numba stream that keeps it alive."""
    stream = as_stream(obj)
    return receiver("numba").destination.convert_stream(stream)
