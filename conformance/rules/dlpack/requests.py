"""DLPack producers: the keywords of `__dlpack__` that need no stream gate."""

from __future__ import annotations

import inspect
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from conformance.probes import Unreadable, abi
from conformance.probes.dlpack import Tensor
from conformance.rules.dlpack.fields import DEVICE, STRUCT, VALUE_RULES, announced_device, versioned_tensor
from conformance.rules.harness.compare import contrast, same_values
from conformance.rules.harness.declare import producer
from conformance.rules.harness.sample import Declined, Sample
from conformance.verdicts import (
    Broken,
    Harmful,
    Hazard,
    Irrelevant,
    NotOffered,
    Refused,
    is_accident,
    show,
    show_error,
)

KEYWORDS = "dlpack.methods.keywords"
FRESH = "dlpack.capsule.fresh"
_KEYWORDS_OF_2023 = ("max_version", "dl_device", "copy")
_SOUND = (*VALUE_RULES, "dlpack.lifetime.data")
_HOST = (abi.CPU, 0)


@producer(FRESH, STRUCT, once=True)
def each_export_is_new(sample: Sample) -> None:
    for legacy in sample.struct_kinds:
        try:
            first, second = sample.export(legacy=legacy), sample.export(legacy=legacy)
        except Declined as declined:
            raise Broken(
                "a later export is refused", "a capsule each time", show_error(declined.error)
            ) from None
        if first.address == second.address:
            raise Broken("two exports share one managed tensor", "a new one each time", "the same one")


@producer(KEYWORDS, STRUCT, once=True)
def takes_the_keywords(sample: Sample) -> None:
    base = {"max_version": abi.VERSION} if sample.struct_kinds == [False] else {}
    errors = {name: _error_of(sample, **{name: None, **base}) for name in ("stream", *_KEYWORDS_OF_2023)}
    for name, error in errors.items():
        if error and (name == "stream" or not isinstance(error, TypeError)):
            raise Broken(f"__dlpack__ does not take {name}=None", "a capsule", show_error(error))
    if missing := [name for name, error in errors.items() if error]:
        raise Hazard(
            "__dlpack__ predates the 2023 standard", ", ".join(_KEYWORDS_OF_2023), f"no {', '.join(missing)}"
        )
    with suppress(TypeError, ValueError):
        parameters = inspect.signature(sample.obj.__dlpack__).parameters
        for parameter in (parameters[name] for name in errors if name in parameters):
            if parameter.default not in (None, parameter.empty, ...):
                raise Hazard(f"{parameter.name} has its own default", "None", show(parameter.default))
            if parameter.kind is not parameter.KEYWORD_ONLY:
                raise Hazard(f"{parameter.name} can be passed by position", "keyword-only", "positional")


@producer("dlpack.version.legacy-default", STRUCT, once=True)
def default_is_legacy(sample: Sample) -> None:
    _judge_old_consumer(sample)


@producer("dlpack.version.negotiate", STRUCT, once=True)
def negotiates_the_version(sample: Sample) -> str | None:
    _require_keyword(sample, "max_version")
    versions = set()
    for asked in ((1, 0), (1, 99), (2, 0)):
        try:
            versions.add(sample.export(legacy=True, max_version=asked).version)
        except Declined as declined:
            raise Broken(f"max_version={asked} is refused", "a capsule", show_error(declined.error)) from None
    _judge_old_consumer(sample, max_version=(0, 8))
    if (1, 99) in versions:
        raise Broken("the producer echoes the version asked for", "its own version", "1.99")
    if None in versions and len(versions) > 1:
        raise Broken(
            "a consumer of version 1 or later gets a legacy capsule", "the versioned struct", "the legacy one"
        )
    return "the producer gives only legacy capsules" if None in versions else None


@producer("dlpack.copy.true", FRESH, STRUCT, after=_SOUND)
def copy_true_copies(sample: Sample) -> None:
    original = _with_memory(sample)
    for request in _granted(sample, copy=True):
        copied, again = _ask(sample, **request), _ask(sample, **request)
        if copied.layout().ptr == original.layout().ptr:
            raise Broken(f"copy=True shares memory{_where(request)}", "new memory", "the array's own")
        if copied.layout().ptr == again.layout().ptr:
            observed = "that of an earlier copy, which was freed too soon or is handed out again"
            raise Broken(f"copy=True shares memory{_where(request)}", "new memory", observed)
        _judge_same_values(original, copied, f"the copy holds wrong values{_where(request)}")


