"""What the accuracy gate and the gathering of causes take of a command's time.

    python -m ci.measure.added_cost run --group performance --output rows.jsonl
    python -m ci.measure.added_cost ab HEAD

Workers clock those functions. Two sides that work at once both count, so a share is an upper bound.
Exits 1 if either is over a tenth.
"""

import sys
import tempfile
from collections import defaultdict
from pathlib import Path

from ci.measure.shared import commands

MOST_SHARE = 0.1
PARTS = {
    "accuracy": (
        "checks.references:References.jittered",
        "checks.comparing.comparison:compare",
        "checks.probes.guard_bands:probe",
        "checks.probes.weak_inputs:probe",
    ),
    "causes": ("counters.operations:count", "counters.python:count", "counters.calls:count"),
}
_CLOCKS = """\
import functools, time
from orchestrator.worker.loading import imports

inside = []

def clock(name, module):
    *owners, last = name.partition(":")[2].split(".")
    owner = functools.reduce(getattr, owners, module)
    original = getattr(owner, last)

    def clocked(*arguments):
        inside.append(time.monotonic())
        try:
            return original(*arguments)
        finally:
            seconds = time.monotonic() - inside.pop()
            if not inside:
                with open({log!r}, "a") as log:
                    print(name, seconds, file=log)

    setattr(owner, last, clocked)

for name in {names!r}:
    imports.after("orchestrator.worker." + name.partition(":")[0], functools.partial(clock, name))
"""


def main() -> int:
    seconds: dict[str, float] = defaultdict(float)
    with tempfile.TemporaryDirectory() as folder:
        log, clocked = Path(folder, "log"), [name for part in PARTS.values() for name in part]
        Path(folder, "sitecustomize.py").write_text(_CLOCKS.format(log=str(log), names=clocked))
        log.touch()
        done, total = commands.timed(Path.cwd(), *sys.argv[1:], path=folder)
        if done.returncode:
            print(done.stderr[-2000:], end="")
        for name, spent in map(str.split, log.read_text().splitlines()):
            seconds[name] += float(spent)
    shares = {part: sum(seconds[name] for name in names) / total for part, names in PARTS.items()}
    for part, names in PARTS.items():
        print(f"{part}: {shares[part]:.1%} of {total:.1f} s")
        print(*(f"{seconds[name]:8.2f} s  {name}" for name in names), sep="\n")
    return int(bool(done.returncode) or max(shares.values()) > MOST_SHARE)


if __name__ == "__main__":
    sys.exit(main())
