"""The `interop` command. Each subcommand is a module with a `run(arguments) -> int`, imported on need."""

from __future__ import annotations

import io
import os
import sys
import traceback
from collections.abc import Sequence
from importlib import import_module

from conformance.cli.arguments import parse_arguments
from conformance.reports.text import printable
from conformance.results import UsageError


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A subject's text may not fit the locale.
    try:
        arguments = parse_arguments(sys.argv[1:] if argv is None else argv)
        exit_code: int = import_module(f"{__name__}.{arguments.command}").run(arguments)
    except UsageError as error:
        from conformance.reports.github import commands_stopped

        with commands_stopped(sys.stderr):
            print(f"interop: error: {printable(str(error))}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("interop: interrupted", file=sys.stderr)
        return 130
    except BrokenPipeError:
        # The reader, say `head`, has had enough. Python would complain again as it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except Exception:
        # Python's own status would be 1, which blames the subject.
        print(
            printable(traceback.format_exc()), "interop: error: a fault in this tool", sep="", file=sys.stderr
        )
        return 2
    return exit_code