@producer("dlpack.copy.false", FRESH, STRUCT, after=_SOUND)
def copy_false_never_copies(sample: Sample) -> None:
    original = _with_memory(sample)
    for request in _granted(sample, copy=False):
        where = _where(request)
        if _copies(sample, **request):
            raise Broken(
                f"copy=False makes a copy{where}",
                "the array's own memory, or BufferError",
                "new memory each time",
            )
        _judge_same_values(original, _ask(sample, **request), f"copy=False exports wrong values{where}")
    if original.device[0] == abi.CUDA and original.is_on_gpu():
        with suppress(Refused):
            if _ask(sample, copy=False, dl_device=_HOST).device[0] == abi.CPU:
                raise Broken("copy=False moves device memory to the host", "BufferError", "a capsule")


@producer("dlpack.copy.none", FRESH, STRUCT, after=(*VALUE_RULES, "dlpack.copy.false"))
def copy_none_shares_if_it_can(sample: Sample) -> str | None:
    _with_memory(sample)
    if not _copies(sample):
        return None
    with suppress(Refused):
        if not _copies(sample, copy=False):
            raise Broken("the default export copies, though copy=False can share", "shared memory", "a copy")
    return "the export is a copy"


@producer(
    "dlpack.copy.impossible",
    FRESH,
    STRUCT,
    on=("float32", "1-d", "1-d-bool", "stepped", "reversed", "unaligned", "odd-stride", "byte-swapped"),
    after=(*VALUE_RULES, "dlpack.copy.false"),
)
def refuses_copy_false_as_it_must(sample: Sample) -> None:
    keywords: dict[str, Any] = {"dl_device": _HOST} if _with_memory(sample).is_on_gpu() else {}
    _require_keyword(sample, "copy")
    if not _copies(sample, **keywords):
        raise Irrelevant("no case needs a copy")
    try:
        sample.export(copy=False, **keywords)
    except Declined as declined:
        if isinstance(declined.error, BufferError | ValueError):
            return
        message = "copy=False raises the wrong type where a copy is needed"
        raise Broken(message, "BufferError or ValueError", show_error(declined.error)) from None
    raise Irrelevant("no case needs a copy")


@producer(
    "dlpack.flags.is-copied", FRESH, STRUCT, after=(*VALUE_RULES, "dlpack.copy.true", "dlpack.copy.false")
)
def copies_are_flagged(sample: Sample) -> None:
    original = _with_memory(sample)
    versioned_tensor(sample)
    requests: list[dict[str, Any]] = [{}, {"copy": True}] + [{"dl_device": _HOST}] * original.is_on_gpu()
    for keywords in requests:
        with suppress(Refused):
            copies, flagged = (
                _copies(sample, **keywords),
                bool(_ask(sample, **keywords).flags & abi.IS_COPIED),
            )
            call = f"__dlpack__({', '.join(f'{key}={value}' for key, value in keywords.items())})"
            if copies and not flagged:
                raise Broken(
                    f"{call} copies, but does not set IS_COPIED", "flags with bit 1 set", "bit 1 clear"
                )
            if flagged and not copies:
                raise Broken(f"{call} sets IS_COPIED on shared memory", "flags with bit 1 clear", "bit 1 set")


@producer("dlpack.dl-device.unsupported", STRUCT, DEVICE, once=True)
def refuses_a_foreign_device(sample: Sample) -> None:
    _require_keyword(sample, "dl_device")
    foreign = (abi.OPENCL if announced_device(sample)[0] != abi.OPENCL else abi.ROCM_HOST, 0)
    try:
        device = sample.export(dl_device=foreign).device
    except Declined as declined:
        if isinstance(declined.error, BufferError):
            return
        # The standard itself named ValueError at first.
        finding = Hazard if isinstance(declined.error, ValueError) else Broken
        raise finding(
            "an unusable dl_device raises the wrong type", "BufferError", show_error(declined.error)
        ) from None
    if device != foreign:
        raise Broken(
            "dl_device is ignored", f"BufferError, or a tensor on {foreign}", f"a tensor on {device}"
        )


