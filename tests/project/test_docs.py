"""The Python in the manual runs, and its links lead somewhere."""

import re

import pytest

from support.isolation import ROOT, run_python

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
GPU_MARK = "# needs a GPU"


def blocks(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def runs():
    for page in filter(blocks, PAGES):
        yield pytest.param(page, False, id=page.name)
        if GPU_MARK in page.read_text():
            yield pytest.param(page, True, id=f"{page.name}-gpu", marks=pytest.mark.gpu)


@pytest.mark.parametrize(("page", "with_gpu"), list(runs()))
def test_the_code_on_a_page_runs(page, with_gpu, tmp_path):
    program = ["import sys; sys.path.append('.')"]
    for block in blocks(page):
        if named := re.match(r"# file: (\S+)", block):
            compile(block, named[1], "exec")
            (tmp_path / named[1]).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / named[1]).write_text(block)
        elif with_gpu or not block.startswith(GPU_MARK):
            program.append(block)
    text = "\n".join([*program, "print('the page has run')"])
    for framework in set(re.findall(r"^import (torch|jax)$", text, re.MULTILINE)):
        pytest.importorskip(framework)
    (tmp_path / "page.py").write_text(text)
    assert run_python("page.py", cwd=tmp_path, timeout=280).stdout.endswith("the page has run\n")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_exist(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
