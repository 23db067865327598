"""Builds the C files that some tests need."""

import atexit
import functools
import shutil
import subprocess
import sysconfig
import tempfile
from pathlib import Path

from support.isolation import TESTS


@functools.cache
def build_library(source, *flags):
    """The path of a shared library, named so that Python can import it if it is an extension."""
    folder = Path(tempfile.mkdtemp())
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    library = folder / f"{Path(source).stem}.so"
    include = f"-I{sysconfig.get_path('include')}"
    subprocess.run(
        ["cc", "-shared", "-fPIC", "-pthread", include, *flags, TESTS / source, "-o", library], check=True
    )
    return str(library)
