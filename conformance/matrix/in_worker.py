"""Runs one hand-off and says what became of the array. This is the part that runs in a worker."""

from __future__ import annotations

import sys
import warnings
from importlib import metadata
from typing import Any

import numpy as np

from conformance.gate import Inconclusive
from conformance.matrix.recipes import HELPERS, IMPORTS, Source
from conformance.matrix.snippets import HandOff
from conformance.verdicts import show_error
from interop import driver
from interop.errors import DriverError

UNTRIED = "untried"

_ALIASES = {"numpy": "np", "cupy": "cp", "numba": "cuda"}


def probe(source: Source) -> tuple[bool, str]:
    """Whether the source can make an array here, and then its version or else the reason."""
    framework = source.framework
    if source.device == "GPU" and not driver.available():
        return False, f"no GPU: {driver.unavailable_reason()}"
    imports = (IMPORTS[name] for name in ("mmap", "np", _ALIASES.get(framework.name, framework.name)))
    try:
        _load("\n".join([*imports, HELPERS["aligned"], source.upload("np.zeros(1, 'float32')")]))
    except Exception as error:
        return False, show_error(error)
    try:
        return True, metadata.version(framework.distribution)
    except metadata.PackageNotFoundError:
        return True, str(sys.modules[framework.name].__version__)


def _load(code: str) -> None:
    warnings.simplefilter("ignore")
    exec(code, {})


def warm_up(hand_off: HandOff) -> None:
    """Import the frameworks, so that the time limit of the hand-off does not have to cover that."""
    try:
        _load(hand_off.preamble)
    except ImportError:
        return  # `judge` meets the same error, and reports it.


def judge(hand_off: HandOff) -> tuple[str, str]:
    """The outcome, and a sentence of detail."""
    verdict = _run(hand_off)
    if driver.available() and (device := driver.current_device()) is not None:
        try:
            driver.synchronize(0, device)
        except DriverError as error:
            return "crashed", f"CUDA is unusable afterwards: {error}"
    return verdict


def _run(hand_off: HandOff) -> tuple[str, str]:
    source, destination, array = hand_off.source.framework, hand_off.destination, hand_off.array
    scope: dict[str, Any] = {}
    try:
        exec(f"{hand_off.preamble}\n{hand_off.set_up}", scope)
    except Exception as error:
        return UNTRIED, f"the array could not be made: {show_error(error)}"
    truth = eval(array.expected, {"np": np, "a": scope["values"].copy()})
    if tuple(scope["x"].shape) != truth.shape:
        return UNTRIED, f"the source made an array of shape {scope['x'].shape}, not {truth.shape}"

    try:
        exec(hand_off.hand_over, scope)
    except Inconclusive as error:
        return UNTRIED, str(error)
    except Exception as error:
        return "refused", show_error(error)

    result = scope["y"]
    try:
        seen = eval(hand_off.read, scope)
    except Exception as error:
        return "wrong", f"the result, of dtype {result.dtype}, cannot be read: {show_error(error)}"
    if array.races and seen == scope["values"].tolist():
        return "racing", f"read {seen}, which the pending write replaces with {truth.tolist()}"
    # Reprs tell True from 1 and 1 from 1.0, which == does not.
    if repr(seen) != repr(truth.tolist()):
        return "wrong", f"expected {truth.tolist()}, got {seen!r:.200} of dtype {result.dtype}"
    if tuple(result.shape) != truth.shape:
        return "wrong", f"expected shape {truth.shape}, got {tuple(result.shape)}"

    if not truth.size:
        return "shared", "there is no memory to share or copy"
    if not eval(hand_off.shares, scope):
        return "copied", ""
    if eval(source.read_only.format("x"), scope) and not eval(destination.read_only.format("y"), scope):
        return (
            "read-only lost",
            "the result is writable, and shares memory that the source holds to be immutable",
        )
    return "shared", ""
