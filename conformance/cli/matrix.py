"""`interop matrix`. It describes and does not judge, so it exits with 0 whatever the cells say."""

from __future__ import annotations

from argparse import Namespace

from conformance.ci.settings import Settings
from conformance.cli.output import check_destinations, progress_bars
from conformance.matrix.html import to_html
from conformance.matrix.run import run_matrix
from conformance.matrix.terminal import print_matrix
from conformance.reports.files import write_atomically
from conformance.reports.terminal import make_console


def run(arguments: Namespace) -> int:
    settings = Settings().overridden_by(timeout=arguments.timeout, jobs=arguments.jobs)
    check_destinations(arguments.json, arguments.html)
    with progress_bars() as progress:
        matrix = run_matrix(
            arguments.frameworks, timeout=settings.timeout, jobs=settings.jobs, progress=progress
        )
    if arguments.json:
        write_atomically(arguments.json, matrix.to_json())
    if arguments.html:
        write_atomically(arguments.html, to_html(matrix))
    print_matrix(make_console(), matrix)
    return 0
