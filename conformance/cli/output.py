"""What the subcommands share in showing their work: the progress bars and the report files."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Sequence, Set
from contextlib import contextmanager
from pathlib import Path

from rich.progress import BarColumn, MofNCompleteColumn, Progress, TaskID, TextColumn, TimeElapsedColumn

from conformance.reports.files import check_writable
from conformance.reports.terminal import make_console, print_line
from conformance.reports.text import one_line
from conformance.results import UsageError

_SOURCE_SUFFIXES = frozenset(
    {".py", ".pyi", ".pyw", ".pyx", ".pxd", ".pxi", ".ipynb", ".so", ".sh", ".cfg", ".ini", ".yml", ".yaml"}
    | {".c", ".h", ".cc", ".cpp", ".cxx", ".hpp", ".cu", ".cuh", ".rs", ".f90", ".cmake"}
)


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


def check_destinations(*paths: Path | None, keep: Sequence[Path | None] = ()) -> None:
    """Refuses files that cannot be written, that hold source code, or that are named twice or in `keep`."""
    taken = {path.resolve() for path in keep if path}
    for path in filter(None, paths):
        check_writable(path)
        if path.resolve() in taken and not path.is_char_device():
            raise UsageError(f"{path} is named for two purposes; give each report a file of its own")
        refuse_source(path, _SOURCE_SUFFIXES | {".toml"})
        taken.add(path.resolve())


def refuse_source(path: Path, suffixes: Set[str] = _SOURCE_SUFFIXES) -> None:
    """A flag whose value was forgotten takes the next word for it, and that is often a user's own file."""
    if path.is_file() and {path.suffix.lower(), path.resolve().suffix.lower()} & suffixes:
        raise UsageError(f"cannot write {path}: it is a source file, and would be lost; name another file")
