"""Records which lines of the two packages run, in every Python process that has this folder on its path.

coverage.py saves its data when a process exits, but the suite's workers never exit: they crash or are
killed. So each process appends its new lines to one shared log, and a worker does so before every reply.
`report.py` reads the log.
"""

import atexit
import json
import sys
from collections import defaultdict
from importlib.util import find_spec
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
LOG = ROOT / "build" / "line-coverage.jsonl"
PACKAGES = [str(ROOT / "interop"), str(ROOT / "conformance")]


def record() -> None:
    import coverage

    measurement = coverage.Coverage(None, config_file=False, include=[f"{each}/*" for each in PACKAGES])
    measurement.start()
    # The public way to these lines writes a database each time, which is too slow for every reply.
    executed: Any = measurement._collector.data  # type: ignore[union-attr]
    logged: dict[str, set[int]] = defaultdict(set)

    def log_new_lines() -> None:
        grown = [file for file, lines in executed.copy().items() if len(lines) > len(logged[file])]
        if new := {file: sorted(executed[file] - logged[file]) for file in grown}:
            LOG.parent.mkdir(exist_ok=True)
            with LOG.open("ab", buffering=0) as log:  # one write, so that processes cannot interleave
                log.write(f"{json.dumps(new)}\n".encode())
            for file, lines in new.items():
                logged[file].update(lines)

    atexit.register(log_new_lines)
    if "from conformance.isolation.child import serve" in sys.orig_argv[-1]:
        from multiprocessing.connection import Connection

        send_bytes = Connection.send_bytes

        def log_and_send(*arguments: Any) -> None:
            log_new_lines()
            send_bytes(*arguments)

        Connection.send_bytes = log_and_send  # type: ignore[method-assign, assignment]


# An interpreter without coverage.py, such as the one that creates the environment, runs none of our code.
if find_spec("coverage"):
    record()