@producer("dlpack.dl-device.cpu", STRUCT, DEVICE, once=True, after=VALUE_RULES)
def exports_to_the_host(sample: Sample) -> None:
    _require_keyword(sample, "dl_device")
    try:
        tensor = sample.export(dl_device=_HOST)
    except Declined as declined:
        if announced_device(sample) != _HOST and isinstance(declined.error, BufferError):
            raise
        raise Broken(
            "dl_device=(1, 0) is refused", "a tensor on the CPU", show_error(declined.error)
        ) from None
    if tensor.device != _HOST:
        finding = Broken if tensor.device[0] in (*abi.HOST_DEVICES, abi.CUDA_MANAGED) else Harmful
        raise finding("dl_device=(1, 0) gives another device", str(_HOST), str(tensor.device))
    _judge_same_values(sample.tensor, tensor, "the export to the CPU holds wrong values")


@producer("dlpack.stream.cpu-none", STRUCT, DEVICE, KEYWORDS, once=True)
def host_takes_no_stream(sample: Sample) -> None:
    if announced_device(sample)[0] != abi.CPU:
        raise Irrelevant("no case is on the CPU")
    with suppress(Declined):
        sample.export(stream=1)
        raise Hazard("a stream is accepted for memory on the CPU", "an exception", "a capsule")


def _ask(sample: Sample, **keywords: Any) -> Tensor:
    """An export with keywords that a producer may lack or decline, but must not trip over."""
    try:
        return sample.export(**keywords)
    except Declined as declined:
        for keyword in keywords:
            _require_keyword(sample, keyword)
        if is_accident(declined.error):
            message = f"__dlpack__ trips over {', '.join(keywords)}"
            raise Hazard(message, "a capsule or BufferError", show_error(declined.error)) from None
        raise


def _granted(sample: Sample, **keywords: Any) -> Iterator[dict[str, Any]]:
    """The usual request, and then the one for a legacy capsule, unless the producer declines that."""
    usual, *others = sample.in_both_structs(**keywords)
    yield usual
    if others and not _error_of(sample, **keywords):
        yield from others


def _where(request: dict[str, Any]) -> str:
    return " when no max_version is given" if request.get("legacy") else ""


def _error_of(sample: Sample, **keywords: Any) -> Exception | None:
    try:
        sample.export(legacy=True, **keywords)
    except Declined as declined:
        return declined.error
    return None


def _require_keyword(sample: Sample, keyword: str) -> None:
    if isinstance(_error_of(sample, **{keyword: None}), TypeError):
        raise NotOffered(f"__dlpack__ has no {keyword} keyword")


def _with_memory(sample: Sample) -> Tensor:
    if 0 in sample.tensor.shape:
        raise Irrelevant("an empty array has no memory")
    return sample.tensor


def _copies(sample: Sample, **keywords: Any) -> bool:
    """Two live exports point at different memory only if exporting copies."""
    first, second = _ask(sample, **keywords), _ask(sample, **keywords)
    return first.data + first.byte_offset != second.data + second.byte_offset


def _judge_same_values(original: Tensor, other: Tensor, message: str) -> None:
    try:
        expected = original.layout().read()
    except Unreadable as error:
        raise Irrelevant(f"the array cannot be read: {error}") from None
    try:
        observed = other.layout().read()
    except Unreadable as error:
        raise Harmful(message, "readable memory", str(error)) from None
    if not same_values(expected, observed):
        raise Harmful(message, *contrast(expected, observed))


def _judge_old_consumer(sample: Sample, **keywords: Any) -> None:
    who = f"max_version={keywords['max_version']}" if keywords else "a call without max_version"
    try:
        version = sample.export(legacy=True, **keywords).version
    except Declined as declined:
        if not isinstance(declined.error, BufferError):
            raise Broken(
                f"{who} raises", "a legacy capsule or BufferError", show_error(declined.error)
            ) from None
    else:
        if version:
            raise Broken(
                f"{who} gets a struct that it cannot read",
                "a legacy capsule or BufferError",
                f"version {version}",
            )
