"""Writes the TOML of a baseline. Lists are wrapped: one line for each name would make it many pages long."""

from __future__ import annotations

import json
from collections.abc import Sequence

from conformance.results import UsageError

_WIDTH = 120
_INDENT = "    "


def string(text: str) -> str:
    try:
        text.encode()
    except UnicodeEncodeError:
        raise UsageError(
            f"a baseline cannot hold the name {text!a}, which cannot be encoded as UTF-8; rename the "
            "subject, the case or the file that it comes from"
        ) from None
    # A JSON string is a TOML string, except that TOML also wants DEL escaped.
    return json.dumps(text, ensure_ascii=False).replace("\x7f", r"\u007f")


def array(key: str, *paragraphs: Sequence[str]) -> str:
    """`key = [...]`. If it does not fit on one line, each paragraph starts a new one."""
    quoted = [[string(item) for item in paragraph] for paragraph in paragraphs]
    flat = f"{key} = [{', '.join(item for paragraph in quoted for item in paragraph)}]"
    if len(flat) <= _WIDTH:
        return flat
    lines: list[str] = []
    for paragraph in quoted:
        for index, item in enumerate(paragraph):
            if index and len(lines[-1]) + len(item) + 2 <= _WIDTH:
                lines[-1] += f" {item},"
            else:
                lines.append(f"{_INDENT}{item},")
    return "\n".join([f"{key} = [", *lines, "]"])
