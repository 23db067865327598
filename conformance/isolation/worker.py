"""A process in which code may abort, hang or print without harm to the caller.

The parent spawns a new interpreter in a process group of its own, and talks to it over a socket pair: a
request is a pickled function with its arguments, and the reply is the value or the exception. Importing a
framework takes seconds and the suite provokes many crashes, so the spawned interpreter (the "original") does
the imports once and then forks a "copy" to serve the calls. After a crash only the copy is replaced. A
process that has a second thread or has started CUDA cannot be forked safely; then the original serves the
calls itself, and a restart spawns it again. `child.py` is the other end. The invariants are:

- Every call ends, with a value, the function's exception, `Crashed` or `TimedOut`. A reply that cannot be
  read counts as a crash.
- After a crash, a timeout or `restart`, the next call gets a process that no earlier call has touched.
- Nothing that the process prints reaches the caller's output. The end of its stderr comes with the error.
- On Linux no worker outlives its parent. The parent holds one end of a pipe, the "lifeline", and when that
  closes the kernel kills the whole group.
"""

from __future__ import annotations

import os
import pickle
import signal
import socket
import struct
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from importlib.util import find_spec
from multiprocessing.connection import Connection, wait
from multiprocessing.reduction import send_handle
from pathlib import Path
from typing import Any, Self, TypeVar

from conformance.isolation import child
from conformance.isolation.posix import require_posix

T = TypeVar("T")

DEFAULT_TIMEOUT = 30.0
START_TIMEOUT = 180.0
STDERR_TAIL = 8192

_LONGEST_REPLY = 1 << 27
_LONGEST_STALL = struct.pack("ll", 20, 0)  # seconds and microseconds, in the middle of a reply

# Our two packages are imported from where the parent found them, before the parent's path takes over.
_BOOTSTRAP = """
import sys
sys.path[:0] = {roots!r}
import interop.errors, conformance.isolation
sys.path[:] = {path!r}
from conformance.isolation.child import serve
serve({channel}, {lifeline})
"""

# Thread pools that start on import would rule out forking, and JAX would take most of the GPU.
_DEFAULT_ENVIRONMENT = {
    "OPENBLAS_NUM_THREADS": "1",
    "JE_ARROW_MALLOC_CONF": "background_thread:false",
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
}


class Crashed(Exception):
    """The process ended during a call. `signal` is a name such as "SIGSEGV", or None for a plain exit."""

    def __init__(self, returncode: int, stderr: str) -> None:
        super().__init__(returncode, stderr)
        self.returncode = returncode
        self.stderr = stderr
        names = {-number.value: number.name for number in signal.Signals}
        self.signal = names.get(returncode)

    def __str__(self) -> str:
        if self.signal:
            return f"the process was killed by {self.signal}"
        return f"the process exited with status {self.returncode}"


class Garbled(Crashed):
    """The reply makes no sense: the process has corrupted its own memory, or written to our channel."""

    def __init__(self, returncode: int = 0, stderr: str = "") -> None:
        super().__init__(returncode, stderr)

    def __str__(self) -> str:
        return "the process garbled its reply, as after a stray write or with invalid text"


class TimedOut(Exception):
    """A call ran past its limit, and the process was killed."""

    def __init__(self, seconds: float, stderr: str = "") -> None:
        super().__init__(seconds, stderr)
        self.seconds = seconds
        self.stderr = stderr

    def __str__(self) -> str:
        return f"no answer within {self.seconds:g} s"


class Worker:
    """A spawned interpreter that runs importable functions, and starts again after a crash.

    prepare: runs once in each spawned interpreter, before any fork, and so suits slow imports.
    environment: variables to set in the process, on top of the caller's.
    """

    def __init__(
        self, prepare: Callable[[], object] | None = None, environment: Mapping[str, str] | None = None
    ) -> None:
        require_posix()
        self._prepare = prepare
        self._environment = dict(environment or {})
        self._interpreter: _Interpreter | None = None
        self._abandoned = False
        self._busy = threading.RLock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def call(self, function: Callable[..., T], *args: object, timeout: float = DEFAULT_TIMEOUT) -> T:
        """Returns `function(*args)` or raises what it raised; raises `Crashed` or `TimedOut` otherwise."""
        request = pickle.dumps((function, args))
        with self._busy:
            try:
                returned, answer = self._ready().exchange(request, timeout)
            except (Crashed, TimedOut):
                self.restart()
                raise
            except BaseException:
                self.close()
                raise
        if not returned:
            raise answer
        value: T = answer
        return value

    def restart(self) -> None:
        """Gives the next call a process that no earlier call has touched."""
        if self._interpreter and not self._interpreter.discard_copy():
            self.close()

    def shut_down(self, timeout: float = DEFAULT_TIMEOUT) -> Crashed:
        """Lets the interpreter finalize and exit by itself, and returns how it ended."""
        with self._busy:
            try:
                return self._ready().finalize(timeout)
            finally:
                self.restart()

    def close(self) -> None:
        """Ends the process. A call in progress in another thread raises `Crashed`."""
        while not self._busy.acquire(timeout=0.01):
            if busy := self._interpreter:
                busy.hang_up()
        try:
            interpreter, self._interpreter = self._interpreter, None
            if interpreter:
                interpreter.kill()
        finally:
            self._busy.release()

    def abandon(self) -> None:
        """Closes for good: every later call raises RuntimeError."""
        self._abandoned = True
        self.close()

    def _ready(self) -> _Interpreter:
        if self._abandoned:
            raise RuntimeError("the worker has been abandoned")
        if self._interpreter is None:
            self._interpreter = _Interpreter(self._environment)
            self._interpreter.prepare(self._prepare)
        self._interpreter.ensure_copy()
        return self._interpreter


