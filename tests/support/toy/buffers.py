"""A sound producer and consumer of the buffer protocol, and subclasses with one fault each."""

import ctypes
from dataclasses import replace

import numpy as np

from conformance import Subject
from conformance.cases import address_of
from conformance.probes import abi, buffer, native

from support.toy import callbacks
from support.toy.arrays import Array
from support.toy.faults import breaks, override, skip

asks = buffer.asks
leaked = []


class Exporter(native.BufferExporter):
    def __init__(self, values):
        self.values = values
        self.kept = {}

    @classmethod
    def subject(cls):
        return Subject(cls.__name__, make=cls, reallocate=cls.reallocate)

    def reallocate(self):
        self.kept["old"], self.values = self.values, self.values.copy()

    def fill_buffer(self, address, flags):
        if self.values.dtype.kind not in "biufc" or self.values.dtype.isbuiltin == 2:
            self.refuse("only plain numbers are exported")
        self.check_order(flags)
        self.check_writable(flags)
        view = abi.PyBuffer.from_address(address)
        for name, value in self.trim(self.members(flags), flags).items():
            setattr(view, name, self.pointer(name, value) if isinstance(value, bytes | tuple) else value or 0)

    def refuse(self, reason):
        raise BufferError(reason)

    def check_order(self, flags):
        is_c, is_f = self.values.flags.c_contiguous, self.values.flags.f_contiguous
        if (
            (not is_c and (asks(flags, abi.C_CONTIGUOUS) or not asks(flags, abi.STRIDES)))
            or (not is_f and asks(flags, abi.F_CONTIGUOUS))
            or (not (is_c or is_f) and asks(flags, abi.ANY_CONTIGUOUS))
        ):
            self.refuse("not contiguous")

    def check_writable(self, flags):
        if asks(flags, abi.WRITABLE) and not self.values.flags.writeable:
            self.refuse("read-only")

    def members(self, flags):
        values = self.values
        return {
            "buf": address_of(values),
            "len": values.nbytes,
            "itemsize": values.itemsize,
            "readonly": not values.flags.writeable,
            "ndim": values.ndim,
            "format": values.data.format.encode(),
            "shape": values.shape or None,
            "strides": values.strides or None,
            "suboffsets": None,
        }

    def trim(self, members, flags):
        needs = {"format": abi.FORMAT, "shape": abi.ND, "strides": abi.STRIDES}
        return members | {name: None for name, flag in needs.items() if not asks(flags, flag)}

    def pointer(self, name, value):
        array = np.array([*value, 0], np.uint8 if isinstance(value, bytes) else np.intp)
        return address_of(self.kept.setdefault(value, array))


def with_members(rule, case, edit, status="fail"):
    """`edit(members, exporter)` gives the members that are wrong."""

    def members(self, flags):
        sound = Exporter.members(self, flags)
        return sound | edit(sound, self)

    override(Exporter, f"buffer.{rule}", case, status, members=members)


def narrow(numbers):
    return numbers and tuple(ctypes.c_int32(number).value for number in numbers)


def negated_twin(members, exporter):
    return {"buf": address_of(exporter.kept.setdefault("twin", -exporter.values))}


