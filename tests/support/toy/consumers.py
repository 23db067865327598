"""Consumers with one fault each."""

import ctypes
from dataclasses import replace

import numpy as np

from conformance.cases import compact_strides
from conformance.probes import abi, interface, native
from interop import driver

from support.fake_cuda.simulated_gpu import synchronize_regardless
from support.toy import callbacks
from support.toy.arrays import Array, Ownership, streams_in_use
from support.toy.buffers import leaked, narrow
from support.toy.faults import breaks, override, skip
from support.toy.importers import (
    CudaImporter,
    DeviceImporter,
    DLPackImporter,
    HostImporter,
    StreamImporter,
    TableImporter,
)


def dlpack(rule, scenario, status="fail", base=DLPackImporter, **members):
    override(base, f"dlpack.{rule}", f"consumer/{scenario}", status, **members)


def misreads(rule, scenario, edit, status="fail", **traits):
    """`edit(tensor)` gives the fields as the consumer takes them to be."""
    dlpack(
        rule,
        scenario,
        status,
        layout_of=lambda self, tensor: replace(tensor, **edit(tensor)).layout(),
        **traits,
    )


def tolerates(condition):
    return lambda self, *dtype: condition(*dtype) or DLPackImporter.check_type(self, *dtype)


def passes(rule, scenario, stream_for, **traits):
    dlpack(rule, scenario, stream_for=stream_for, **traits)