class _Interpreter:
    """One spawned process group: the original and, where it can fork, the copy that serves calls."""

    def __init__(self, environment: Mapping[str, str]) -> None:
        import fcntl

        self._stderr = tempfile.TemporaryFile("a+b", buffering=0)  # noqa: SIM115 (closed by kill)
        fcntl.fcntl(self._stderr, fcntl.F_SETFL, os.O_APPEND)  # so that truncating it rewinds every writer
        self._control, theirs = _channel()
        their_lifeline, lifeline = os.pipe()
        self._lifeline = os.fdopen(lifeline, "wb")
        self._forks = False
        self._copy: Connection | None = None
        self._copy_pid: int | None = None
        code = _BOOTSTRAP.format(
            roots=_package_roots(),
            path=[os.path.abspath(entry) for entry in sys.path],
            channel=theirs.fileno(),
            lifeline=their_lifeline,
        )
        with theirs, os.fdopen(their_lifeline, "rb"):
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", code],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=self._stderr,
                pass_fds=(theirs.fileno(), their_lifeline),
                env={**_DEFAULT_ENVIRONMENT, **os.environ, **environment},
                start_new_session=True,
            )

    def prepare(self, function: Callable[[], object] | None) -> None:
        for step in filter(None, (function, child.can_fork)):
            returned, answer = self.exchange(pickle.dumps((step, ())), START_TIMEOUT)
            if not returned:
                raise answer
        self._forks = answer

    def ensure_copy(self) -> None:
        if self._forks and self._copy is None:
            self._copy, theirs = _channel()
            with theirs:
                self._control.send_bytes(child.FORK)
                send_handle(self._control, theirs.fileno(), self._process.pid)
            self._copy_pid = self._control.recv()

    def exchange(self, request: bytes, timeout: float) -> tuple[bool, Any]:
        channel = self._copy or self._control
        self._stderr.truncate(0)
        deadline = time.monotonic() + timeout
        with suppress(EOFError, ConnectionError):
            channel.send_bytes(request)
            # A child of the subject may keep the channel open, so a hang-up alone does not show a death.
            while not wait({channel, self._control}, min(timeout, 0.2)) and self._process.poll() is None:
                if time.monotonic() > deadline:
                    raise TimedOut(timeout, self._stderr_tail())
            if channel.poll():
                return self._reply(channel)
        raise self._ending(timeout)

    def _reply(self, channel: Connection) -> tuple[bool, Any]:
        try:
            data = channel.recv_bytes(_LONGEST_REPLY)
        except ConnectionError:
            raise
        except OSError:  # a length that no reply has, or one that the rest never lives up to
            raise Garbled(stderr=self._stderr_tail()) from None
        try:
            returned, answer = pickle.loads(data)
        except Exception:
            raise Garbled(stderr=self._stderr_tail()) from None
        if not (returned is True or isinstance(answer, BaseException)):
            raise Garbled(stderr=self._stderr_tail())
        return returned, answer

    def finalize(self, timeout: float) -> Crashed:
        self._stderr.truncate(0)
        (self._copy or self._control).close()
        return self._ending(timeout)

    def discard_copy(self) -> bool:
        """Ends the copy. Returns whether the original can make another."""
        if self._copy_pid is not None:
            with suppress(ProcessLookupError):
                os.kill(self._copy_pid, signal.SIGKILL)
            with suppress(TimedOut):
                self._ending(DEFAULT_TIMEOUT)
        if self._copy is not None:
            self._copy.close()
            self._copy = None
        return self._forks and self._copy_pid is None and self._process.poll() is None

    def hang_up(self) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)

    def kill(self) -> None:
        try:
            self.discard_copy()  # first, so that the original reaps it
        finally:
            self.hang_up()
            self._process.wait()
            for resource in (self._control, self._lifeline, self._stderr):
                resource.close()

    def _ending(self, timeout: float) -> Crashed:
        """Waits for the serving process to end."""
        if self._copy_pid is not None:
            if not self._control.poll(timeout):
                raise TimedOut(timeout, self._stderr_tail())
            self._copy_pid = None
            with suppress(EOFError, ConnectionError):
                return Crashed(self._control.recv(), self._stderr_tail())
        try:
            return Crashed(self._process.wait(timeout), self._stderr_tail())
        except subprocess.TimeoutExpired:
            raise TimedOut(timeout, self._stderr_tail()) from None

    def _stderr_tail(self) -> str:
        start = max(0, os.fstat(self._stderr.fileno()).st_size - STDERR_TAIL)
        return os.pread(self._stderr.fileno(), STDERR_TAIL, start).decode(errors="replace")


def _channel() -> tuple[Connection, socket.socket]:
    ours, theirs = socket.socketpair()
    ours.setblocking(True)  # whatever socket.setdefaulttimeout says
    theirs.setblocking(True)
    ours.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, _LONGEST_STALL)
    return Connection(ours.detach()), theirs


def _package_roots() -> list[str]:
    specs = (find_spec("conformance"), find_spec("interop"))
    return [str(Path(spec.origin).parent.parent) for spec in specs if spec and spec.origin]
