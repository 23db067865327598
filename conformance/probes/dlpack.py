"""Opens DLPack capsules without consuming them."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from enum import Enum
from typing import Any

import numpy as np

from conformance.cases import compact_strides, resolve_dtype
from conformance.probes import abi, native
from conformance.probes.layout import MAX_DIMENSIONS, Layout, Malformed
from conformance.probes.memory import Unreadable, memory_kind, read_integers, read_struct
from conformance.verdicts import Unavailable, show


@dataclass(frozen=True)
class Tensor:
    """A snapshot of a tensor struct. `version` is None for the legacy struct, `strides` for NULL."""

    data: int
    byte_offset: int
    device: tuple[int, int]
    dtype: tuple[int, int, int]
    shape: tuple[int, ...]
    strides: tuple[int, ...] | None
    version: tuple[int, int] | None = None
    flags: int = 0
    address: int = 0
    deleter: int = 0
    capsule: object = field(default=None, compare=False, repr=False)

    @property
    def deleter_field(self) -> int:
        struct = abi.DLManagedTensorVersioned if self.version else abi.DLManagedTensor
        return self.address + int(struct.deleter.offset)

    def layout(self) -> Layout:
        """Lanes become a last axis. Raises `Unavailable` for memory that cannot be reached from here."""
        ptr = self.data + self.byte_offset
        on_device = self.device[0] in abi.STREAM_DEVICES
        if not on_device and self.device[0] not in abi.HOST_DEVICES:
            raise Unavailable(f"memory of device type {self.device[0]} cannot be read")
        code, bits, lanes = self.dtype
        packed = bits < 8 and not self.flags & abi.IS_PADDED
        if not bits or not lanes or (bits > 8 and bits % 8):
            raise Unavailable(f"elements of type {self.dtype} cannot be read")
        width = bits if packed else max(bits // 8, 1)
        steps = compact_strides(self.shape, 1) if self.strides is None else self.strides
        shape, strides = self.shape, tuple(step * width * lanes for step in steps)
        if lanes > 1:
            shape, strides = (*shape, lanes), (*strides, width)
        readonly = bool(self.flags & abi.READ_ONLY) if self.version else None
        dtype = element_type(code, bits)
        return Layout(ptr, shape, strides, dtype, readonly, on_device, None, bits * packed, self.capsule)

    def is_on_gpu(self) -> bool:
        return self.device[0] in abi.STREAM_DEVICES and memory_kind(self.data + self.byte_offset) != "cpu"


def element_type(code: int, bits: int) -> np.dtype[Any]:
    """NumPy's name for a DLPack type, or opaque bytes if it has none."""
    try:
        return resolve_dtype(abi.DTYPE_NAMES[code, bits])
    except (KeyError, Unavailable):
        return np.dtype(f"V{max(bits // 8, 1)}")


def request(obj: Any, **keywords: Any) -> object:
    """Asks for a versioned capsule, and again without `max_version` if the producer predates it."""
    try:
        return obj.__dlpack__(max_version=abi.VERSION, **keywords)
    except TypeError:
        return obj.__dlpack__(**keywords)


def looks_versioned(capsule: object) -> bool:
    """Judges by the bytes, if they tell: the legacy struct opens with a pointer, the other a version."""
    tensor = read_struct(abi.DLManagedTensor, native.capsule_pointer(capsule)).dl_tensor
    if tensor.data & 0xFFFFFFFF >= 256 or tensor.data >> 32 >= 256:
        return False
    # A small number may also be the pointer of an empty tensor. So see which struct the other members fit.
    as_versioned = _is_plausible(native.capsule_pointer(capsule), versioned=True)
    if as_versioned != _is_plausible(native.capsule_pointer(capsule), versioned=False):
        return as_versioned
    return b"versioned" in (native.capsule_name(capsule) or b"")


def _is_plausible(address: int, *, versioned: bool) -> bool:
    try:
        tensor = decode_managed(address, versioned=versioned)
    except Malformed:
        return False
    return tensor.device[0] in abi.DEVICE_TYPES and 0 not in tensor.dtype[1:]


def decode(capsule: object) -> Tensor:
    """The tensor keeps the capsule, and so the memory, alive."""
    if not native.is_capsule(capsule):
        raise Malformed("__dlpack__ did not return a capsule", "a PyCapsule", show(capsule))
    name = native.capsule_name(capsule)
    if name not in (abi.LEGACY_NAME, abi.VERSIONED_NAME):
        raise Malformed("the capsule has the wrong name", "dltensor or dltensor_versioned", show(name))
    tensor = decode_managed(native.capsule_pointer(capsule), versioned=name == abi.VERSIONED_NAME)
    return replace(tensor, capsule=capsule)


def decode_managed(address: int, *, versioned: bool) -> Tensor:
    try:
        if not versioned:
            legacy = read_struct(abi.DLManagedTensor, address)
            return replace(decode_tensor(legacy.dl_tensor), address=address, deleter=legacy.deleter)
        managed = read_struct(abi.DLManagedTensorVersioned, address)
    except Unreadable as error:
        raise Malformed("the managed tensor cannot be read", "a live struct", str(error)) from None
    version = (managed.major, managed.minor)
    if managed.major != abi.VERSION[0]:
        raise Malformed("the struct has a foreign major version", "major version 1", f"version {version}")
    tensor = decode_tensor(managed.dl_tensor)
    return replace(tensor, version=version, flags=managed.flags, address=address, deleter=managed.deleter)


def decode_tensor(raw: abi.DLTensor) -> Tensor:
    if not 0 <= raw.ndim <= MAX_DIMENSIONS:
        raise Malformed("ndim is out of range", f"0 to {MAX_DIMENSIONS}", str(raw.ndim))
    try:
        shape = read_integers(raw.shape, raw.ndim)
        strides = read_integers(raw.strides, raw.ndim) if raw.strides else None
    except Unreadable as error:
        raise Malformed("shape or strides cannot be read", f"{raw.ndim} integers", str(error)) from None
    if any(length < 0 for length in shape):
        raise Malformed("the shape has a negative extent", "extents of 0 or more", show(shape))
    device, dtype = (raw.device_type, raw.device_id), (raw.code, raw.bits, raw.lanes)
    return Tensor(raw.data, raw.byte_offset, device, dtype, shape, strides)


def consume(tensor: Tensor) -> Tensor:
    """Takes ownership as a consumer does. The caller owes one call of the deleter."""
    native.rename_capsule(
        tensor.capsule, b"used_" + (abi.VERSIONED_NAME if tensor.version else abi.LEGACY_NAME)
    )
    return replace(tensor, capsule=None)


def release(tensor: Tensor) -> None:
    if tensor.deleter:
        native.call_deleter(tensor.deleter, tensor.address)


def plain_device(device: Any) -> Any:
    """The standard types a device's kind as an Enum, which need not be an int. Anything else is unchanged."""
    if isinstance(device, tuple) and device and isinstance(device[0], Enum):
        return (device[0].value, *device[1:])
    return device


def announced_device(obj: Any) -> Any:
    return plain_device(obj.__dlpack_device__())
