"""Reading and rewriting baselines."""

import codecs
import cProfile
import os
import pstats
import tomllib
from dataclasses import replace
from importlib import import_module

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from conformance.ci.baseline import Baseline, Excuse, Key
from conformance.results import Result, UsageError

pytest.importorskip("tomlkit")
update_baseline = import_module("conformance.ci.baseline_update").update_baseline

COPIED, STRIDES, TUPLE = "dlpack.flags.is-copied", "dlpack.strides.elements", "ai.shape.tuple"

EDITED = f"""\
# Our own heading.
format = 1  # do not touch

# About strides.
[[known]]  # on the header
subject = "lib"
rule = "{STRIDES}"
status = "fail"
# Above the reason.
reason = "größe: tracked upstream"  # beside the reason
cases = [
    # Above a case.
    "a",  # beside a
    "b",
    "on the GPU",
]
# Under the cases.

# About shapes.
[[known]]
subject = "lib"
rule = "{TUPLE}"
status = "warn"
cases = ["a"]

# The last word.
"""


def result(rule, case, status, subject="lib"):
    return Result(subject, rule, case, status)


@pytest.fixture
def path(tmp_path):
    path = tmp_path / "baseline.toml"
    path.write_text(EDITED, encoding="utf-8")
    return path


def comments(text):
    return sorted(line[line.index("#") :] for line in text.splitlines() if "#" in line)


def test_a_new_baseline_is_sorted_and_lists_only_findings(tmp_path):
    path = tmp_path / "new" / "baseline.toml"
    results = [
        result(STRIDES, "b", "fail"),
        result(STRIDES, "a", "fail"),
        result(STRIDES, "c", "pass"),
        result(COPIED, "a", "crash"),
        result(TUPLE, "a", "warn", subject="another"),
        result(TUPLE, "a", "skipped"),
    ]
    update_baseline(path, results)
    assert tomllib.loads(path.read_text()) == {
        "format": 2,
        "known": [
            {"subject": "another", "rule": TUPLE, "status": "warn", "reason": "", "cases": ["a"]},
            {"subject": "lib", "rule": COPIED, "status": "crash", "reason": "", "cases": ["a"]},
            {"subject": "lib", "rule": STRIDES, "status": "fail", "reason": "", "cases": ["a", "b"]},
        ],
    }
    first = path.read_bytes()
    update_baseline(path, results[::-1])
    assert path.read_bytes() == first


@pytest.mark.parametrize("grows", ["subject", "case"])
def test_the_work_of_writing_grows_linearly(tmp_path, grows):
    def calls_to_write(count):
        results = [replace(result(COPIED, "a", "fail"), **{grows: f"name {n}"}) for n in range(count)]
        with cProfile.Profile() as profile:
            for part in (results[::2], results):
                update_baseline(tmp_path / f"{count}.toml", part)
        return pstats.Stats(profile).total_calls

    assert calls_to_write(1000) < 11 * calls_to_write(100)


def test_an_empty_file_is_an_empty_baseline(path):
    path.write_text("")
    assert Baseline.read(path).known == {}
    update_baseline(path, [])
    assert tomllib.loads(path.read_text()) == {"format": 2}


def test_comments_move_with_their_entries(path):
    update_baseline(path, [result(COPIED, "a", "fail")])
    text = path.read_text(encoding="utf-8")
    assert comments(text) == comments(EDITED)
    assert [entry["rule"] for entry in tomllib.loads(text)["known"]] == [TUPLE, COPIED, STRIDES]
    assert text.startswith("# Our own heading.\nformat = 1  # do not touch\n\n# About shapes.\n[[known]]\n")
    assert EDITED[EDITED.index("# About strides") : EDITED.index("# About shapes")] in text
    assert text.endswith("\n# The last word.\n")


def test_fixed_cases_go_and_cases_that_did_not_run_stay(path):
    results = [result(STRIDES, "a", "fail"), result(STRIDES, "b", "pass"), result(TUPLE, "a", "skipped")]
    update_baseline(path, results)
    assert Baseline.read(path).known == {
        Key("lib", STRIDES, "a"): Excuse("fail", "größe: tracked upstream"),
        Key("lib", STRIDES, "on the GPU"): Excuse("fail", "größe: tracked upstream"),
        Key("lib", TUPLE, "a"): Excuse("warn", ""),
    }
    assert comments(path.read_text(encoding="utf-8")) == comments(EDITED)


def test_a_fixed_entry_takes_its_own_comments_along_and_no_others(path):
    path.write_text(EDITED.replace("# About shapes.", "# A note.\n\n# About shapes."), encoding="utf-8")
    update_baseline(path, [result(TUPLE, "a", "pass")])
    assert set(comments(EDITED)) ^ set(comments(path.read_text(encoding="utf-8"))) == {
        "# About shapes.",
        "# A note.",
    }


def test_a_case_with_no_result_is_stale_only_if_both_its_rule_and_the_case_ran(path):
    rule_ran, case_ran = result(STRIDES, "other", "pass"), result(COPIED, "b", "unsupported")
    stale = Baseline.read(path).stale
    assert stale([rule_ran, case_ran]) == [("lib", STRIDES, "b")]
    assert stale([rule_ran, result(COPIED, "b", "skipped")]) == []
    assert stale([result(STRIDES, "-", "unsupported"), case_ran]) == []


