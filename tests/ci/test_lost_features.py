"""Rules that pass with or without a feature: against a baseline, losing that feature is red."""

import pytest

from support.project import Project, having

pytest.importorskip("tomlkit")

LIBRARY = """\
import os
from types import SimpleNamespace
import numpy as np
from conformance.probes import abi
from conformance.specimens import BufferSpecimen

CHANGE = os.environ.get("CHANGE", "")

class Exporter(BufferSpecimen):
    def fill_buffer(self, address, flags):
        is_refused = {
            "writable": flags & abi.WRITABLE,
            "simple": flags & abi.STRIDES != abi.STRIDES,
            "fortran": flags & abi.F_CONTIGUOUS == abi.F_CONTIGUOUS,
        }
        if is_refused.get(CHANGE):
            raise BufferError("not any more")
        super().fill_buffer(address, flags)

def make(values):
    if CHANGE == "wide" and values.size > 2**31 and 0 in values.strides:
        raise ValueError("too wide")
    return values

def from_dlpack(obj):
    array = np.from_dlpack(obj)
    if CHANGE != "flag":
        return array
    keys = array.__array_interface__ | {"data": (array.ctypes.data, False)}
    return np.asarray(SimpleNamespace(__array_interface__=keys, owner=array))

def from_dict(obj):
    keys = obj.__array_interface__
    if keys.get("mask") is not None:
        if CHANGE == "mask":
            raise ValueError("no masks")
        np.asarray(keys["mask"])
    return aligned(np.asarray(obj))

def from_buffer(obj):
    return aligned(np.asarray(memoryview(obj)))

def aligned(array):
    if CHANGE == "boundary" and array.ctypes.data % 64:
        raise ValueError("not aligned")
    return array
"""


@pytest.mark.parametrize(
    ("change", "target", "rule", "case", "feature"),
    [
        ("flag", "from_dlpack", "dlpack.flags.read-only", "consumer/stays-read-only", "read-only views"),
        ("writable", "Exporter", "buffer.request.writable", "float32", "PyBUF_WRITABLE, PyBUF_FULL"),
        ("simple", "Exporter", "buffer.request.contiguous", "0-d", "PyBUF_SIMPLE, PyBUF_ND"),
        ("fortran", "Exporter", "buffer.request.contiguous", "fortran", "PyBUF_F_CONTIGUOUS"),
        ("wide", "make", "buffer.int.wide", "float32", "wide-broadcast"),
        ("mask", "from_dict", "ai.mask.refuse", "consumer/mask", "the import"),
        ("boundary", "from_dict", "ai.lifetime.hold-ref", "consumer/off-boundary", "the import"),
        ("boundary", "from_buffer", "buffer.release.once", "consumer/off-boundary", "the import"),
    ],
)
def test_a_lost_feature_is_legal_but_red_until_it_is_accepted(tmp_path, change, target, rule, case, feature):
    project = Project(tmp_path)
    project.write("lib.py", LIBRARY)
    role = ["--consumer"] * case.startswith("consumer/")
    arguments = (*role, f"lib.py:{target}", "--select", rule, "--case", case, "--strict")
    assert project.check(*arguments, "--update-baseline", CHANGE=change).returncode == 0
    assert "[[known]]\n" not in project.read("interop-baseline.toml")
    assert project.check(*arguments, CHANGE=change).returncode == 0

    project.check(*arguments, "--update-baseline")
    done = project.check(*arguments, CHANGE=change)
    assert done.returncode == 1
    (lost,) = having(done.report, "fail")
    assert lost["message"] == f"this case passed in the baseline, but now lacks {feature}"
