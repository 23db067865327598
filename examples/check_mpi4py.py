"""mpi4py as a consumer, in one process: `interop check --consumer examples/check_mpi4py.py:SENDRECV`."""

from typing import Any

from mpi4py import MPI

import conformance


def send_to_self(source: Any, destination: Any) -> None:
    MPI.COMM_SELF.Sendrecv(source, dest=0, recvbuf=destination, source=0)


SENDRECV = conformance.copies(send_to_self)
