import ctypes
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

import conformance
from conformance.isolation.worker import Crashed, TimedOut, Worker

marks = []


def leave_a_mark():
    marks.append(os.getpid())
    return list(marks)


def start_a_thread():
    threading.Thread(target=time.sleep, args=(600,), daemon=True).start()


def abort_loudly():
    print("last words", file=sys.stderr, flush=True)
    os.abort()


def hang_holding_the_gil():
    ctypes.PyDLL(None).sleep(600)


def die_but_leave_a_child():
    if os.fork() == 0:
        time.sleep(600)
    os._exit(3)


def print_a_lot():
    for descriptor in (1, 2):
        os.write(descriptor, b"x" * (1 << 20))
    return "done"


def raise_what_cannot_be_pickled():
    raise ValueError(lambda: None)


def where_the_suite_is():
    return conformance.__file__


def is_gone(pid):
    for _ in range(500):
        state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout
        if not state.strip() or state.strip().startswith("Z"):
            return True
        time.sleep(0.02)
    return False


@pytest.fixture(scope="module", params=[None, start_a_thread], ids=["forking", "spawning"])
def worker(request):
    with Worker(request.param) as process:
        yield process


def test_values_and_exceptions_come_back(worker):
    assert worker.call(divmod, 7, 2) == (3, 1)
    with pytest.raises(ZeroDivisionError):
        worker.call(divmod, 7, 0)
    with pytest.raises(RuntimeError, match="ValueError"):
        worker.call(raise_what_cannot_be_pickled)


def test_a_crash_names_its_signal_and_the_next_call_is_fresh(worker):
    worker.call(leave_a_mark)
    with pytest.raises(Crashed) as caught:
        worker.call(abort_loudly)
    assert (caught.value.signal, caught.value.stderr) == ("SIGABRT", "last words\n")
    assert len(worker.call(leave_a_mark)) == 1


def test_an_exit_is_seen_though_a_child_keeps_the_channel_open(worker):
    with pytest.raises(Crashed, match="status 3"):
        worker.call(die_but_leave_a_child)


def test_a_hang_is_killed(worker):
    pid = worker.call(os.getpid)
    with pytest.raises(TimedOut):
        worker.call(hang_holding_the_gil, timeout=0.2)
    assert is_gone(pid)


def test_stray_output_harms_nobody(worker, capfd):
    assert worker.call(print_a_lot) == "done"
    assert capfd.readouterr() == ("", "")


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")
def test_preparation_runs_once_where_the_worker_can_fork():
    with Worker(leave_a_mark) as worker:
        original, first = worker.call(leave_a_mark)
        worker.restart()
        again, second = worker.call(leave_a_mark)
    assert original == again
    assert first != second
    assert all(map(is_gone, (original, first, second)))


def test_closing_from_another_thread_ends_a_call():
    worker = Worker()
    pid = worker.call(os.getpid)
    closer = threading.Timer(0.2, worker.abandon)
    closer.start()
    with pytest.raises((Crashed, RuntimeError)):
        worker.call(hang_holding_the_gil)
    closer.join()
    assert is_gone(pid)


@pytest.mark.parametrize("death", [signal.SIGKILL, signal.SIGINT])
def test_no_worker_outlives_its_parent(death):
    script = (
        "import os, signal, time; from conformance.isolation.worker import Worker\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "worker = Worker(); print(worker.call(os.getpid), flush=True); worker.call(time.sleep, 600)"
    )
    command = [sys.executable, "-P", "-c", script]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as parent:
        pid = int(parent.stdout.readline())
        parent.send_signal(death)
    assert is_gone(pid)


def test_the_current_folder_cannot_shadow_the_suite(tmp_path, monkeypatch):
    for package in ("conformance", "interop"):
        (tmp_path / package).mkdir()
        (tmp_path / package / "__init__.py").write_text("raise ImportError('the wrong one')")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    with Worker() as worker:
        assert Path(worker.call(where_the_suite_is)) == Path(conformance.__file__)
