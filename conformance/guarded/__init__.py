"""Host memory for cases and specimens, fenced so that a stray access faults at once.

On the heap, a subject that writes past an array would corrupt the worker, and some later check would take the
blame. So each block has pages of its own between two inaccessible fences. A released block is overwritten and
kept for reuse, as `malloc` would keep it, since mapping pages anew for each check is slow.
"""

from conformance.guarded.blocks import SPOILED, allocate, reserve

__all__ = ["SPOILED", "allocate", "reserve"]
