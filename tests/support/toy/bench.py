"""Runs the suite on toy subjects, all in forks of one warm interpreter."""

from importlib import import_module
from unittest import mock

from conformance.engine import in_worker, session
from conformance.engine.targets import Loaded
from conformance.isolation.worker import Worker

from support.fake_cuda import simulated_gpu
from support.toy import sound
from support.toy.faults import FAULTS

for module in ("dlpack_producers", "interface_producers", "consumers"):
    import_module(f"support.toy.{module}")

SUBJECTS = {name: fault.subject for name, fault in FAULTS.items()} | sound.CLEAN | sound.UNUSUAL
GPUS = {"none": simulated_gpu.unplug, "simulated": simulated_gpu.install, "real": lambda: None}


def warm_up():
    in_worker.load(session.resolve("numpy"))
    in_worker._loaded.clear()


def call_as(name, gpu, function, *arguments):
    if not in_worker._loaded:
        GPUS[gpu]()
    in_worker._loaded[:] = [Loaded(SUBJECTS[name], ())]
    return function(*arguments)


class Bench(Worker):
    def __init__(self):
        super().__init__(warm_up, session.WORKER_ENVIRONMENT)
        self.identity = (None, None)

    def check(self, name, gpu, **options):
        if (gpu, self.identity[1]) != ("real", "real"):  # starting CUDA anew would take seconds
            self.restart()
        self.identity = (name, gpu)
        with mock.patch.object(session, "Worker", lambda *arguments: self):
            opened = session.Session("numpy", options=session.Options(**options))
        return session.Report(opened.run(), opened.environment())

    def call(self, function, *arguments, timeout):
        return super().call(call_as, *self.identity, function, *arguments, timeout=timeout)
