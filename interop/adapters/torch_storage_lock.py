"""Makes PyTorch refuse to resize a host tensor's storage while another library's array points into it.

`Tensor.numpy()` does so for good. Here the storage trades its memory for a borrowed alias, which is never
resizable, and trades back when the last array dies. The alias keeps the real memory alive, so the tensor is
sound even if that never happens.
"""

import sys
import threading
from typing import Any
from weakref import WeakValueDictionary

import torch

# All three are private, and older releases lack the first. Without them there is no lock.
IS_AVAILABLE = (
    hasattr(torch.UntypedStorage, "_swap_data_ptr_")
    and hasattr(torch._C, "_construct_storage_from_data_pointer")
    and hasattr(torch._C, "_storage_Use_Count")
)


class StorageLock:
    def __init__(self, storage: Any) -> None:
        self.storage, self.users = storage, _users(storage)
        self.memory = torch._C._construct_storage_from_data_pointer(
            storage.data_ptr(), storage.device, storage.nbytes()
        )
        storage._swap_data_ptr_(self.memory)
        storage._swap_data_ptr_(self.memory[0 : storage.nbytes()])  # a slice holds what it is cut from

    def __del__(self, is_finalizing: Any = sys.is_finalizing) -> None:
        if is_finalizing():
            return
        with _trading:
            # `share_memory_` moves the storage regardless. And a new user may be a `Tensor.numpy()`,
            # which counts on the storage staying as it found it.
            if self.storage.data_ptr() == self.memory.data_ptr() and _users(self.storage) <= self.users:
                self.storage._swap_data_ptr_(self.memory)
                self.memory._swap_data_ptr_(torch.UntypedStorage())  # the slice, which holds `memory` itself


def _users(storage: Any) -> int:
    return int(torch._C._storage_Use_Count(storage._cdata))


_locks: WeakValueDictionary[int, StorageLock] = WeakValueDictionary()
_trading = threading.RLock()


def lock_storage(storage: Any) -> StorageLock | None:
    """The storage's lock, or None if it needs none or can have none."""
    with _trading:
        lock = _locks.get(storage._cdata)
        if lock is None and IS_AVAILABLE and storage.resizable() and storage.nbytes():
            lock = _locks[storage._cdata] = StorageLock(storage)
        return lock