def test_a_new_case_does_not_inherit_a_reason(path):
    known = update_baseline(path, [result(STRIDES, "new", "fail")]).known
    assert known[Key("lib", STRIDES, "new")] == Excuse("fail", "")
    assert known[Key("lib", STRIDES, "a")].reason


def test_a_change_of_status_keeps_the_reason_and_the_comments(path):
    known = update_baseline(path, [result(STRIDES, case, "crash") for case in ("a", "b", "on the GPU")]).known
    assert known[Key("lib", STRIDES, "a")] == Excuse("crash", "größe: tracked upstream")
    assert comments(path.read_text(encoding="utf-8")) == comments(EDITED)


@pytest.mark.parametrize(
    ("finding", "excused"),
    [
        (result(STRIDES, "a", "fail"), True),
        (result(STRIDES, "a", "warn"), True),
        (result(STRIDES, "a", "crash"), False),
        (result(STRIDES, "a", "pass"), False),
        (result(STRIDES, "new", "fail"), False),
        (result(STRIDES, "a", "fail", subject="other"), False),
        (result(TUPLE, "a", "fail"), False),
    ],
)
def test_an_entry_excuses_its_own_cases_and_nothing_worse(path, finding, excused):
    assert bool(Baseline.read(path).excuse(finding)) == excused


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("bom", [b"", codecs.BOM_UTF8])
def test_any_editor_may_save_it(path, bom, newline):
    expected = Baseline.read(path).known
    path.write_bytes(bom + EDITED.rstrip().replace("\n", newline).encode())
    assert Baseline.read(path).known == expected
    update_baseline(path, [result(COPIED, "a", "fail")])
    content = path.read_bytes()
    assert content.count(newline.encode()) == content.count(b"\n")
    assert expected.items() < Baseline.read(path).known.items()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("format = 1", "format = 3", "line 2: this is format 3.*upgrade"),
        ("format = 1", 'format = "1"', "line 2: format must be the number 1"),
        ("format = 1", "", "line 1: a baseline starts with `format = 2`"),
        ('status = "warn"', 'status = "warm"', "line 23: unknown status 'warm'; did you mean 'warn'"),
        ('status = "warn"', "status = warn", "not valid TOML.*line 23"),
        ('status = "warn"', "", "line 20: this entry has no 'status'"),
        ("reason =", "raeson =", "line 10: unknown key 'raeson'; did you mean 'reason'"),
        (TUPLE, "ai.shape.tupel", f"line 22: unknown rule 'ai.shape.tupel'; the nearest is '{TUPLE}'"),
        ('"b",', "2,", "line 11: cases must be a list of strings"),
        ('"b",', '"a",', "line 11: case 'a' is listed twice"),
        ("[[known]]\n", "[[knwon]]\n", "line 20: unknown key 'knwon'"),
    ],
)
def test_a_mistake_gets_its_line_and_cause_and_the_file_is_left_alone(path, old, new, message):
    path.write_text(EDITED.replace(old, new), encoding="utf-8")
    before = path.read_bytes()
    with pytest.raises(UsageError, match=message):
        update_baseline(path, [result(COPIED, "a", "fail")])
    assert path.read_bytes() == before


def test_another_encoding_is_named(path):
    path.write_bytes(EDITED.encode("cp1252"))
    with pytest.raises(UsageError, match="line 10: this is not UTF-8"):
        Baseline.read(path)


@pytest.mark.parametrize("step", ["fsync", "replace"])
def test_an_interrupted_write_loses_nothing(path, monkeypatch, step):
    def interrupt(*args):
        raise KeyboardInterrupt

    monkeypatch.setattr(os, step, interrupt)
    with pytest.raises(KeyboardInterrupt):
        update_baseline(path, [result(COPIED, "a", "fail")])
    assert path.read_text(encoding="utf-8") == EDITED
    assert list(path.parent.iterdir()) == [path]


names = st.sampled_from(["a", "b", 'q"\\', "[[known]]", "# no comment", "é\x1b\n", "on the GPU"])
runs = st.dictionaries(
    st.tuples(st.sampled_from(["lib", 'o"ther']), st.sampled_from([COPIED, STRIDES, TUPLE]), names),
    st.sampled_from(["pass", "fail", "crash", "warn", "skipped", "unsupported"]),
    max_size=12,
)


@settings(max_examples=40)
@given(st.lists(runs, min_size=1, max_size=3))
def test_any_series_of_updates_matches_a_plain_model(tmp_path_factory, series):
    path = tmp_path_factory.mktemp("model") / "baseline.toml"
    path.write_text(EDITED, encoding="utf-8")
    model = {key: excuse.status for key, excuse in Baseline.read(path).known.items()}
    for run in series:
        complete = dict.fromkeys(model, "skipped") | run
        update_baseline(path, [Result(*key, status) for key, status in complete.items()])
        model.update({key: status for key, status in run.items() if status != "skipped"})
        model = {key: status for key, status in model.items() if status not in ("pass", "unsupported")}
        assert {key: excuse.status for key, excuse in Baseline.read(path).known.items()} == model
        text = path.read_text(encoding="utf-8")
        assert text.startswith("# Our own heading.")
        assert text.endswith("# The last word.\n")
