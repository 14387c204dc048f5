"""Reads the value of an option from its text, for the command line and the Python API alike."""

import math
import re
import shutil
from pathlib import Path

from orchestrator.errors import UsageError, suggestion
from orchestrator.hardware import gpu
from orchestrator.hardware.targets import TARGETS
from orchestrator.protocol.catalog import JUDGED_COUNTS, MEASURES

_NUMBER = r"(?:\d{1,18}|\d{0,18}\.\d+)"  # short enough to be finite
ADVISORY_NAMES = (*JUDGED_COUNTS, "host", "all")


def seconds(text: str) -> float:
    if not re.fullmatch(rf"{_NUMBER}s?", text) or not float(text.removesuffix("s")):
        raise UsageError(f"{text} is not a positive number of seconds")
    return float(text.removesuffix("s"))


def axis(text: str) -> tuple[str, list[str]]:
    """Reads a value of --param, and returns the name with the texts of its values."""
    name, _, listed = text.partition("=")
    texts = [each.strip() for each in listed.split(",") if each.strip()]
    if not name.strip() or not texts:
        raise UsageError(f"{text} is not of the form NAME=V1,V2")
    return name.strip(), texts


def measures(text: str) -> list[str]:
    names = [each.strip() for each in text.split(",")]
    for name in set(names) - set(MEASURES):
        raise UsageError(f"there is no measure {name}. {suggestion(name, MEASURES)}")
    return names


def shard(text: str) -> tuple[int, int]:
    parts = re.fullmatch(r"(\d+)/(\d+)", text)
    if not parts or not 1 <= int(parts[1]) <= int(parts[2]):
        raise UsageError(f"{text} is not of the form I/N, with I from 1 to N")
    return int(parts[1]), int(parts[2])


def seed(text: str) -> int:
    if not re.fullmatch(r"-?\d{1,18}", text):  # a row holds 64 bits
        raise UsageError(f"{text} is not a whole number of at most 18 digits")
    return int(text)


def device(text: str) -> str:
    with_cards = gpu.devices_with_cards()
    if not re.fullmatch(rf"auto|cpu|({'|'.join(with_cards)})(:\d+)?", text):
        choices = ", ".join(f"{name} or {name}:N" for name in with_cards)
        raise UsageError(f"{text} is not auto, cpu, {choices}")
    return text


def target(text: str) -> str:
    if text not in TARGETS:
        raise UsageError(f"{text} is not one of the targets {', '.join(TARGETS)}")
    return text


def size(text: str) -> int:
    parts = re.fullmatch(rf"({_NUMBER}) ?(?:([KMGT])I?)?B?", text.strip().upper())
    size = int(float(parts[1]) * 1024 ** " KMGT".index(parts[2] or " ")) if parts else 0
    if size < 2**20:
        raise UsageError(f"{text} is not a size of 1M or more, such as 500M or 8G")
    return size


def percentage(text: str) -> float:
    """Reads a text such as 2% or 2, and returns it as a fraction."""
    try:
        percent = float(text.strip().removesuffix("%"))
    except ValueError:
        percent = math.nan
    if not 0 <= percent < math.inf:
        raise UsageError(f"expected a percentage such as 2% or 0.5%, not {text!r}")
    return percent / 100


def threshold_warning(text: str, quote: str = "") -> str | None:
    """Returns a warning for a percentage such as 0.05, which may have been meant as a fraction.

    `quote` goes around the text that it suggests.
    """
    percent = 100 * percentage(text)
    if 0 < percent < 1 and "%" not in text:
        return (
            f"is read as {percent:g}%. If it is a fraction, write {quote}{100 * percent:g}%{quote}."
        )
    return None


def advisory(text: str) -> list[str]:
    names = [each.strip() for each in text.split(",")]
    for name in (each for each in names if each not in ADVISORY_NAMES):
        raise UsageError(
            f"{name!r} cannot be advisory. The choices are: {', '.join(ADVISORY_NAMES)}."
        )
    return names


def interpreter(text: str) -> str:
    """Returns the absolute path of a Python, given as a program or a virtual environment.

    Links are not followed, since a virtual environment's interpreter is a link out of it.
    """
    path = Path(text).expanduser()
    found = shutil.which(path / "bin" / "python" if path.is_dir() else text)
    if not found:
        raise UsageError(f"{text} is neither a program nor a virtual environment")
    return str(Path(found).absolute())


def count(text: str) -> int:
    if not re.fullmatch(r"[1-9]\d{0,8}", text):
        raise UsageError(f"{text} is not a whole number of 1 or more")
    return int(text)


def cache_folder(text: str) -> Path:
    folder = Path(text).expanduser().absolute()
    if not text or (folder.exists() and not folder.is_dir()):
        raise UsageError(f"{text!r} is not a folder")
    return folder


def autotune(text: str) -> str:
    if text not in ("base", "each"):
        raise UsageError(f"{text} is neither base nor each")
    return text
