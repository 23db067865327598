"""Subjects that break no rule: plain ones, and odd ones that invite a false alarm."""

from array import array as flat_array

import numpy as np

from conformance import Subject
from conformance.cases import address_of
from conformance.probes import abi

from support.toy import buffers, pure_python
from support.toy.arrays import Array, QueuedArray, Stream, TableArray, use_stream
from support.toy.importers import (
    CudaImporter,
    DeviceImporter,
    DLPackImporter,
    HostImporter,
    StreamImporter,
    TableImporter,
)
from support.toy.interface_producers import StructArray


class BufferArray(Array):
    """Gives its data as a buffer with an offset."""

    def describe(self):
        block = self.owner if self.owner.base is None else self.owner.base
        data = block.data.toreadonly() if self.layout.readonly else block.data
        return super().describe() | {"data": data, "offset": self.layout.ptr - address_of(block)}


class ExporterWithADict(buffers.Exporter):
    @property
    def __array_interface__(self):
        return self.values.__array_interface__


class HostTargetImporter(DLPackImporter):
    """Asks for device memory to be brought to the host."""

    def device_of(self, obj):
        super().device_of(obj)
        return abi.CPU, 0

    def ask(self, obj, stream, copy):
        if obj.__dlpack_device__()[0] == abi.CPU:
            return super().ask(obj, stream, copy)
        return obj.__dlpack__(max_version=(1, 3), dl_device=(abi.CPU, 0))


class PrivateStreamImporter(CudaImporter):
    """Copies on a stream that only its own `read` knows of."""

    def take(self, obj):
        stream = Stream()
        with use_stream(stream):
            copied = super().take(obj, copy=True)
        copied.private = stream
        return copied

    @classmethod
    def subject(cls):
        def read(array):
            array.private.synchronize()
            return array.read()

        return Subject(cls.__name__, consumers={cls.protocol: cls().take}, read=read)


def upload_with_stream(values, *, stream):
    array = Array.upload(values)
    array.carried = stream
    return array


CLEAN = {
    "array": TableArray.subject(),
    "buffer": Subject("buffer", make=BufferArray.wrap),
    "struct": StructArray.subject(),
    "carried-stream": Subject("carried-stream", variants={"cuda": upload_with_stream}, make_stream=Stream),
    "queued": QueuedArray.subject(),
    "exporter": buffers.Exporter.subject(),
    "buffer-and-dict": Subject("buffer-and-dict", make=ExporterWithADict),
    "buffer-importer": buffers.Importer.subject(),
    "suboffset-importer": Subject("memoryview", consumers={"buffer": memoryview}),
    "device-importer": DeviceImporter.subject(),
    "dlpack-importer": TableImporter.subject(),
    "host-importer": HostImporter.subject(),
    "cuda-importer": CudaImporter.subject(),
    "private-stream-importer": PrivateStreamImporter.subject(),
    "stream-importer": StreamImporter.subject(),
}
"""These give no finding at all."""

_TELLING = (
    "float32",
    "bool",
    "empty",
    "fortran",
    "read-only",
    "byte-swapped",
    "record",
    "float4_e2m1fn",
    "masked",
)
FEWER_CASES = {
    "array": (*_TELLING, *(f"cuda/{name}" for name in _TELLING), "stream"),
    "carried-stream": ("cuda/float32",),
    "queued": ("cuda/float32",),
    "buffer-and-dict": ("float32",),
    "suboffset-importer": ("consumer/suboffsets",),
    "device-importer": ("consumer/own-device", "consumer/cuda/own-device", "consumer/cuda/to-the-host"),
    "private-stream-importer": ("consumer/pending-write", "consumer/pending-read"),
}
"""On a GPU, a case for each rule is enough; the built-in subjects run them all."""


