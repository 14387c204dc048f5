"""What `--affected` left out: the rows that it skipped, and the changed code that no row runs."""

from orchestrator.analysis.verdicts.verdict import Coverage
from orchestrator.report.verdicts import wording

UNREACHED = "No row runs this changed code, so the verdict does not cover it:"
_MOST_UNREACHED = 20  # so that the list does not push the verdicts off the screen


def skipped_line(coverage: Coverage) -> str:
    if coverage.is_all_skipped:
        what = "every row"
    else:
        what = wording.rows(len(coverage.skipped)) if coverage.skipped else "no row"
    if count := len(coverage.unstarted):
        what += f", and did not start {count} {'script' if count == 1 else 'scripts'}"
    return wording.one_line(f"Skipped {what}: {coverage.why}.")


def unreached_names(coverage: Coverage) -> tuple[list[str], str]:
    """Gives the unreached functions to show, and a sentence that counts any others."""
    shown = [wording.one_line(each) for each in coverage.unreached[:_MOST_UNREACHED]]
    rest = len(coverage.unreached) - len(shown)
    return shown, f"{rest} more are in the JSON." if rest else ""
