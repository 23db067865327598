"""mpi4py sends one View into another: `mpiexec -n 2 python examples/mpi_send.py`."""

import array

import numpy
from mpi4py import MPI

import interop

world = MPI.COMM_WORLD
if world.rank == 0:
    world.Send(interop.view(numpy.arange(4.0), order="C"), dest=1)
else:
    received = array.array("d", [0] * 4)
    world.Recv(interop.view(received, dtype="float64", writable=True), source=0)
    print(received.tolist())
