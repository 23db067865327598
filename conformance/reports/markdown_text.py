"""Puts a subject's text into GitHub's Markdown so that it stays text."""

from __future__ import annotations

import re

from conformance.reports.text import one_line, printable


def inline(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>&|~#!$:@])", r"\\\1", one_line(text))


def code_span(text: str) -> str:
    """Unlike escaped text, this also keeps GitHub from turning @name, #12 or an address into a link."""
    ticks = _ticks_beyond(text, 1)
    return f"{ticks} {one_line(text)} {ticks}" if "`" in text or not text else f"`{one_line(text)}`"


def fenced(text: str, language: str = "text") -> str:
    fence = _ticks_beyond(text, 3)
    return f"{fence}{language}\n{printable(text)}\n{fence}"


def _ticks_beyond(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])
