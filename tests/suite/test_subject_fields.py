"""`use` and `accepts`, and what becomes of a subject's function that cannot work."""

import os
import unittest

import numpy as np
import pytest

import conformance
from conformance import Subject


def statuses(subject, **options):
    return {(r.rule, r.case): r for r in conformance.check(subject, **options).results}


def importing(**fields):
    return Subject("s", consumers={"dlpack": np.from_dlpack}, **fields)


def raise_if(condition):
    if condition:
        raise RuntimeError("no kernel for this")


@pytest.mark.parametrize(
    ("use", "status"),
    [
        (lambda array: array.flags.aligned or os.abort(), "crash"),
        (lambda array: raise_if(not array.flags.aligned), "fail"),
    ],
)
def test_use_shows_an_import_that_fails_later(use, status):
    report = conformance.check(importing(use=use), select="dlpack.import.values")
    assert [(finding.case, finding.status) for finding in report.findings] == [("consumer/unaligned", status)]


def test_use_may_lack_an_operation_for_a_type():
    subject = importing(use=lambda array: raise_if(array.dtype.kind == "c" or not array.ndim))
    assert conformance.check(subject, select="dlpack.import.values").findings == []


def test_a_use_that_never_works_is_not_green():
    (finding,) = conformance.check(importing(use=raise_if_anything), select="dlpack.import.values").findings
    assert (finding.case, finding.observed) == ("consumer/plain", "RuntimeError: no kernel for this")


def raise_if_anything(array):
    raise_if(True)


def only_images(values):
    return values if values.ndim == 3 and values.shape[2] == 3 else os.abort()


def test_what_accepts_turns_away_is_unsupported_and_untried():
    subject = Subject(
        "s",
        make=only_images,
        consumers={"dlpack": lambda obj: only_images(np.from_dlpack(obj))},
        accepts=lambda values: values.ndim == 3 and values.shape[2] == 3,
    )
    results = statuses(subject, protocols="dlpack", ignore="dlpack.import.malformed")
    assert [result for result in results.values() if result.status in ("crash", "fail")] == []
    assert results["dlpack.methods.both", "float32"].status == "unsupported"
    assert results["dlpack.import.values", "consumer/0-d"].status == "unsupported"
    assert results["dlpack.import.values", "consumer/int16"].status == "pass"
    assert results["dlpack.deleter.once", "consumer/newest"].status == "pass"


def test_an_accepts_that_raises_is_named():
    subject = Subject("s", make=np.asarray, accepts=lambda values: values.shape[1] == 4)
    results = statuses(subject, select="dlpack.methods.both", cases=["float32", "0-d"])
    assert results["dlpack.methods.both", "float32"].status == "pass"
    assert "`accepts` raises IndexError" in results["dlpack.methods.both", "0-d"].message


def no_driver(*arguments):
    raise RuntimeError("the driver is not found")


def test_a_variant_or_a_stream_that_cannot_be_made_is_skipped_with_its_error():
    variants = {"cuda": no_driver, "vectors": lambda values: values.reshape(len(values))}
    results = statuses(
        Subject("s", variants=variants, make_stream=no_driver), select=["dlpack.methods.b", "stream.m"]
    )
    for key in (("dlpack.methods.both", "cuda/float32"), ("stream.method", "stream")):
        assert (
            results[key].status == "skipped"
            and "RuntimeError: the driver is not found" in results[key].message
        )
    assert results["dlpack.methods.both", "vectors/float32"].status == "unsupported"


def test_a_consumer_that_raises_before_it_looks_shows_its_error():
    report = conformance.check(consumer=no_driver, select="dlpack.import.values")
    assert report.exit_code() == 2 and "RuntimeError: the driver is not found" in report.results[0].message


def skip_as_unittest_does(reason):
    raise unittest.SkipTest(reason)


@pytest.mark.parametrize(
    "skip", [pytest.skip, pytest.xfail, skip_as_unittest_does], ids=["skip", "xfail", "unittest"]
)
def test_a_test_runners_skip_skips(skip):
    def make(values):
        return skip("no int8 here") if values.dtype == "int8" else values

    subject = Subject("s", make=make, consumers={"dlpack": lambda obj: make(np.from_dlpack(obj))})
    results = statuses(
        subject,
        select=["dlpack.methods.both", "dlpack.import.values"],
        cases=["int8", "int16", "consumer/int8"],
    )
    assert [(result.status, result.message) for result in results.values()] == [
        ("skipped", "no int8 here"),
        ("pass", ""),
        ("skipped", "no int8 here"),
    ]
