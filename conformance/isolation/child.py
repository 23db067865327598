"""The far end of a `Worker`: runs what it is sent, and forks copies of itself on request."""

from __future__ import annotations

import os
import pickle
import signal
import sys
import traceback
from multiprocessing.connection import Connection
from multiprocessing.reduction import recv_handle

FORK = b"fork"


def can_fork() -> bool:
    """Forking is safe with one thread: no other can be holding a lock, and starting CUDA would add some."""
    return sys.platform == "linux" and len(os.listdir("/proc/self/task")) == 1


def serve(descriptor: int, lifeline: int) -> None:
    """Answers calls until the parent hangs up, then lets the interpreter shut down as usual."""
    import resource

    _die_with_parent(lifeline)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    os.set_inheritable(descriptor, False)
    channel = Connection(descriptor)
    while True:
        try:
            request = channel.recv_bytes()
        except (EOFError, ConnectionError):
            return
        if request == FORK:
            channel = _fork(channel)
        else:
            channel.send_bytes(_answer(request))


def _die_with_parent(lifeline: int) -> None:
    import fcntl

    # The kernel signals our process group when the parent's end of this pipe closes. Unlike a
    # watching thread, that needs no GIL and leaves the process fit to fork.
    fcntl.fcntl(lifeline, fcntl.F_SETOWN, -os.getpgrp())
    if sys.platform == "linux":
        fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
    fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)


def _fork(channel: Connection) -> Connection:
    """Returns at once in the copy, with its own channel; in the original, when the copy has ended."""
    descriptor = recv_handle(channel)
    pid = os.fork()
    if pid == 0:
        channel.close()
        return Connection(descriptor)
    os.close(descriptor)
    channel.send(pid)
    channel.send(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
    return channel


def _answer(request: bytes) -> bytes:
    try:
        function, arguments = pickle.loads(request)
        return pickle.dumps((True, function(*arguments)))
    except Exception as error:
        trace = traceback.format_exc()
        try:
            portable = pickle.loads(pickle.dumps(error))
        except Exception:
            portable = RuntimeError(f"{type(error).__name__}: {error}")
        portable.add_note(f"In the worker:\n{trace}")
        return pickle.dumps((False, portable))
