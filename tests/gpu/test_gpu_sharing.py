"""Device memory across processes."""

import gc
import multiprocessing
import pickle
import weakref

import pytest

import interop
from interop import driver

from support.isolation import run_python
from support.rigs import rig

pytestmark = pytest.mark.gpu


def serve(connection):
    """The other process: opens each token twice, reports whether it had to wait, and adds 100."""
    from support.rigs import drains

    stream = driver.create_stream()
    rig("torch").torch.ones(4, device="cuda").add_(1)
    connection.send("ready")
    while (token := connection.recv()) is not None:
        try:
            first, second = token.open(stream=stream), token.open()
        except interop.InteropError as error:
            connection.send(error)
            continue
        connection.send(drains(stream))
        del second
        tensor = interop.to_torch(first, copy=None)
        connection.send(tensor.tolist())
        tensor += 100
        rig("torch").torch.cuda.synchronize()
        del first, tensor
        connection.send("done")


@pytest.fixture(scope="module")
def peer():
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=serve, args=(theirs,), daemon=True)
    process.start()
    theirs.close()  # so that its death is an EOFError at once

    class Peer:
        send = ours.send

        def receive(self):
            assert ours.poll(90), "the other process does not answer"
            return ours.recv()

    assert Peer().receive() == "ready"
    yield Peer()
    ours.send(None)
    process.join(30)
    assert process.exitcode == 0


def test_a_slice_of_a_pooled_cupy_block_is_a_torch_tensor_elsewhere(peer):
    cupy = rig("cupy").cupy
    cupy.empty(1 << 20, "u1")  # leaves a block in the pool for the next two to split
    _, array = cupy.zeros(64), cupy.arange(8, dtype="f4")
    with interop.share(array[2::2]) as token:
        peer.send(token)
        assert [peer.receive() for _ in range(3)] == [True, [2, 4, 6], "done"]
    assert array.tolist() == [0, 1, 102, 3, 104, 5, 106, 7]


@pytest.mark.parametrize("ordered", [True, False], ids=["ordered", "control"])
def test_the_other_process_waits_for_pending_work(peer, ordered):
    from support.rigs import gate, unordered

    producer, idle = rig("torch"), driver.create_stream()
    array = producer.full(1, producer.stream)
    producer.values(array)
    with gate(producer.stream) as shut, producer.on(producer.stream):
        producer.fill(array, 7, producer.stream)
        token = interop.share(array if ordered else unordered(array, idle))
        peer.send(token)
        assert peer.receive() != ordered
        assert shut.is_shut
        seen = None if ordered else peer.receive()
    assert set(seen or peer.receive()) == {7 if ordered else 1}
    assert peer.receive() == "done"
    token.close()


def test_the_owner_lives_until_the_token_is_closed(peer):
    tensor = rig("torch").torch.ones(4, device="cuda")
    token, owner = interop.share(tensor), weakref.ref(tensor)
    del tensor
    gc.collect()
    assert pickle.loads(pickle.dumps(token)).open().ptr == owner().data_ptr()
    token.close()
    token.close()
    assert owner() is None
    peer.send(token)
    assert "closed" in str(peer.receive())


def test_an_empty_array(peer):
    with interop.share(rig("cupy").cupy.empty((0, 3))) as token:
        peer.send(token)
        assert [peer.receive() for _ in range(3)] == [True, [], "done"]


def test_an_exporter_that_has_gone_is_refused():
    program = (
        "import interop, pickle; m = interop.driver.Memory(16);"
        "v = interop.View.from_pointer(m.ptr, (4,), 'f4', owner=m, device='cuda');"
        "print(pickle.dumps(interop.share(v)).hex())"
    )
    with pytest.raises(interop.UnsupportedError, match="has gone"):
        pickle.loads(bytes.fromhex(run_python("-c", program).stdout)).open()


def test_memory_without_legacy_ipc_is_refused():
    cupy = rig("cupy").cupy
    with pytest.raises(interop.UnsupportedError, match="legacy CUDA IPC"):
        interop.share(cupy.ndarray(4, "f4", cupy.cuda.malloc_async(16)))
    with pytest.raises(interop.UnsupportedError, match="cuda_managed"):
        interop.share(cupy.ndarray(4, "f4", cupy.cuda.malloc_managed(16)))
