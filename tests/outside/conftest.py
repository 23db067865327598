import subprocess
import sys
from pathlib import Path

import pytest


@pytest.fixture
def run_apart():
    """Calls a function of a test module in a new interpreter, which it may kill."""

    def run(function):
        code = f"import runpy; runpy.run_path({function.__code__.co_filename!r})[{function.__name__!r}]()"
        command = [sys.executable, "-u", "-c", code]
        return subprocess.run(command, cwd=Path(__file__).parent, capture_output=True, text=True)

    return run
