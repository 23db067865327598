"""mpi4py, which takes arrays and returns none. One process sends to itself."""

from mpi4py import MPI

import conformance


def send_to_self(source, destination):
    MPI.COMM_SELF.Sendrecv(source, dest=0, recvbuf=destination, source=0)


SUBJECT = conformance.Subject(
    "mpi4py",
    consumers=dict.fromkeys(["dlpack", "buffer"], conformance.copies(send_to_self)),
    libraries=("mpi4py", "mpich"),
)
