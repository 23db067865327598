"""What the subcommands share in showing their work: the progress bars and the report files."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from rich.progress import BarColumn, MofNCompleteColumn, Progress, TaskID, TextColumn, TimeElapsedColumn

from conformance.reports.files import check_writable
from conformance.reports.terminal import make_console, print_line
from conformance.reports.text import one_line
from conformance.results import UsageError


@contextmanager
def progress_bars() -> Iterator[Callable[[str, int, int], None]]:
    """A function of a label, the steps done and their total. It draws on standard error.

    A log gets one line for each label instead of bars, so that it shows where a stuck job was.
    """
    console = make_console(stderr=True)
    animated = console.is_interactive and console.color_system is not None and console.file.isatty()
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeElapsedColumn(),
    )
    bars = Progress(*columns, console=console, transient=True, redirect_stdout=False)
    tasks: dict[str, TaskID] = {}
    lock = threading.Lock()

    def advance(label: str, done: int, total: int) -> None:
        with lock:
            if label not in tasks:
                tasks[label] = bars.add_task(one_line(label), total=total)
                if not animated:
                    print_line(console, f"{one_line(label)} ...")
        bars.update(tasks[label], completed=done, total=total)

    if animated:
        with bars:
            yield advance
    else:
        yield advance


def check_destinations(*paths: Path | None, keep: Path | None = None) -> None:
    """Refuses files that cannot be written, or that would overwrite each other or `keep`."""
    taken = {keep.resolve()} if keep else set()
    for path in filter(None, paths):
        check_writable(path)
        if path.resolve() in taken and not path.is_char_device():
            raise UsageError(f"{path} is named for two purposes; give each report a file of its own")
        taken.add(path.resolve())
