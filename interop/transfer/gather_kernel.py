"""The gather kernel: word i of the destination is the i-th word of a strided walk over the source.

It is PTX, so the driver alone compiles it. Each thread splits its indices into coordinates with
multiplications in place of divisions, which is exact below 2**31 words; a longer walk is cut in pieces.
"""

import re
import struct

from interop.driver.kernel import Module
from interop.transfer.gather_plan import Axes, count_words, pieces

THREADS = 256
WORDS_PER_THREAD = 4
MAX_WORDS = 2**31 - 1
MAX_AXES = 31  # each has at least two words

_HEADER = struct.Struct("=QQII")  # source, destination, words, axes
_AXIS = struct.Struct("=qIII4x")  # stride, extent, multiplier, shift; the innermost comes first
_PARAMETER_BYTES = _HEADER.size + MAX_AXES * _AXIS.size

# By word size: the type of a load or store, and the registers that hold word n.
_WORDS = {
    1: ("u8", "%small{n}"),
    2: ("u16", "%small{n}"),
    4: ("u32", "%small{n}"),
    8: ("u64", "%low{n}"),
    16: ("v2.u64", "{{%low{n}, %high{n}}}"),
}


def _each(*lines: str) -> str:
    return "\n".join(line.format(n=n, step=n * THREADS) for n in range(WORDS_PER_THREAD) for line in lines)


def _name(word: int, bools: bool) -> str:
    return f"gather_bools{word}" if bools else f"gather{word}"


def _normalize(register: str, bits: int) -> list[str]:
    """Sets each byte that is not 0 to 1: adding 0x7f to its low seven bits carries into the eighth."""
    spare, ones = "%taken" if bits == 32 else "%wide", (2**bits - 1) // 255
    return [
        f"and.b{bits} {spare}, {register}, {0x7F * ones:#x};",
        f"add.u{bits} {spare}, {spare}, {0x7F * ones:#x};",
        f"or.b{bits} {spare}, {spare}, {register};",
        f"shr.u{bits} {spare}, {spare}, 7;",
        f"and.b{bits} {register}, {spare}, {ones:#x};",
    ]


def _kernel(word: int, bools: bool) -> str:
    kind, registers = _WORDS[word]
    start = _each(
        "add.u32 %index{n}, %first, {step};",
        "setp.lt.u32 %live{n}, %index{n}, %words;",
        "mov.u32 %rest{n}, %index{n};",
        "mov.u64 %from{n}, %source;",
    )
    split = _each(
        "mad.hi.u32 %quotient, %rest{n}, %multiplier, %rest{n};",
        "shr.u32 %quotient, %quotient, %shift;",
        "mul.lo.u32 %taken, %quotient, %extent;",
        "sub.u32 %taken, %rest{n}, %taken;",
        "cvt.u64.u32 %wide, %taken;",
        "mad.lo.s64 %from{n}, %wide, %stride, %from{n};",
        "mov.u32 %rest{n}, %quotient;",
    )
    load = _each(f"@%live{{n}} ld.global.{kind} {registers}, [%from{{n}}];")
    parts = re.findall(r"%\w+{n}", registers) if bools else []
    store = _each(
        *(line for part in parts for line in _normalize(part, 32 if word <= 4 else 64)),
        f"mad.wide.u32 %wide, %index{{n}}, {word}, %destination;",
        f"@%live{{n}} st.global.{kind} [%wide], {registers};",
    )
    count = WORDS_PER_THREAD
    return f"""
.visible .entry {_name(word, bools)}(.param .align 8 .b8 walk[{_PARAMETER_BYTES}])
{{
.reg .pred %done, %live<{count}>;
.reg .b32 %words, %axes, %first, %thread, %extent, %multiplier, %shift, %quotient, %taken;
.reg .b32 %index<{count}>, %rest<{count}>, %small<{count}>;
.reg .b64 %source, %destination, %axis, %stride, %wide, %from<{count}>, %low<{count}>, %high<{count}>;
ld.param.u64 %source, [walk];
ld.param.u64 %destination, [walk+8];
ld.param.u32 %words, [walk+16];
ld.param.u32 %axes, [walk+20];
mov.u64 %axis, walk;
add.u64 %axis, %axis, {_HEADER.size};
mov.u32 %first, %ctaid.x;
mov.u32 %thread, %tid.x;
mad.lo.u32 %first, %first, {THREADS * WORDS_PER_THREAD}, %thread;
{start}
NEXT_AXIS:
.pragma "nounroll";
setp.eq.u32 %done, %axes, 0;
@%done bra MOVE;
ld.param.u64 %stride, [%axis];
ld.param.u32 %extent, [%axis+8];
ld.param.u32 %multiplier, [%axis+12];
ld.param.u32 %shift, [%axis+16];
{split}
add.u64 %axis, %axis, {_AXIS.size};
sub.u32 %axes, %axes, 1;
bra NEXT_AXIS;
MOVE:
{load}
{store}
ret;
}}
"""


PTX = ".version 6.0\n.target sm_50\n.address_size 64\n" + "".join(
    _kernel(word, bools) for word in _WORDS for bools in (False, True)
)
_module = Module(PTX)


def divider(extent: int) -> tuple[int, int]:
    """(m, s) such that n // extent == ((n * m >> 32) + n) >> s for every n below 2**31."""
    shift = (extent - 1).bit_length()
    return (2**32 * (2**shift - extent)) // extent + 1, shift


def gather(
    destination: int, source: int, word: int, axes: Axes, stream: int, device: int, bools: bool
) -> None:
    """Queue the walk from the address `source`. With `bools`, every byte that is not 0 is stored as 1."""
    for start, part in pieces(source, axes, MAX_WORDS):
        words = count_words(part)
        walk = _HEADER.pack(start, destination, words, len(part))
        walk += b"".join(_AXIS.pack(stride, extent, *divider(extent)) for extent, stride in reversed(part))
        blocks = -(-words // (THREADS * WORDS_PER_THREAD))
        parameter = walk.ljust(_PARAMETER_BYTES, b"\0")
        _module.launch(_name(word, bools), blocks, THREADS, parameter, stream, device)
        destination += words * word