class SplitsItsPointer(Array):
    def fields(self, copied=False):
        sound = super().fields(copied)
        return sound | {"data": sound["data"] // 256 * 256, "byte_offset": sound["data"] % 256}


class LegacyOnly(Array):
    def __dlpack__(self, stream=None):
        return super().__dlpack__(stream=stream)


class VersionedOnly(Array):
    def check_expressible(self, versioned):
        if not versioned:
            raise BufferError("legacy capsules are gone")
        super().check_expressible(versioned)


class RefusesStrides(Array):
    def check_type(self):
        if not self.owner.flags.c_contiguous:
            raise BufferError("only C order is exported")
        super().check_type()


class CopiesOnExport(Array):
    def source(self, kind, copy, stream):
        if copy is False:
            raise BufferError("exports are always copies")
        return super().source(kind, True, stream)


class NullDeleter(Array):
    """Its memory is never freed, so an export need hold nothing."""

    @classmethod
    def wrap(cls, values):
        buffers.leaked.append(values)
        return super().wrap(values)

    def source(self, kind, copy, stream):
        if copy:
            raise BufferError("a copy would need a deleter")
        return self

    def fields(self, copied=False):
        return super().fields(copied) | {"deleter": 0}


class OddStridesOnShortAxes(Array):
    def fields(self, copied=False):
        sound = super().fields(copied)
        pairs = zip(sound["shape"], sound["strides"], strict=True)
        return sound | {"strides": tuple(step if length > 1 else -(1 << 40) for length, step in pairs)}


class ReleasesOnTheNextExport(Array):
    def keepsake(self):
        ReleasesOnTheNextExport.latest = self
        return super().keepsake()


class KnowsItsShape(Array):
    @property
    def shape(self):
        return self.layout.shape


def takes_only_vectors(values):
    if values.ndim != 1 or values.dtype != np.uint8:
        raise ValueError("only vectors of bytes")
    return Array.wrap(values)


def keeps_everything(values, kept=[]):  # noqa: B006
    kept.append(Array.wrap(values))
    return kept[-1]


def refuses_strided(obj):
    array = np.from_dlpack(obj)
    if not array.flags.c_contiguous:
        raise ValueError("only C order is imported")
    return array


def remembers_the_last(obj, last=[]):  # noqa: B006
    last[:] = [np.from_dlpack(obj)]
    return last[0]


def producing(make):
    return Subject("unusual", make=make)


def consuming(take):
    return Subject("unusual", consumers={"dlpack": take, "array-interface": take})


UNUSUAL = {
    "pure-python": Subject("unusual", make=pure_python.Exporter, consumers={"dlpack": pure_python.take}),
    "splits-its-pointer": producing(SplitsItsPointer.wrap),
    "legacy-only": producing(LegacyOnly.wrap),
    "versioned-only": producing(VersionedOnly.wrap),
    "refuses-strides": producing(RefusesStrides.wrap),
    "copies-on-export": producing(CopiesOnExport.wrap),
    "releases-on-the-next-export": producing(ReleasesOnTheNextExport.wrap),
    "null-deleter": producing(NullDeleter.wrap),
    "odd-strides-on-short-axes": producing(OddStridesOnShortAxes.wrap),
    "compacts-its-input": producing(lambda values: Array.wrap(np.ascontiguousarray(values))),
    "casts-its-input": producing(lambda values: Array.wrap(values.astype("float32"))),
    "flattens-its-input": producing(lambda values: KnowsItsShape.wrap(values.ravel())),
    "takes-only-vectors": producing(takes_only_vectors),
    "keeps-everything": producing(keeps_everything),
    "bytes": producing(lambda values: values.tobytes()),
    "array-module": producing(lambda values: flat_array(values.dtype.char, values.ravel().tolist())),
    "memoryview": Subject("unusual", make=memoryview, consumers={"buffer": memoryview}),
    "imports-the-bytes": Subject("unusual", consumers={"buffer": bytes}),
    "imports-as-float32": Subject("unusual", consumers={"buffer": lambda obj: np.frombuffer(obj, "float32")}),
    "imports-by-copy": consuming(lambda obj: np.from_dlpack(obj).copy()),
    "imports-to-a-list": consuming(lambda obj: np.from_dlpack(obj).tolist()),
    "imports-and-returns-nothing": consuming(lambda obj: np.from_dlpack(obj).sum() and None),
    "imports-only-c-order": consuming(refuses_strided),
    "remembers-the-last-import": consuming(remembers_the_last),
    "imports-to-the-host": HostTargetImporter.subject(),
}
"""These may be warned about, but must not fail."""
