"""Cuts a valid baseline into its tables, each with the comments that must move when it does.

tomlkit files a comment under the table before it, whichever one it is about, so this goes by the lines.
"""

from __future__ import annotations

import re
import tomllib
from dataclasses import dataclass
from itertools import pairwise

_STRING_OR_COMMENT = re.compile(
    r'''"""(?:\\.|[^\\])*?"{3,5}|'{3}.*?'{3,5}|"(?:\\.|[^"\\])*"|'[^']*'|(#[^\n]*)''', re.DOTALL
)


@dataclass
class Section:
    """One table.

    name: the first key of its header.
    note: comments before it that a blank line sets apart.
    above: the comments that touch its header.
    text: the header, the keys, and the comments that touch the last key.
    """

    name: str
    note: str
    above: str
    text: str

    def as_string(self) -> str:
        return paragraphs(self.note, f"{self.above}\n{self.text}".strip("\n"))


def split(text: str) -> tuple[str, list[Section], str]:
    """The text before the tables, the tables, and the comments after them."""
    lines = text.split("\n")
    # With strings blanked out, the first character of a line says what kind of line it is.
    masked = _STRING_OR_COMMENT.sub(lambda found: found[1] or "x" + "\nx" * found[0].count("\n"), text)
    kinds = [line.strip()[:1] for line in masked.split("\n")]
    headers = [number for number, kind in enumerate(kinds) if kind == "["]
    if not headers:
        return text.rstrip(), [], ""

    def between(start: int, end: int) -> str:
        return "\n".join(lines[start:end]).strip("\n").rstrip()

    def back_over(number: int, *skipped: str) -> int:
        while number and kinds[number - 1] in skipped:
            number -= 1
        return number

    end = back_over(headers[0], "#")
    head, sections = between(0, end), []
    for header, following in pairwise([*headers, len(lines)]):
        top = back_over(header, "#")
        note, end = between(end, top), back_over(following, "#", "")
        limit = back_over(following, "#") if following < len(lines) else following
        while end < limit and kinds[end] == "#":
            end += 1
        (name,) = tomllib.loads(lines[header])
        sections.append(Section(name, note, between(top, header), between(header, end)))
    return head, sections, between(end, len(lines))


def comments_in(text: str) -> list[str]:
    return [found[1] for found in _STRING_OR_COMMENT.finditer(text) if found[1]]


def paragraphs(*texts: str) -> str:
    return "\n\n".join(filter(None, texts))
