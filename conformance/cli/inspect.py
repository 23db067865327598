"""`interop inspect`: the raw fields of each protocol, read in a worker, with no verdict."""

from __future__ import annotations

from argparse import Namespace
from contextlib import suppress
from functools import partial
from typing import Any

from conformance import probes
from conformance.cases import STANDARD, Case
from conformance.ci.settings import Settings
from conformance.engine import in_worker
from conformance.engine.in_worker import STREAM_CASE, CaseId, SubjectInfo
from conformance.engine.subject_run import ask
from conformance.engine.targets import resolve
from conformance.isolation.worker import DEFAULT_TIMEOUT, Crashed, TimedOut, Worker
from conformance.reports.terminal import make_console, print_fields, print_line
from conformance.results import UsageError, suggest
from conformance.verdicts import Outcome, show_error

_ADDRESSES = ("data", "handle")


def run(arguments: Namespace) -> int:
    timeout = Settings().overridden_by(timeout=arguments.timeout).timeout or DEFAULT_TIMEOUT
    target, console = resolve(arguments.target), make_console()
    described = died = 0
    with Worker(partial(in_worker.load, target, preload=False)) as worker:
        info = ask(worker, target, in_worker.subject_info)
        for case in [arguments.case] if arguments.case else _plainest(info):
            try:
                what, protocols = worker.call(_describe, _find_case(info, case), timeout=timeout)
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


def _plainest(info: SubjectInfo) -> list[str]:
    """One array from each maker, and the stream; for a subject that makes none, all its own cases."""
    arrays = [f"{group}/{next(iter(STANDARD))}".lstrip("/") for group in info.makers]
    return arrays + [name for name in info.own_cases if not arrays or name == STREAM_CASE]


def _find_case(info: SubjectInfo, name: str) -> CaseId:
    if name in info.own_cases:
        return CaseId("", name)
    group, _, label = name.rpartition("/")
    if group in info.makers:
        with suppress(ValueError):
            return CaseId(group, label, Case.named(label))
    names = [
        *info.own_cases,
        *(f"{group}/{label}".lstrip("/") for group in info.makers for label in STANDARD),
    ]
    raise UsageError(f"unknown case {name!r}{suggest(name, names, always=True)}")


def _describe(case_id: CaseId) -> tuple[str, dict[str, dict[str, Any]]]:
    """The object's type and the fields of each of its protocols. This runs in the worker."""
    sample = in_worker.sample_of(case_id)
    try:
        obj = sample.call_factory(sample.values)
    except Exception as error:
        return f"cannot be made: {error.message if isinstance(error, Outcome) else show_error(error)}", {}
    return f"{type(obj).__module__}.{type(obj).__qualname__}", probes.describe(obj)
