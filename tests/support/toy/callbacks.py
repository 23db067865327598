"""Compiles and loads callbacks.c."""

import ctypes
import functools
import shlex
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

from support.build import WARNINGS


@functools.cache
def library():
    compiler = shlex.split(sysconfig.get_config_var("CC") or "cc")
    flags = ["-shared", "-fPIC", *WARNINGS, f"-I{sysconfig.get_path('include')}"]
    flags += ["-undefined", "dynamic_lookup"] * (sys.platform == "darwin")
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "callbacks.so")
        subprocess.run([*compiler, *flags, Path(__file__).with_suffix(".c"), "-o", output], check=True)
        return ctypes.PyDLL(str(output))


def address(name):
    return ctypes.cast(getattr(library(), name), ctypes.c_void_p).value


def new_capsule(pointer, name, destructor):
    """`name` must outlive the capsule."""
    prototype = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p)
    return prototype(("PyCapsule_New", ctypes.pythonapi))(pointer, name, destructor and address(destructor))


def new_reference(obj):
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(obj))
    return id(obj)


def leak(size):
    ctypes.pythonapi.PyMem_RawMalloc(ctypes.c_size_t(size))
