"""Checks that --affected selects each row that a seeded random edit of Liger-Kernel changes.

    python -m ci.measure.affected_edits [--edits N] [--seed N] [ROW...]

Liger must be installed, and no GPU is needed. One real run leaves the record. Each edit then goes
to the analysis, and to `observer.py`, which runs every row and knows nothing of that record. Exits
1 if a row's machine code, calls or result changed and the row was not selected.
"""

import argparse
import sys
import tempfile
from pathlib import Path

from ci.measure.affected_edits.trial import ROWS, try_edits


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"of {', '.join(ROWS)}")
    parser.add_argument("--edits", type=int, default=500)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    rows, results = arguments.rows or ROWS, []
    with tempfile.TemporaryDirectory() as folder:
        for result in try_edits(Path(folder), rows, arguments.edits, arguments.seed):
            results.append(result)
            if missed := result.changed - result.selected:
                print(f"MISSED {sorted(missed)}: {result.edit}", flush=True)
    changed, selected = (
        sum(len(getattr(r, name)) for r in results) for name in ("changed", "selected")
    )
    misses = sum(bool(each.changed - each.selected) for each in results)
    print(
        f"{len(results)} edits, of which {sum(bool(each.changed) for each in results)} changed a "
        f"row; {misses} missed. Of {len(results) * len(rows)} rows in all, {changed} changed and "
        f"{selected} were selected."
    )
    return int(bool(misses))


if __name__ == "__main__":
    sys.exit(main())
