"""Builds the C files that some tests need."""

import atexit
import functools
import os
import shutil
import subprocess
import sysconfig
import tempfile
from pathlib import Path

from support.isolation import TESTS

# Most functions here have a signature that someone else chose, so an unused parameter means nothing.
WARNINGS = ["-Wall", "-Wextra", "-Wno-unused-parameter"]
WARNINGS += ["-Werror"] * (os.environ.get("INTEROP_WERROR") == "1")


@functools.cache
def build_library(source, *flags):
    """The path of a shared library, named so that Python can import it if it is an extension."""
    folder = Path(tempfile.mkdtemp())
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    library = folder / f"{Path(source).stem}.so"
    include = f"-I{sysconfig.get_path('include')}"
    command = ["cc", "-shared", "-fPIC", "-pthread", *WARNINGS, include, *flags]
    subprocess.run([*command, TESTS / source, "-o", library], check=True)
    return str(library)