misreads(
    "import.values",
    "uint8",
    lambda t: {"dtype": (abi.INT, *t.dtype[1:])} if t.dtype == (1, 8, 1) and t.shape != (8,) else {},
)
misreads(
    "strides.elements",
    "fortran",
    lambda t: {"strides": None},
    also=("dlpack.copy.false", "dlpack.import.malformed"),
)
misreads("strides.elements", "reversed", lambda t: {"strides": t.strides and tuple(map(abs, t.strides))})
misreads(
    "strides.null-legacy",
    "null-strides",
    lambda t: {"strides": t.strides or compact_strides(t.shape[::-1], 1)[::-1]},
)
misreads("data.byte-offset", "byte-offset", lambda t: {"byte_offset": 0})
misreads("dtype.lanes", "lanes", lambda t: {"dtype": (*t.dtype[:2], 1)})
misreads("dtype.bool", "bool", lambda t: {"dtype": (abi.BOOL, 1, 1)} if t.dtype[0] == abi.BOOL else {})
misreads("dtype.subbyte-packed", "packed-float4", lambda t: {"flags": t.flags | abi.IS_PADDED})
misreads("flags.read-only", "stays-writable", lambda t: {"flags": t.flags | abi.READ_ONLY}, "warn")
misreads(
    "flags.read-only-ignored", "read-only", lambda t: {"byte_offset": t.byte_offset + 4 * (t.flags == 1)}
)
misreads(
    "data.empty-null",
    "empty-null-data",
    lambda t: {} if t.data or 0 not in t.shape else {"data": 1 // t.data},
    "warn",
)
misreads(
    "import.cuda-memory", "cuda/managed", lambda t: {"byte_offset": t.byte_offset + 4 * (t.device[0] == 13)}
)
dlpack(
    "strides.null-legacy",
    "null-strides",
    "crash",
    strides_of=lambda self, raw, shape: tuple((ctypes.c_int64 * raw.ndim).from_address(raw.strides)),
)
dlpack(
    "dtype.known-code", "unknown-dtype", "warn", check_type=tolerates(lambda code, bits, lanes: code == 99)
)
dlpack("dtype.subbyte-bits", "float4-of-8-bits", check_type=tolerates(lambda code, bits, lanes: code == 17))
dlpack("import.malformed", "overflowing-size", "warn", check_overflow=skip)
dlpack("version.major-mismatch", "foreign-major", check_version=skip)
dlpack(
    "version.newer-minor",
    "newer-minor",
    "crash",
    check_version=lambda self, major, minor: (
        DLPackImporter.check_version(self, major, minor) or (minor > 3 and ctypes.string_at(8))
    ),
)
dlpack(
    "version.fallback",
    "legacy-producer",
    "warn",
    ask=lambda self, obj, stream, copy: obj.__dlpack__(stream=stream, max_version=(1, 3), copy=copy),
)
dlpack(
    "capsule.single-use",
    "consumed-newest",
    "warn",
    is_versioned=lambda self, c: b"versioned" in native.capsule_name(c),
)
dlpack("capsule.rename", "newest", "warn", consume=lambda self, capsule, versioned, owned: capsule)
dlpack("copy.true", "copy-true", finish=lambda self, array, copy: array)
dlpack(
    "copy.false",
    "copy-false",
    finish=lambda self, array, copy: DLPackImporter.finish(self, array, copy is not None),
)
dlpack(
    "copy.none",
    "copy-none",
    finish=lambda self, array, copy: DLPackImporter.finish(
        self, array, copy is not False and not array.layout.packed_bits
    ),
)
dlpack(
    "import.same-device",
    "same-device",
    finish=lambda self, array, copy: replace(DLPackImporter.finish(self, array, copy), kind="cuda_host"),
)
dlpack("capi.version", "foreign-table", base=TableImporter, understands=lambda self, table: True)
dlpack("capi.ownership", "table", base=TableImporter, own=skip)
dlpack("capi.no-sync", "cuda/table-pending-write", "warn", base=TableImporter, wait_for=skip)
passes("stream.cpu-none", "host-stream", lambda self, device: 1)
passes("stream.values", "cuda-decoy", lambda self, device: "default" if device[0] == abi.CUDA else None)
passes("stream.zero-forbidden", "cuda-decoy", lambda self, device: 0 if device[0] == abi.CUDA else None)
passes("stream.pass", "cuda/pending-write", lambda self, device: -1 if device[0] == abi.CUDA else None)


misreads("import.values", "float8_e5m2fnuz", lambda t: {"dtype": (12, 8, 1)} if t.dtype[0] == 13 else {})
misreads(
    "dtype.subbyte-packed", "packed-float6-e3m2", lambda t: {"dtype": (15, 6, 1)} if t.dtype[0] == 16 else {}
)
misreads(
    "tensor.wide",
    "wide-extent",
    lambda t: {"shape": narrow(t.shape)} if 0 < max(t.shape, default=0) < 1 << 40 else {},
)
misreads(
    "tensor.wide",
    "wide-stride",
    lambda t: {"strides": narrow(t.strides)} if max(t.strides or (0,)) < 1 << 40 else {},
)
misreads(
    "import.empty-forms",
    "empty-zero-strides",
    lambda t: {} if 0 not in t.shape or t.strides[-1] else int("not contiguous"),
    "warn",
)
dlpack(
    "dtype.width",
    "bfloat32",
    check_type=tolerates(lambda code, bits, lanes: code == abi.BFLOAT),
    layout_of=lambda self, t: replace(
        t, dtype=(abi.BFLOAT, 16, 1) if t.dtype[0] == abi.BFLOAT else t.dtype
    ).layout(),
)
dlpack(
    "version.asks",
    "request",
    "warn",
    ask=lambda self, obj, stream, copy: obj.__dlpack__(stream=stream),
    also=("dlpack.copy.impossible",),
)
dlpack(
    "copy.impossible",
    "producer-only-copies",
    "warn",
    ask=lambda self, obj, stream, copy: DLPackImporter.ask(self, obj, stream, None),
)
dlpack("import.device", "no-device", "warn", base=DeviceImporter, move=lambda self, array, device: array)
dlpack(
    "import.device",
    "cuda/to-the-host",
    base=DeviceImporter,
    move=lambda self, array, device: array if device == "cpu" else DeviceImporter.move(self, array, device),
)


def by_lowest_bit(array):
    if array.layout.dtype != bool:
        return array
    return Array.wrap((array.read().view(np.uint8) & 1).view(bool))


def after_import(rule, scenario, edit, status="fail"):
    """`edit(array)` gives the consumer's result in place of the sound one."""

    def finish(self, array, copy):
        return edit(DLPackImporter.finish(self, array, copy))

    dlpack(rule, scenario, status, finish=finish)


def with_a_careless_destructor(array):
    capsule = callbacks.new_capsule(8, b"other", "destroy_and_clear_error")
    return replace(array, owner=(array.owner, capsule))


after_import("dtype.bool-bytes", "bool-bytes", by_lowest_bit, "warn")
after_import("import.no-leak", "many-imports", lambda array: callbacks.leak(48) or array)
after_import("capsule.used-pending-exception", "dropped-while-raising", with_a_careless_destructor, "warn")
after_import(
    "deleter.once",
    "empty-null-data",
    lambda array: array if array.layout.ptr else leaked.append(array) or array,
)
after_import(
    "deleter.once",
    "fortran",
    lambda array: array if array.layout.is_compact("C") else replace(array, owner=None),
)


@breaks("dlpack.deleter.on-refusal", "consumer/stepped")
class LeaksTheLayoutsThatItRefuses(DLPackImporter):
    def finish(self, array, copy):
        if not array.layout.is_compact("C"):
            leaked.append(array)
            raise BufferError("only C order is imported")
        return super().finish(array, copy)


@breaks("dlpack.copy.impossible", "consumer/copy-false-stepped")
class CannotShareStridesAndSaysSoBadly(DLPackImporter):
    def finish(self, array, copy):
        if copy is False and not array.layout.is_compact("C"):
            raise RuntimeError("that needs a copy")
        return super().finish(array, copy)


@breaks("dlpack.copy.eager", "consumer/copy-true")
class CopiesOnFirstUse(DLPackImporter):
    class Lazy(Array):
        def __getattribute__(self, name):
            if name == "layout" and (source := vars(self).pop("source", None)):
                vars(self).update(vars(source.clone(source.kind, 1)))
            return super().__getattribute__(name)

    def finish(self, array, copy):
        if not copy:
            return array
        lazy = self.Lazy(None, None)
        lazy.source = array
        return lazy


@breaks("dlpack.flags.read-only", "consumer/stays-read-only", "warn")
class HasReadOnlyArraysButLosesTheFlag(DLPackImporter):
    def layout_of(self, tensor):
        return replace(tensor, flags=tensor.flags & ~abi.READ_ONLY).layout()

    @classmethod
    def subject(cls):
        return replace(super().subject(), make=Array.wrap)


@breaks("dlpack.flags.read-only-ignored", "consumer/read-only", "warn")
class RefusesReadOnlyData(DLPackImporter):
    def layout_of(self, tensor):
        if tensor.flags & abi.READ_ONLY:
            raise BufferError("no read-only arrays here")
        return tensor.layout()


dlpack("deleter.once", "newest", consume=skip, also=("dlpack.capsule.rename",))


@breaks("dlpack.capsule.rename", "consumer/newest")
class RenamesBothStructsAlike(DLPackImporter):
    def consume(self, capsule, versioned, owned):
        native.rename_capsule(capsule, b"used_dltensor")
        return Ownership(*owned)


@breaks("dlpack.dl-device.stream", "consumer/cuda-decoy")
class AsksForTheHostWithAStream(DLPackImporter):
    def ask(self, obj, stream, copy):
        return obj.__dlpack__(stream=stream, dl_device=(1, 0)) if stream else super().ask(obj, stream, copy)


@breaks("dlpack.stream.capture", "consumer/cuda/capture", "warn")
class SynchronizesEveryImport(DLPackImporter):
    def finish(self, array, copy):
        if array.kind == "cuda":
            synchronize_regardless(streams_in_use[-1])
        return super().finish(array, copy)


@breaks("dlpack.version.verify", "consumer/legacy-answer")
class TrustsItsOwnRequest(DLPackImporter):
    def is_versioned(self, capsule):
        return super().is_versioned(capsule) or {}["dltensor_versioned"]

    def consume(self, capsule, versioned, owned):
        return super().consume(capsule, versioned, owned)


@breaks("dlpack.import.misnamed", "consumer/misnamed", "warn")
class TakesAnyUnusedName(DLPackImporter):
    def is_versioned(self, capsule):
        return native.capsule_name(capsule) == b"something_else" or super().is_versioned(capsule)


@breaks("dlpack.import.bad-device", "consumer/unknown-device", "warn")
class RefusesDevicesWithValueError(DLPackImporter):
    def device_of(self, obj):
        try:
            return super().device_of(obj)
        except BufferError:
            raise ValueError("no such device") from None


@breaks("dlpack.import.propagate", "consumer/producer-raises", "warn")
class ReplacesTheProducersError(DLPackImporter):
    def ask(self, obj, stream, copy):
        try:
            return super().ask(obj, stream, copy)
        except BufferError:
            raise RuntimeError("the import failed") from None


@breaks("dlpack.import.propagate", "consumer/producer-raises")
class FromDLPackReplacesTheProducersError(ReplacesTheProducersError):
    @classmethod
    def subject(cls):
        def from_dlpack(obj):
            return cls().take(obj)

        return replace(super().subject(), consumers={"dlpack": from_dlpack})


@breaks("dlpack.version.verify", "consumer/legacy-answer")
class ExpectsTheStructThatItAskedFor(DLPackImporter):
    def ask(self, obj, stream, copy):
        try:
            capsule = obj.__dlpack__(stream=stream, max_version=(1, 3), copy=copy)
        except TypeError:
            return obj.__dlpack__(stream=stream)
        if native.capsule_name(capsule) == abi.LEGACY_NAME:
            raise BufferError("invalid capsule")
        return capsule


@breaks("dlpack.import.no-protocol", "consumer/no-protocol", "warn")
class RefusesStrangersWithValueError(DLPackImporter):
    def device_of(self, obj):
        if not hasattr(obj, "__dlpack__"):
            raise ValueError("that is no array")
        return super().device_of(obj)


@breaks("dlpack.deleter.once", "consumer/newest")
class DeletesAtOnce(DLPackImporter):
    def consume(self, capsule, versioned, owned):
        super().consume(capsule, versioned, owned)


@breaks("dlpack.deleter.once", "consumer/newest")
class NeverDeletes(DLPackImporter):
    def consume(self, capsule, versioned, owned):
        super().consume(capsule, versioned, (0, 0))


@breaks("dlpack.deleter.once", "consumer/newest")
class DeletesTwice(DLPackImporter):
    def consume(self, capsule, versioned, owned):
        return super().consume(capsule, versioned, owned), Ownership(*owned)


@breaks("dlpack.deleter.nullable", "consumer/null-deleter-newest", "crash")
class CallsANullDeleter(DLPackImporter):
    def consume(self, capsule, versioned, owned):
        return super().consume(capsule, versioned, (owned[0] or 8, owned[1]))


@breaks("dlpack.deleter.on-refusal", "consumer/refused-tensor", also=("dlpack.version.major-mismatch",))
class RenamesBeforeValidating(DLPackImporter):
    def is_versioned(self, capsule):
        versioned = super().is_versioned(capsule)
        super().consume(capsule, versioned, (0, 0))
        return versioned

    def consume(self, capsule, versioned, owned):
        return Ownership(*owned)


@breaks("dlpack.capsule.name-static", "consumer/name-after-release")
class RenamesWithAStringOfItsOwn(DLPackImporter):
    def consume(self, capsule, versioned, owned):
        name = b"used_" + native.capsule_name(capsule)
        ctypes.pythonapi.PyCapsule_SetName(ctypes.py_object(capsule), name)
        return Ownership(*owned), name


def in_both(name, scenario, status="fail", cuda_name=None, cuda_status=None, also=(), **members):
    override(
        HostImporter,
        f"ai.{name}",
        f"consumer/{scenario}",
        status,
        also=tuple(f"ai.{n}" for n in also),
        **members,
    )
    rule = f"cai.{cuda_name or name}"
    override(
        CudaImporter,
        rule,
        f"consumer/{scenario}",
        cuda_status or status,
        also=tuple(f"cai.{n}" for n in also),
        **members,
    )


def rereads(**changes):
    """A `keys_of` that sees other values than the dict has."""
    return lambda self, obj: (keys := getattr(obj, self.attribute)) | {k: f(keys) for k, f in changes.items()}


def with_data(edit):
    return lambda self, obj, keys: edit(keys, *HostImporter.data_of(self, obj, keys))


in_both(
    "import.values",
    "byte-swapped",
    dtype_of=lambda self, keys: HostImporter.dtype_of(self, keys).newbyteorder("="),
)
in_both(
    "strides.bytes",
    "reversed",
    keys_of=rereads(strides=lambda k: k.get("strides") and tuple(map(abs, k["strides"]))),
)
in_both(
    "strides.absent",
    "strides-absent",
    cuda_name="strides.none-contiguous",
    keys_of=rereads(strides=lambda k: k["strides"]),
)
in_both("import.optional-keys", "no-descr", keys_of=rereads(descr=lambda k: k["descr"]))
in_both(
    "data.read-only",
    "stays-read-only",
    "warn",
    data_of=with_data(lambda keys, ptr, readonly, buffer: (ptr, False, buffer)),
)
in_both(
    "import.optional-keys",
    "extra-key",
    "warn",
    keys_of=rereads(version=lambda k: k["?" if "unheard_of" in k else "version"]),
)
in_both("mask.refuse", "mask", "warn", check_mask=skip)
in_both("import.malformed", "null-data", "warn", check_layout=skip)
in_both("int.overflow", "overflowing-size", "warn", check_overflow=skip)
in_both("lifetime.hold-ref", "exporter-dropped", cuda_status="warn", owner_of=skip)
in_both(
    "int.wide",
    "wide-empty",
    keys_of=rereads(shape=lambda k: narrow(k["shape"]) if 0 in k.get("shape", ()) else k["shape"]),
)
in_both(
    "import.empty-forms",
    "empty-zero-strides",
    "warn",
    strides_of=lambda self, k, dtype: (
        int("no")
        if 0 in k["shape"] and k.get("strides") == (0, 0)
        else HostImporter.strides_of(self, k, dtype)
    ),
)
in_both(
    "descr.fields",
    "record",
    "warn",
    dtype_of=lambda self, keys: np.dtype(HostImporter.dtype_of(self, keys).str),
)
in_both(
    "import.values",
    "datetime-multiple",
    keys_of=rereads(typestr=lambda k: k["typestr"] and k["typestr"].replace("25s", "s")),
)
override(
    HostImporter,
    "ai.typestr.bool-bytes",
    "consumer/bool-bytes",
    "warn",
    finish=lambda self, array, keys: by_lowest_bit(array),
)
override(
    CudaImporter,
    "cai.typestr.bool-bytes",
    "consumer/bool-bytes",
    "warn",
    finish=lambda self, array, keys: by_lowest_bit(CudaImporter.finish(self, array, keys)),
)
override(
    HostImporter,
    "ai.lifetime.hold-dict",
    "consumer/owner-in-the-dict",
    "warn",
    extras_of=lambda self, keys, buffer: buffer,
)
override(
    HostImporter,
    "ai.lifetime.hold-buffer",
    "consumer/buffer-in-use",
    "warn",
    extras_of=lambda self, keys, buffer: keys,
)
override(
    HostImporter,
    "ai.struct.hold-capsule",
    "consumer/owner-in-the-capsule",
    "warn",
    from_struct=lambda self, capsule: Array(replace(interface.struct_layout(capsule), keep=None), None),
)
override(
    HostImporter,
    "ai.import.no-leak",
    "consumer/many-imports",
    finish=lambda self, array, keys: leaked.append([]) or array,
)
override(
    HostImporter,
    "ai.lifetime.hold-ref",
    "consumer/read-only",
    owner_of=lambda self, obj: (
        None if getattr(obj, "values", None) is not None and not obj.values.flags.writeable else obj
    ),
)
override(
    CudaImporter,
    "cai.stream.wide-handle",
    "consumer/wide-handle",
    gpu=True,
    stream_of=lambda self, keys: int.from_bytes((keys.get("stream") or 0).to_bytes(4, "little"), "little"),
)
override(HostImporter, "ai.import.short-buffer", "consumer/short-buffer", "warn", check_fit=skip)
override(HostImporter, "ai.offset.buffer-only", "consumer/buffer-offset", keys_of=rereads(offset=lambda k: 0))
override(
    HostImporter,
    "ai.data.buffer",
    "consumer/data-two-bytes",
    data_of=lambda self, obj, keys: (*keys["data"], None),
)
override(
    CudaImporter,
    "cai.sync.none-free",
    "consumer/stream-absent",
    "warn",
    stream_of=lambda self, keys: keys["stream"] if keys["version"] == 3 else None,
)
override(
    CudaImporter,
    "cai.version.int",
    "consumer/version-2",
    "warn",
    stream_of=lambda self, keys: keys.get("stream") if keys["version"] == 3 else keys["stream"],
)
override(
    CudaImporter,
    "cai.stream.values",
    "consumer/per-thread-stream",
    "warn",
    gpu=True,
    stream_of=lambda self, keys: {2: None}.get(keys.get("stream"), keys).get("stream"),
)
override(CudaImporter, "cai.sync.before-use", "consumer/pending-write", "warn", gpu=True, wait_for=skip)
override(
    CudaImporter, "cai.sync.after-use", "consumer/pending-read", "warn", gpu=True, take=HostImporter.take
)
override(
    CudaImporter,
    "cai.sync.before-use",
    "consumer/pending-write",
    "warn",
    gpu=True,
    take=lambda self, obj: HostImporter.take(self, obj).clone("cuda", streams_in_use[-1]),
    wait_for=skip,
)
override(CudaImporter, "cai.sync.after-use", "consumer/pending-read", "warn", gpu=True, hold_back=skip)
override(
    CudaImporter,
    "cai.sync.capture",
    "consumer/capture",
    "warn",
    gpu=True,
    wait_for=lambda self, stream: synchronize_regardless(stream),
)
override(
    CudaImporter,
    "cai.data.device-accessible",
    "consumer/pinned",
    gpu=True,
    data_of=with_data(
        lambda keys, ptr, readonly, buffer: (
            ptr + 4 * (ptr > 0 and driver.pointer_info(ptr).kind == "cuda_host"),
            readonly,
            buffer,
        )
    ),
)


@breaks("ai.lifetime.hold-ref", "consumer/stepped")
class KeepsTheExportersThatItRefuses(HostImporter):
    def take(self, obj):
        array = super().take(obj)
        if not array.layout.is_compact("C"):
            leaked.append(obj)
            raise BufferError("only C order is imported")
        return array


@breaks("ai.version.future", "consumer/future-version", "warn")
class TakesOnlyVersionThree(HostImporter):
    def check_keys(self, keys):
        if keys["version"] != 3:
            raise BufferError("no such version")
        super().check_keys(keys)


@breaks("ai.struct.descr-flag", "consumer/stray-descr")
class ReadsDescrRegardless(HostImporter):
    def from_struct(self, capsule):
        layout = interface.struct_layout(capsule)
        if descr := abi.PyArrayInterface.from_address(native.capsule_pointer(capsule)).descr:
            layout = replace(layout, dtype=np.dtype(ctypes.cast(descr, ctypes.py_object).value[0][1]))
        return Array(layout, capsule)


override(
    StreamImporter,
    "stream.import.handle",
    "consumer/plain",
    handle_of=lambda self, answer: answer[1] & 0xFFFFFFFF,
)
override(
    StreamImporter,
    "stream.attribute.legacy",
    "consumer/attribute",
    answer_of=lambda self, obj: obj.__cuda_stream__() if callable(obj.__cuda_stream__) else (0, 1),
)
override(StreamImporter, "stream.version.refuse", "consumer/version-1", "warn", check_version=skip)
override(StreamImporter, "stream.import.malformed", "consumer/three-items", "warn", check_form=skip)
override(StreamImporter, "stream.lifetime.hold-ref", "consumer/producer-dropped", "warn", owner_of=skip)
