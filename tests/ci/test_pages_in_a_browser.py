"""Both HTML pages, in Chromium."""

import shutil

import pytest

from conformance.matrix import html as matrix_html
from conformance.matrix.results import OUTCOMES, Matrix, Trial
from conformance.reports import html_report

from support.samples import AWKWARD, SHOWN, SUBJECT, awkward_report

sync_api = pytest.importorskip("playwright.sync_api")
expect = sync_api.expect


def every_outcome():
    trials = [
        Trial("A", "B", f"route{n}", "odd", name, AWKWARD, f"# {name}") for n, name in enumerate(OUTCOMES)
    ]
    trials += [Trial("B", "A", "back", "plain", "shared", "", "y = back(x)")]
    return Matrix({"cuda": None}, ["A", "B"], ["A", "B"], trials, untried=[AWKWARD])


@pytest.fixture(scope="module")
def browser():
    executable = shutil.which("chromium") or shutil.which("chromium-browser")
    if not executable:
        pytest.skip("needs chromium on PATH")
    with sync_api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable)


@pytest.fixture
def visit(browser, tmp_path):
    """Opens HTML from a file, and checks afterwards that it loaded nothing else and logged nothing."""
    page, path = browser.new_page(), tmp_path / "page.html"
    requests, complaints = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", complaints.append)

    def open_page(html):
        path.write_text(html, encoding="utf-8")
        page.goto(path.as_uri())
        return page

    yield open_page
    page.close()
    assert (requests, complaints) == ([path.as_uri()], [])


def test_the_report_shows_failures_at_once_and_a_subjects_text_as_text(visit):
    page = visit(html_report.to_html(awkward_report()))
    assert page.title() == f"interop check: {SUBJECT}"
    expect(page.locator(".verdict")).to_contain_text("Failed: 3 new findings, 1 warning, 1 known finding")
    failure = page.locator(".finding", has_text="rule.fail")
    assert SHOWN in failure.inner_text()
    expect(failure.locator(".snippet")).to_be_visible()
    assert page.locator("b, i").count() == 0
    assert page.locator("script").count() == 1


def test_a_warning_opens_and_the_filter_narrows_the_page(visit):
    page = visit(html_report.to_html(awkward_report()))
    warning = page.locator(".finding", has_text="rule.warn")
    expect(warning.locator(".snippet")).to_be_hidden()
    warning.locator("summary").first.click()
    expect(warning.locator(".snippet")).to_be_visible()
    page.get_by_label("Filter").fill("RULE.crash")
    expect(page.locator(".finding:visible")).to_have_count(1)
    expect(page.locator(".rules tbody tr:visible")).to_have_count(1)


def test_the_grid_says_each_outcome_in_a_word_and_a_mark_of_its_own(visit):
    page = visit(matrix_html.to_html(every_outcome()))
    cell = page.locator("#grid tbody tr").first.locator("td").nth(1)
    assert cell.locator("strong").all_inner_texts() == list(OUTCOMES)
    assert len(set(cell.locator(".marks").all_inner_texts())) == len(OUTCOMES)


def test_a_cell_opens_to_its_cases_and_snippets_by_mouse_and_keyboard(visit):
    page = visit(matrix_html.to_html(every_outcome()))
    panel = page.locator("[popover]:visible")
    expect(panel).to_have_count(0)
    page.get_by_role("button", name="A to B by route1: wrong").click()
    assert SHOWN in panel.inner_text()
    expect(panel.locator("pre")).to_have_text("# wrong", use_inner_text=True)
    page.keyboard.press("Escape")
    expect(panel).to_have_count(0)

    page.get_by_role("button", name="B to A").press("Enter")
    panel.get_by_text("plain").click()
    expect(panel.get_by_text("y = back(x)")).to_be_visible()
    panel.get_by_role("button", name="Close").click()
    expect(panel).to_have_count(0)


@pytest.mark.parametrize(
    "html",
    [html_report.to_html(awkward_report()), matrix_html.to_html(every_outcome())],
    ids=["report", "grid"],
)
def test_a_page_fits_a_phone(visit, html):
    page = visit(html)
    page.set_viewport_size({"width": 380, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 380
