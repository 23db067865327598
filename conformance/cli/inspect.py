"""`interop inspect`: the raw fields of each protocol, read in a worker, with no verdict."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Callable
from functools import cache, partial
from typing import Any

from conformance import probes
from conformance.cases import STANDARD, Case
from conformance.ci.settings import Settings
from conformance.engine.in_worker import STREAM_CASE
from conformance.engine.targets import Target, resolve
from conformance.isolation.worker import DEFAULT_TIMEOUT, START_TIMEOUT, Crashed, TimedOut, Worker
from conformance.reports.terminal import make_console, print_fields, print_line
from conformance.results import UsageError, suggest
from conformance.subject import Subject
from conformance.verdicts import Outcome, show_error

_ADDRESSES = ("data", "handle")


def run(arguments: Namespace) -> int:
    timeout = Settings().overridden_by(timeout=arguments.timeout).timeout or DEFAULT_TIMEOUT
    target, console = resolve(arguments.target), make_console()
    described = died = 0
    with Worker(partial(_plainest, target)) as worker:
        try:
            cases = (
                [arguments.case] if arguments.case else worker.call(_plainest, target, timeout=START_TIMEOUT)
            )
        except (Crashed, TimedOut) as death:
            raise UsageError(f"cannot load {target.name}: {death}\n{death.stderr}".rstrip()) from None
        for case in cases:
            try:
                what, protocols = worker.call(_describe, target, case, timeout=timeout)
            except (Crashed, TimedOut) as death:
                what, protocols = str(death), {}
                died += 1
            print_line(console, f"{target.name}, case {case}: {what}", "bold")
            for protocol, fields in protocols.items():
                print_line(console, f"  {protocol}", "cyan")
                print_fields(console, [(key, _spell(key, value)) for key, value in fields.items()], indent=4)
            console.print()
            described += bool(protocols)
    if not described and not died:
        raise UsageError(f"{target.name} gave no object that speaks any of the protocols")
    return 1 if died else 0


def _spell(key: str, value: Any) -> str:
    if isinstance(value, list):
        items = [_spell(key, item) for item in value]
        return f"({', '.join(items)})" if items else "()"
    return hex(value) if key in _ADDRESSES and type(value) is int else str(value) or "''"


@cache
def _subject(target: Target) -> Subject:
    return target.load().subject


def _makers(subject: Subject) -> dict[str, Callable[..., Any]]:
    return ({"": subject.make} if subject.make else {}) | dict(subject.variants)


def _specials(subject: Subject) -> dict[str, Callable[[], Any]]:
    return dict(subject.cases) | ({STREAM_CASE: subject.make_stream} if subject.make_stream else {})


def _plainest(target: Target) -> list[str]:
    """One array from each maker, and the stream; for a subject that makes none, all its special objects."""
    subject = _subject(target)
    arrays = [f"{group}/{next(iter(STANDARD))}".lstrip("/") for group in _makers(subject)]
    return arrays + [name for name in _specials(subject) if not arrays or name == STREAM_CASE]


def _describe(target: Target, name: str) -> tuple[str, dict[str, dict[str, Any]]]:
    make = _factory(_subject(target), name)
    try:
        obj = make()
    except Exception as error:
        return f"cannot be made: {error.message if isinstance(error, Outcome) else show_error(error)}", {}
    return f"{type(obj).__module__}.{type(obj).__qualname__}", probes.describe(obj)


def _factory(subject: Subject, name: str) -> Callable[[], Any]:
    makers, specials = _makers(subject), _specials(subject)
    if name in specials:
        return specials[name]
    group, _, label = name.rpartition("/")
    try:
        make, case = makers[group], Case.named(label)
    except (KeyError, ValueError):
        names = [*specials, *(f"{group}/{label}".lstrip("/") for group in makers for label in STANDARD)]
        raise UsageError(f"unknown case {name!r}{suggest(name, names, always=True)}") from None
    return lambda: make(case.values())
