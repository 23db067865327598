"""Checks how an object speaks the array and stream protocols."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

from conformance.results import Report, Result, UsageError

if TYPE_CHECKING:
    from conformance.pytest_gate import parametrize
    from conformance.runner import check
    from conformance.subject import Subject

__all__ = ["Report", "Result", "Subject", "UsageError", "check", "parametrize"]

_LAZY = {"Subject": "subject", "check": "runner", "parametrize": "pytest_gate"}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_LAZY[name]}"), name)