with_members("view.members", "stepped", lambda m, e: {"len": m["shape"][0] * m["strides"][0]})
with_members("format.matches", "int64", lambda m, e: {"format": b"<l"})
with_members("format.matches", "uint16", lambda m, e: {"format": b"h"})
with_members("shape.matches", "float32", lambda m, e: {"shape": m["shape"][::-1]})
with_members("strides.bytes", "float32", lambda m, e: {"strides": tuple(s // 4 for s in m["strides"])})
with_members("data.pointer", "reversed", lambda m, e: {"buf": m["buf"] - 44})
with_members("values.match", "float32", negated_twin)
with_members("int.wide", "float32", lambda m, e: {"strides": narrow(m["strides"])})
with_members("data.read-only", "read-only", lambda m, e: {"readonly": False})
override(Exporter, "buffer.export.outcome", "float32", "crash", check_order=lambda *_: ctypes.string_at(8))
override(Exporter, "buffer.request.contiguous", "fortran", check_order=skip)
override(Exporter, "buffer.request.writable", "read-only", check_writable=skip)
override(Exporter, "buffer.request.members", "float32", "warn", trim=lambda self, members, flags: members)
override(Exporter, "buffer.request.buffer-error", "datetime", "warn", refuse=lambda self, reason: int(reason))


@breaks("buffer.view.members", "float32")
class ForgetsSuboffsets(Exporter):
    def trim(self, members, flags):
        del members["suboffsets"]
        return super().trim(members, flags)


@breaks("buffer.agrees", "float32", "warn")
class RawBytesBesideADict(Exporter):
    def __init__(self, values):
        super().__init__(values.reshape(-1).view(np.uint8))
        self.__array_interface__ = values.__array_interface__

    def reallocate(self):
        pass


@breaks("buffer.lifetime.data", "float32")
class ExportsATemporary(Exporter):
    """The memory belongs to the array, but the buffer holds only a helper."""

    @classmethod
    def subject(cls):
        return Subject(cls.__name__, make=cls)

    def __init__(self, values):
        layout = values.__array_interface__
        super().__init__(np.asarray(type("Borrowed", (), {"__array_interface__": layout})()))
        self.kept["values"] = values

    def members(self, flags):
        self.kept.pop("values", None)
        return super().members(flags)


@breaks("buffer.lifetime.reallocation", "float32", "warn")
class ResizesUnderABuffer(Exporter):
    def reallocate(self):
        self.values = self.values.copy()


@breaks("buffer.export.independent", "float32")
class OneShapeForAll(Exporter):
    shape = np.zeros(64, np.intp)

    def pointer(self, name, value):
        if name != "shape":
            return super().pointer(name, value)
        self.shape[: len(value)] = value
        return address_of(self.shape)


@breaks("buffer.export.no-leak", "float32")
class NeverFreesItsStrides(Exporter):
    def members(self, flags):
        callbacks.leak(16)
        return super().members(flags)


class Importer:
    flags = abi.STRIDES | abi.FORMAT

    @classmethod
    def subject(cls):
        return Subject(cls.__name__, consumers={"buffer": cls().take}, read=Array.read)

    def take(self, obj):
        view = buffer.View(obj, self.flags)
        return Array(self.layout_of(view, replace(view.layout(), keep=None)), self.owner_of(view, obj))

    def layout_of(self, view, layout):
        return layout

    def owner_of(self, view, obj):
        return view


def misreads(rule, scenario, edit, status="fail"):
    """`edit(members, layout)` gives the fields of the layout as the consumer takes them to be."""

    def layout_of(self, view, layout):
        return replace(layout, **edit(view.members(), layout))

    override(Importer, f"buffer.{rule}", f"consumer/{scenario}", status, layout_of=layout_of)


misreads("import.values", "byte-swapped", lambda m, it: {"dtype": it.dtype.newbyteorder("=")})
misreads(
    "format.matches",
    "format-standard-long",
    lambda m, it: {"dtype": np.dtype("l")} if m.format == b"=l" else {},
)
misreads("strides.bytes", "reversed", lambda m, it: {"strides": tuple(map(abs, it.strides))})
misreads("strides.null", "null-strides", lambda m, it: {"strides": m.strides[:]} if m.ndim else {}, "warn")
misreads("int.wide", "wide-extent", lambda m, it: {"shape": narrow(it.shape)})
misreads("import.empty-forms", "empty-null-pointer", lambda m, it: {"ptr": m.buf or int("NULL")}, "warn")
misreads("data.read-only", "stays-read-only", lambda m, it: {"readonly": False}, "warn")
override(Importer, "buffer.release.once", "consumer/released", owner_of=lambda self, view, obj: obj)
override(
    Importer, "buffer.release.once", "consumer/released", owner_of=lambda self, view, obj: leaked.append(view)
)


@breaks("buffer.release.once", "consumer/fortran")
class LeaksWhatItRefuses(Importer):
    def layout_of(self, view, layout):
        if not layout.is_compact("C"):
            leaked.append(view)
            raise BufferError("only C order is imported")
        return layout


@breaks("buffer.import.suboffsets", "consumer/suboffsets")
class IgnoresSuboffsets(Importer):
    def take(self, obj):
        view = buffer.View(obj, abi.FULL_RO)
        view.raw.suboffsets = 0
        return Array(replace(view.layout(), keep=None), view)
