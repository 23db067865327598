import numpy as np
import pytest
from mpi4py import MPI

from by_hand import Offering, edited, versioned_in


def received_from(producer):
    destination = np.zeros(3, "u1")
    MPI.COMM_SELF.Sendrecv(producer, dest=0, recvbuf=destination, source=0)
    return destination.tolist()


@pytest.mark.shows("mpi4py", "dlpack.version.major-mismatch", "consumer/foreign-major")
def test_a_tensor_of_major_version_two_is_read():
    capsule = np.ones(3, "u1").__dlpack__(max_version=(1, 0))
    versioned_in(capsule).major = 2
    assert received_from(Offering(capsule)) == [1, 1, 1]


@pytest.mark.shows("mpi4py", "dlpack.dtype.subbyte-bits")
@pytest.mark.parametrize("code", [16, 17], ids=["float6", "float4"])
def test_a_narrow_float_that_claims_eight_bits_is_sent(code):
    assert received_from(edited(np.ones(3, "u1"), versioned=True, code=code)) == [1, 1, 1]


@pytest.mark.shows("mpi4py", "dlpack.version.verify", "consumer/legacy-answer")
def test_a_legacy_capsule_is_refused_unless_the_producer_lacks_max_version():
    class Old(Offering):
        def __dlpack__(self, stream=None):
            return self.answer

    assert received_from(Old(np.ones(3, "u1").__dlpack__())) == [1, 1, 1]
    with pytest.raises(BufferError, match="invalid capsule"):
        received_from(Offering(np.ones(3, "u1").__dlpack__()))
