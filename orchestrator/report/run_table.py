"""All that a run prints of its rows: the sweeps, then the table of the rest and the notes."""

from orchestrator.analysis.roofline.profile import Profile
from orchestrator.formats import profile as profiles
from orchestrator.protocol.row import Row
from orchestrator.report import summary, sweeps
from orchestrator.report.verdicts.headline import UNTRACED


def render(
    rows: list[Row], skips: dict[str, str], sweep: str | None = None, profile: Profile | None = None
) -> str:
    """Formats a run's rows. With a `sweep`, "time" or "rate", all are shown in that form."""
    if rows and "gpu" in rows[0]["environment"]:  # a CPU's name says too little
        profile = profile or profiles.shipped_for(rows[0])
    rows = sorted(rows, key=summary.by_speed_of_config(rows))
    swept = [
        row for row in rows if sweep or ("line_param" in row and "config" not in row["params"])
    ]
    untraced = sum("untraced" in row for row in rows)
    parts = [
        sweeps.as_table(swept, sweep or "time"),
        summary.table(rows, skips, profile, unlisted=swept),
        f"{untraced} row(s) {UNTRACED}" if untraced else "",
    ]
    return "\n".join(filter(None, parts))
