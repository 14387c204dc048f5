"""Counts the planted regressions whose first line of explanation names what was planted.

    python -m ci.measure.named_causes [--at-once] [FLAGS OF ab...]

With --at-once the plants are shared out over the cores, which is quicker and noisier.
"""

import ast
import re
import sys
import tempfile
from pathlib import Path
from typing import Any

from ci.measure import in_parallel, planting

PLANTS = Path(__file__).with_name("planted_causes")
LEAST_SHARE = 18 / 20


def verdicts(job: tuple[Path, list[str]]) -> list[dict[str, Any]]:
    rows: list[dict[str, Any]] = planting.orchestrator(
        job[0], "ab", "HEAD", "--quick", *job[1]
    ).document["rows"]
    return rows


def main() -> int:
    flags = [word for word in sys.argv[1:] if word != "--at-once"]
    files = {f"benchgroups/{file.name}": file.read_text() for file in PLANTS.glob("*.py")}
    functions = (
        node
        for text in files.values()
        for node in ast.parse(text).body
        if isinstance(node, ast.FunctionDef)
    )
    patterns = {node.name: pattern for node in functions if (pattern := ast.get_docstring(node))}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        planting.commit(folder, files | {"benchgroups/_variant.py": "AFTER = False\n"})
        (folder / "benchgroups/_variant.py").write_text("AFTER = True\n")
        if "--at-once" in sys.argv:
            jobs = [(folder, [*flags, "--filter", each]) for each in patterns]
            rows = [row for found in in_parallel.results(verdicts, jobs, 2) for row in found]
        else:
            rows = verdicts((folder, flags))
    named = 0
    for row in rows:
        first = next(iter(row["explanations"]), "")
        is_named = row["verdict"] == "regressed" and bool(
            re.search(patterns[row["benchmark"]], first)
        )
        named += is_named
        print(
            "named " if is_named else "MISSED",
            planting.describe(row),
            *row["explanations"],
            sep="\n    ",
        )
    print(f"{named} of {len(patterns)} named")
    return int(named < LEAST_SHARE * len(patterns))


if __name__ == "__main__":
    sys.exit(main())
