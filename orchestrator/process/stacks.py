"""Reads the dump that faulthandler writes when a worker crashes, or is asked where it is."""

import codecs
import re
import traceback
from pathlib import Path

_HARNESS = f"{Path(__file__).absolute().parent.parent}/"
_MOST_FRAMES = 10  # the innermost, which show where it is; the log has them all


def own_lines(dump: str) -> str:
    """Returns the benchmark's frames as a traceback shows them, or a library's if it has none."""
    frames = [
        traceback.FrameSummary(_unescaped(file), int(line), _unescaped(name))
        for file, line, name in re.findall(r'^  File "(.*)", line (\d+) in (.*)', dump, re.M)
    ]
    frames = [frame for frame in frames if not frame.filename.startswith((_HARNESS, "<frozen "))]
    own = [frame for frame in frames if not re.search("-packages/|/lib/python", frame.filename)]
    return "".join(traceback.format_list((own or frames)[:_MOST_FRAMES][::-1]))


def waits_for_a_rank(dump: str) -> bool:
    return "/torch/distributed/" in dump or f"{_HARNESS}worker/devices/process_group.py" in dump


def _unescaped(text: str) -> str:
    escape = r"\\(x[0-9a-f]{2}|u[0-9a-f]{4}|U000[0-9a-f]{5})"
    return re.sub(escape, lambda found: codecs.decode(found[0], "unicode_escape"), text)
