"""Tells which findings under one rule are the same thing seen on several cases."""

from __future__ import annotations

import re

from conformance.results import Result

_DTYPE = re.compile(r"\b(?:(?:u?int|b?float|b?complex)\d\w*|bool|(?:datetime|timedelta)64(?:\[\w+\])?)")
_EXCEPTION = re.compile(r"\b\w*(?:Error|Exception)\b")


def cause_of(result: Result) -> tuple[str, ...]:
    """Equal for findings with one outcome: the same side of the library did the same wrong thing.

    The values and the type of a case are left out. How a process died, or what was raised, is kept.
    """
    role = "consumer" if result.case.startswith("consumer/") else "producer"
    if result.status in ("crash", "timeout") or result.message.startswith("the process"):
        detail = re.sub(r"\d+", "N", _DTYPE.sub("TYPE", result.observed))
    else:
        detail = " ".join(_EXCEPTION.findall(result.observed)[:1])
    return result.status, role, _DTYPE.sub("TYPE", result.message), detail
