"""The `typestr` and `descr` spellings of a dtype, which both array interfaces share."""

import sys
from _operator import index  # `operator` is much slower to import

from interop.errors import UnsupportedError, malformed, shown

NATIVE, SWAPPED = ("<", ">") if sys.byteorder == "little" else (">", "<")

MAX_DESCR_DEPTH = 32
MAX_DESCR_FIELDS = 10_000
MAX_ITEMSIZE = 2**31 - 1

_SIZES = {
    "b": (1,),
    "i": (1, 2, 4, 8),
    "u": (1, 2, 4, 8),
    "f": (2, 4, 8, 12, 16),
    "c": (8, 16, 24, 32),
    "m": (8,),
    "M": (8,),
}
_TIME_UNITS = ("Y", "M", "W", "D", "h", "m", "s", "ms", "us", "ns", "ps", "fs", "as")
_INEXCHANGEABLE = {"O": "Python objects", "t": "bit fields"}

Fields = tuple[tuple[object, "str | Fields", tuple[int, ...]], ...]  # name, type, shape


class Scalar:
    """A parsed typestr."""

    def __init__(self, order: str, kind: str, count: int, unit: str) -> None:
        self.kind = kind
        self.unit = unit
        self.itemsize = 4 * count if kind == "U" else count  # NumPy counts characters here, not bytes
        self.word = {"S": 1, "V": 1, "U": 4, "c": count // 2}.get(kind, count)
        self.swapped = order == SWAPPED and self.word > 1
        order = SWAPPED if self.swapped else NATIVE if self.word > 1 else "|"
        self.typestr = f"{order}{kind}{count}{unit}"


def _is_time_unit(text: str) -> bool:
    unit = text[1:-1].lstrip("0123456789")
    multiple = text[1 : -1 - len(unit)] or "1"
    return text.endswith("]") and unit in _TIME_UNITS and len(multiple) < 10 and int(multiple) > 0


def parse_typestr(typestr: object, protocol: str, field: str = "typestr") -> Scalar:
    text = typestr.decode("latin-1") if isinstance(typestr, bytes) else typestr
    if not isinstance(text, str) or not text.isascii():
        raise malformed(protocol, field, typestr, "it must be a string such as '<f4'")
    order, rest = (text[0], text[1:]) if text.startswith(("<", ">", "|", "=")) else ("=", text)
    kind = rest[:1]
    digits, bracket, unit = rest[1:].partition("[")
    if kind in _INEXCHANGEABLE and (digits.isdecimal() or not digits):
        raise UnsupportedError(
            f"{protocol}: {field} is {shown(text)}: {_INEXCHANGEABLE[kind]} cannot be exchanged; "
            "convert them to a numeric dtype"
        )
    if not (kind in _SIZES or kind in ("S", "U", "V")) or not digits.isdecimal() or len(digits) > 10:
        raise malformed(protocol, field, text, "it must be a byte order, a kind and a size, such as '<f4'")
    if bracket and not (kind in "mM" and _is_time_unit(bracket + unit)):
        raise malformed(protocol, field, text, "only the kinds 'm' and 'M' take a unit, such as '[ns]'")
    scalar = Scalar(order, kind, int(digits), bracket + unit)
    if kind in _SIZES and scalar.itemsize not in _SIZES[kind]:
        raise malformed(protocol, field, text, f"the sizes of kind {kind!r} are {_SIZES[kind]}")
    if scalar.itemsize > MAX_ITEMSIZE:
        raise malformed(protocol, field, text, f"an item has at most {MAX_ITEMSIZE} bytes")
    return scalar


class Record:
    """A parsed descr: its fields as nested tuples, its size, and its widest word."""

    def __init__(self, descr: object, protocol: str) -> None:
        self._protocol = protocol
        self._budget = MAX_DESCR_FIELDS  # counted across levels, so a list that repeats itself ends quickly
        self.word = 1
        self.fields, self.itemsize = self._read_fields(descr, 1)

    def _read_fields(self, descr: object, depth: int) -> tuple[Fields, int]:
        if not isinstance(descr, list | tuple):
            raise malformed(self._protocol, "descr", descr, "it must be a list of fields")
        self._budget -= len(descr)
        if depth > MAX_DESCR_DEPTH or self._budget < 0:
            limits = f"the limits are {MAX_DESCR_DEPTH} levels and {MAX_DESCR_FIELDS} fields"
            raise malformed(self._protocol, "descr", descr, limits)
        fields, names, itemsize = [], set[str](), 0
        for entry in tuple(descr):
            if not isinstance(entry, list | tuple) or len(parts := tuple(entry)) not in (2, 3):
                raise malformed(self._protocol, "a descr field", entry, "it must be (name, type[, shape])")
            name = self._read_name(parts[0], names)
            element, size = self._read_type(parts[1], depth)
            shape = self._read_shape(parts[2]) if len(parts) == 3 else ()
            for extent in shape:
                size *= extent
            fields.append((name, element, shape))
            itemsize += size
        return tuple(fields), itemsize

    def _read_name(self, name: object, taken: set[str]) -> object:
        parts = tuple(name) if isinstance(name, list | tuple) and len(name) == 2 else (name,)
        for part in parts:
            if not isinstance(part, str) or part in taken:
                raise malformed(self._protocol, "a descr name", name, "names are strings, each used once")
            if part:
                taken.add(part)
        return parts if len(parts) == 2 else name

    def _read_type(self, element: object, depth: int) -> tuple[str | Fields, int]:
        if isinstance(element, tuple) and len(element) == 2 and isinstance(element[1], dict):
            element = element[0]  # NumPy appends a dtype's metadata
        if isinstance(element, list | tuple):
            return self._read_fields(element, depth + 1)
        scalar = parse_typestr(element, self._protocol, "a descr type")
        self.word = max(self.word, scalar.word)
        return scalar.typestr, scalar.itemsize

    def _read_shape(self, shape: object) -> tuple[int, ...]:
        extents = tuple(shape) if isinstance(shape, list | tuple) else (shape,)
        try:
            if len(extents) <= 32 and all(0 <= index(extent) <= MAX_ITEMSIZE for extent in extents):
                return tuple(map(index, extents))
        except TypeError:
            pass
        raise malformed(self._protocol, "a descr shape", shape, "it must be a short tuple of sizes")


def as_descr(fields: Fields) -> list[tuple[object, ...]]:
    """Parsed fields in the form that the interfaces carry."""
    entries: list[tuple[object, ...]] = []
    for name, element, shape in fields:
        entry = (name, element if isinstance(element, str) else as_descr(element))
        entries.append((*entry, shape) if shape else entry)
    return entries


def as_numpy_record(fields: Fields) -> object:
    """Parsed fields as a NumPy dtype. Unnamed opaque fields are padding, which NumPy would name."""
    import numpy

    spec: dict[str, list[object]] = {"names": [], "titles": [], "formats": [], "offsets": []}
    offset = 0
    for position, (label, element, shape) in enumerate(fields):
        base = element if isinstance(element, str) else as_numpy_record(element)
        dtype = numpy.dtype((base, shape) if shape else base)  # type: ignore[call-overload]
        title, name = label if isinstance(label, tuple) else (None, label)
        if name or not (isinstance(element, str) and element[1] == "V"):
            for column, value in zip(
                spec.values(), (name or f"f{position}", title, dtype, offset), strict=True
            ):
                column.append(value)
        offset += dtype.itemsize
    return numpy.dtype({**spec, "itemsize": offset})  # type: ignore[call-overload]
