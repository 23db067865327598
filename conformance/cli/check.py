"""`interop check`"""

from __future__ import annotations

import secrets
import sys
from argparse import Namespace
from importlib import import_module
from pathlib import Path

from conformance.ci.run import Audit
from conformance.ci.settings import PARSERS, Settings, find_settings, read_settings
from conformance.cli.output import check_destinations, progress_bars
from conformance.reports import github
from conformance.reports.files import check_writable, write_atomically
from conformance.reports.html_report import to_html
from conformance.reports.json_report import to_json
from conformance.reports.junit import to_junit
from conformance.reports.run_report import Outcome
from conformance.reports.terminal import make_console, print_line, print_outcome
from conformance.reports.text import counted


def run(arguments: Namespace) -> int:
    settings = _settings(arguments)
    with Audit(settings, updating=arguments.update_baseline) as audit:
        # Whatever can be known to go wrong must do so before the long part.
        check_destinations(settings.json, settings.junit, settings.html, keep=audit.baseline.path)
        if arguments.update_baseline and audit.baseline.path:
            check_writable(audit.baseline.path)
            import_module("conformance.ci.baseline_update")
        if settings.explore:
            import_module("conformance.engine.explore")
        known_before = set(audit.baseline.known)
        outcome = _audit(audit, update=arguments.update_baseline)

    # Files first: a reader that closes the pipe early must not cost them.
    for path, render in ((settings.json, to_json), (settings.junit, to_junit), (settings.html, to_html)):
        if path:
            write_atomically(path, render(outcome))
    with github.commands_stopped(sys.stdout):
        console = make_console()
        print_outcome(console, outcome, verbose=arguments.verbose)
        if arguments.update_baseline and not outcome.errors:
            known = set(audit.baseline.known)
            added, removed = len(known - known_before), len(known_before - known)
            print_line(
                console,
                f"{outcome.baseline} lists {counted(len(known), 'case')}: {added} new, {removed} gone",
            )
    if github.on_github_actions():
        github.publish(outcome)
    for error in outcome.errors:
        print_line(make_console(stderr=True), f"interop: error: {error}")
    return outcome.exit_code()


def _settings(arguments: Namespace) -> Settings:
    if arguments.isolated:
        settings = Settings()
    else:
        settings = read_settings(arguments.config) if arguments.config else find_settings(Path())
    flags = {name: getattr(arguments, name) for name in PARSERS}
    return settings.overridden_by(**{**flags, "targets": arguments.targets or None})


def _audit(audit: Audit, *, update: bool) -> Outcome:
    if missing := audit.missing_gpu():
        return audit.outcome([], environment=audit.environment(), errors=[missing])
    count, seed = audit.settings.explore, None
    with progress_bars() as progress:
        records = audit.run(progress=progress)
        if count:
            seed = secrets.randbelow(10**6) if audit.settings.seed is None else audit.settings.seed
            records += audit.explore(records, count, seed, progress)
    errors = audit.errors(records)
    if update and not errors:
        audit.update_baseline(records)
    return audit.outcome(records, environment=audit.environment(), errors=errors, seed=seed)
