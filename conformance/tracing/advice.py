"""Says how to order two accesses that race, in the words of their libraries.

In the code that it shows, `other` is the stream of the first access and `stream` that of the second.
"""

from __future__ import annotations

from conformance.tracing.findings import Access, HandOff, Kind

_NAMES = {"torch": "PyTorch", "cupy": "CuPy", "numba": "Numba", "jax": "JAX"}
_WAITS = {
    "torch": "stream.wait_stream(other)",
    "cupy": "stream.wait_event(other.record())",
    "numba": "event = numba.cuda.event(); event.record(other); event.wait(stream)",
}
_PRODUCES_ON = {
    "torch": ", while `other` is PyTorch's current stream,",
    "cupy": ", while `other` is CuPy's current stream,",
    "numba": ", after `array = array.bind(other)`,",
    "jax": "",
}
_HOST_WAITS = {
    "torch": "torch.cuda.current_stream().synchronize()",
    "cupy": "cupy.cuda.get_current_stream().synchronize()",
    "numba": "stream.synchronize()",
    "jax": "result.block_until_ready()",
}
_CURAND_KERNEL = "gen_sequenced<"


def fix_for(kind: Kind, first: Access, second: Access, hand_off: HandOff | None) -> str:
    """One or two sentences. Code is in backticks."""
    if second.operation.startswith("cuMemFree"):
        return _before_free(first, second)
    if first.operation.startswith("cuMemAlloc"):
        return f"{_wait(first, second)} Memory from a pool is ready only on the stream that allocated it."
    if first.stream is None:
        return (
            "The first access is the host's, and nothing orders its thread before the second access. "
            "Make both in one thread, or synchronize the device after the first and before the second."
        )
    if second.stream is None:
        return _before_host_access(first)
    return f"{_wait(first, second)} {_alternative(kind, first, second, hand_off)}".rstrip()


def _framework(access: Access) -> str:
    return "torch" if access.library == "triton" else access.library  # It launches on PyTorch's streams.


def _is_copy(access: Access) -> bool:
    return access.operation.startswith("cuMemcpy")


def _hand_over(library: str, stream: str) -> str:
    return (
        "`interop.to_jax(array)`" if library == "jax" else f"`interop.to_{library}(array, stream={stream})`"
    )


def _host_wait(access: Access) -> str:
    """How the host waits for an access."""
    library = _framework(access)
    call = _HOST_WAITS.get(library, "interop.as_stream(stream).synchronize()")
    if library == "jax":
        return f"`{call}` on the result of the first access"
    return f"`{call}` {'while its stream is current' if 'current' in call else 'on its stream'}"


def _before_free(first: Access, second: Access) -> str:
    wait = f"Keep the array alive until the first access has finished: call {_host_wait(first)}."
    if second.operation.startswith("cuMemFreeHost"):
        return f"{wait} Work that uses pinned memory is still pending when its call returns."
    if _framework(first) in _NAMES:
        return f"{wait} Or hand it over with {_hand_over(_framework(first), 'stream')}, which does that."
    return f"{wait} Or use it inside `with interop.borrow(array, stream=stream)`, which does that."


def _before_host_access(first: Access) -> str:
    wait = f"Make the host wait for the first access: call {_host_wait(first)}."
    if _is_copy(first):
        return f"{wait} An asynchronous copy still uses its pinned memory after the call has returned."
    return wait


def _wait(first: Access, second: Access) -> str:
    before, after = _framework(first), _framework(second)
    if "jax" in (before, after):
        return f"JAX shows no stream, so make the host wait between the two: call {_host_wait(first)}."
    call = _WAITS.get(after, "interop.as_stream(stream).wait(other)")
    other = "the first stream"
    if after in _WAITS and after != before:
        other += f" through `interop.to_{after}_stream`"
    return f"Before the second access, make its `stream` wait: `{call}`, where `other` is {other}."


def _alternative(kind: Kind, first: Access, second: Access, hand_off: HandOff | None) -> str:
    before, after = _framework(first), _framework(second)
    writes = kind != "read-after-write"
    if before == after:
        if kind == "write-after-write" and _CURAND_KERNEL in first.operation:
            return "Or give each stream a random generator of its own, since each draw updates its state."
        if writes and after == "torch":
            return (
                "If the first tensor had died and its block was reused, "
                "call `tensor.record_stream(other)` before dropping it."
            )
        if writes and after in _NAMES:
            return "If the first array had died and its block was reused, keep it alive until that wait."
        if _is_copy(first):
            return "An asynchronous copy is ordered only before later work on its own stream."
        return ""
    to_first = _hand_over(before, "other") if before in _NAMES else "`interop.borrow`"
    reuse = (
        f"if the array had died and its block was reused, hand it over with {to_first}, which prevents that"
    )
    borrow = (
        "Or make the first access inside `with interop.borrow(array, stream=other)`, "
        f"at whose end {_NAMES.get(after, 'its owner')} waits"
    )
    if hand_off is not None and hand_off.library == after:  # The producer comes back to what it lent.
        return f"{borrow}; {reuse}." if writes and before in _NAMES else f"{borrow} for it."
    if hand_off is None and writes:  # Either may be the producer.
        if {before, after} == {"torch", "cupy"}:
            return f"Or put both on one stream with `interop.use_stream(stream)`; {reuse}."
        return f"Or, {reuse}."
    if before not in _PRODUCES_ON:  # A hand-off would not know of the first stream.
        return ""
    if after in _NAMES:
        how = f"hand the array over with {_hand_over(after, 'stream')}"
    else:
        how = "make the second access inside `with interop.borrow(array, stream=stream)`"
    return f"Or{_PRODUCES_ON[before]} {how}, which waits."
