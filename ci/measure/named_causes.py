"""Counts the changes whose first line of explanation is the true cause. Most need a GPU.

    python -m ci.measure.named_causes [--part NAME]... [--replays FOLDER] [-- FLAGS OF ab...]

The twenty changes are the parts liger, cuda, dsl and triton, which run if none is named. The part
`more` has further plants. FOLDER is the one that `ci.measure.replay --keep` has filled. Exits 1 if
under 18 in 20 are named, or if any line blames code that did not change.
"""

import argparse
import ast
import json
import math
import re
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from ci.measure.shared import commands, planting

PLANTS = Path(__file__).with_name("planted_causes")
LEAST_SHARE = 18 / 20

# A pattern for the true cause of each of Liger's pull requests that moved. Model-labelled.
PULL_REQUESTS = {
    "540575bc": r"kernel _layer_norm_backward_kernel",
    "5c9cecc8": r"aten::div.* (is|are) gone|aten::div.*calls \d+ -> ",
    "91ae44ae": r"device_context, called by rms_norm_(for|back)ward",
    "b7025a70": r"kernel _fused_add_rms_norm_backward_kernel",
    "dea3a772": r"kernel _group_norm_forward_kernel",
}
OF_TRITON_AND_TORCH = (
    "lost_specialisation",
    "no_tensor_cores",
    "spills",
    "lost_config",
    "needless_copy",
    "launched_in_pieces",
    "copied_settings",
)
FILES = {
    "cuda": ["cuda_cpp.py", "kernels.cu"],
    "dsl": ["cute_dsl.py", "tile_lang.py"],
    "triton": ["plants.py"],
    "more": ["plants.py", "starts.py"],
}
_BUILD = (
    "cd benchgroups && nvcc -O3 -arch=native -lineinfo -shared -Xcompiler -fPIC "
    "-DAFTER=$(grep -c True _variant.py) kernels.cu -o libkernels.so"
)
# A line that names the kernel which no plant changes or another plant's edit, or gives only a time.
_BLAME = re.compile(
    r"bystander|^in .* launch_and_wait differs"
    r"|: [\d.]+ \w?s -> [\d.]+ \w?s(; its code and \w+ are the same)?$"
)


class Change(NamedTuple):
    name: str
    truth: str  # a pattern for the first line
    row: dict[str, Any] | None  # its verdict, if it got one


def planted(part: str, flags: list[str]) -> Iterator[Change]:
    files = {f"benchgroups/{name}": (PLANTS / name).read_text() for name in FILES[part]}
    truths = {
        node.name: pattern
        for name, text in files.items()
        for node in (ast.parse(text).body if name.endswith(".py") else ())
        if isinstance(node, ast.FunctionDef) and (pattern := ast.get_docstring(node))
        if (node.name in OF_TRITON_AND_TORCH) == (part == "triton")
    }
    flags = [*flags, *(f"--filter={name}" for name in truths)]
    if part == "cuda":
        flags += ["--build", _BUILD]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        planting.commit(folder, files | {"benchgroups/_variant.py": "AFTER = False\n"})
        (folder / "benchgroups/_variant.py").write_text("AFTER = True\n")
        rows = commands.answer(folder, "ab", "HEAD", "--quick", *flags).document["rows"]
    by_name = {row["benchmark"]: row for row in rows}
    return (Change(name, truth, by_name.get(name)) for name, truth in truths.items())


def replayed(folder: Path, commit: str) -> Change:
    """Its row is the one whose time moved most, of those that regressed or improved."""
    rows = json.loads((folder / f"{commit}-0.json").read_text())["rows"]
    moved = [row for row in rows if row["verdict"] in ("regressed", "improved")]

    def size(row: dict[str, Any]) -> float:
        return abs(math.log(row["ratio"] or 1))

    return Change(commit, PULL_REQUESTS[commit], max(moved, key=size, default=None))


def report(change: Change) -> tuple[bool, bool]:
    """Whether its cause was named, and whether another line blames what did not change."""
    lines = change.row["explanations"] if change.row else []
    has_moved = bool(change.row and change.row["verdict"] in ("regressed", "improved"))
    is_named = has_moved and bool(lines and re.search(change.truth, lines[0]))
    blames = any(_BLAME.search(each) and not re.search(change.truth, each) for each in lines)
    heading = f"{'named' if is_named else 'MISSED'}{', BLAMES' if blames else ''}: {change.name}"
    verdict = commands.describe(change.row) if change.row else "no row moved"
    print(heading, verdict, *lines, sep="\n    ", flush=True)
    return is_named, blames


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--part", action="append", choices=["liger", *PULL_REQUESTS, *FILES])
    parser.add_argument("--replays", type=Path)
    parser.add_argument("flags", nargs="*")
    arguments = parser.parse_args()
    asked = arguments.part or ["liger", "cuda", "dsl", "triton"]
    parts = [each for part in asked for each in (PULL_REQUESTS if part == "liger" else [part])]
    if PULL_REQUESTS.keys() & set(parts) and not arguments.replays:
        parser.error("the pull requests need --replays FOLDER")
    outcomes = []
    for part in parts:
        start = time.monotonic()
        if part in PULL_REQUESTS:
            outcomes.append(report(replayed(arguments.replays, part)))
        else:
            outcomes += map(report, planted(part, arguments.flags))
        print(f"{part} took {time.monotonic() - start:.0f} s", flush=True)
    named, blaming = map(sum, zip(*outcomes, strict=True))
    print(f"{named} of {len(outcomes)} named; {blaming} with a line that blames untouched code")
    return int(named < LEAST_SHARE * len(outcomes) or blaming > 0)


if __name__ == "__main__":
    sys.exit(main())
