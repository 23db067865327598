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
    def __init__(self, storage: Any, base: Any) -> None:
        self.storage, self.bases = storage, WeakValueDictionary({id(base): base})
        self.strangers = self.count_strangers()
        self.memory = torch._C._construct_storage_from_data_pointer(
            storage.data_ptr(), storage.device, storage.nbytes()
        )
        storage._swap_data_ptr_(self.memory)
        storage._swap_data_ptr_(self.memory[0 : storage.nbytes()])  # a slice holds what it is cut from

    def count_strangers(self) -> int:
        """How many tensors use the storage, apart from those that were handed off and the views of those."""
        users = torch._C._storage_Use_Count(self.storage._cdata)
        return int(users - sum(base._use_count() for base in self.bases.values()))

    def __del__(self, is_finalizing: Any = sys.is_finalizing) -> None:
        if is_finalizing():
            return
        with _trading:
            # `share_memory_` moves the storage regardless. And a new stranger may be a `Tensor.numpy()`,
            # which counts on the storage staying as it found it.
            is_in_place = self.storage.data_ptr() == self.memory.data_ptr()
            if is_in_place and self.count_strangers() <= self.strangers:
                self.storage._swap_data_ptr_(self.memory)
                self.memory._swap_data_ptr_(torch.UntypedStorage())  # the slice, which holds `memory` itself


_locks: WeakValueDictionary[int, StorageLock] = WeakValueDictionary()
_trading = threading.RLock()


def lock_storage(tensor: Any) -> StorageLock | None:
    """The lock of the tensor's storage, or None if it needs none or can have none."""
    storage, base = tensor.untyped_storage(), tensor if tensor._base is None else tensor._base
    with _trading:
        lock = _locks.get(storage._cdata)
        if lock is not None:
            lock.bases[id(base)] = base
        # PyTorch would not know an alias for shared memory, and would move it before sending it to a process.
        elif IS_AVAILABLE and storage.resizable() and storage.nbytes() and not storage.is_shared():
            lock = _locks[storage._cdata] = StorageLock(storage, base)
        return lock
