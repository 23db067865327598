"""A report with one result of each status, in which the subject's own text is as awkward as can be."""

from conformance.reports.run_report import Clause, ReportRecord, RunReport

AWKWARD = (
    "[bold red]x[/] [/oops] :smile: <script>document.title='ran'</script><b>&amp;</b> ]]> 100%0A ``` |"
    "\x1b[2J\x07\x00\x9b\r\u202e\udc80\ufffe größe\n::error::forged"
)
SHOWN = AWKWARD[: AWKWARD.index("\x1b")] + r"\x1b[2J\x07\x00\x9b\r\u202e\udc80\ufffe größe"
SUBJECT = "<i>lib</i>, [b]:|"


def awkward_report(**fields):
    statuses = ("fail", "crash", "timeout", "warn", "xfail", "pass", "unsupported", "skipped")
    records = [
        ReportRecord(
            SUBJECT, f"rule.{status}", case, status, AWKWARD, "all\nwell", AWKWARD, "interop check lib"
        )
        for status in statuses
        for case in ("first", "<second>\x1b")
    ]
    clauses = {f"rule.{status}": Clause("MUST", "The clause.", "The spec", "The fix.") for status in statuses}
    stale = [(SUBJECT, "rule.pass", "first")]
    return RunReport(
        records, clauses, {"versions": {"lib": AWKWARD}}, baseline="known.toml", stale=stale, **fields
    )
