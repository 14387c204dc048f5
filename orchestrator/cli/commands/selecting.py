"""The flags that say what to measure and under which conditions, shared by several commands."""

import argparse
import re
from pathlib import Path

from orchestrator.errors import suggestion
from orchestrator.hardware.targets import TARGETS
from orchestrator.planning.selection import Selection
from orchestrator.protocol.cases import MEASURES

_NUMBER = r"(?:\d{1,18}|\d{0,18}\.\d+)"  # short enough to be finite


def add_selection_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("what to measure").add_argument
    add("--suite", type=Path, metavar="DIR", help="the folder of benchmark groups")
    add("--group", action="append", default=[], metavar="G", help="a group; may be repeated")
    add(
        "--filter",
        action="append",
        default=[],
        metavar="GLOB",
        help="an id, its leading parts or a benchmark's name; may be repeated",
    )
    add(
        "--param",
        action="append",
        default=[],
        type=_axis,
        metavar="NAME=V1,V2",
        help="replace the values of an axis",
    )
    add(
        "--measure",
        action="extend",
        default=[],
        type=_measures,
        metavar="M",
        help=f"one of {', '.join(MEASURES)}; may be repeated",
    )
    add("--shard", type=_shard, metavar="I/N", help="take part I of N, counting from 1")


def add_condition_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("conditions").add_argument
    add("--device", type=_device, default="auto", metavar="auto|cpu|cuda[:N]")
    add(
        "--target",
        type=_target,
        default="sm_90",
        help="what Triton compiles for with no GPU, such as sm_80 or gfx942 (default: sm_90)",
    )
    add("--seed", type=_seed, default=0, help="of the inputs (default: 0)")
    add(
        "--require-check",
        action="store_true",
        help="fail a measured row whose result was not checked",
    )
    add(
        "--timeout",
        type=positive_number,
        default=300.0,
        metavar="SECONDS",
        help="for one case in one process, unless it sets its own (default: 300)",
    )
    add(
        "--max-memory",
        type=_size,
        metavar="SIZE",
        help="for a worker and all it starts, such as 8G (default: 90%% of what is free)",
    )
    add(
        "--diagnostics",
        type=Path,
        metavar="DIR",
        help="where a failed run leaves its logs (default: the temporary folder)",
    )


def selection(arguments: argparse.Namespace) -> Selection:
    params: dict[str, list[str]] = {}
    for name, texts in arguments.param:
        params.setdefault(name, []).extend(texts)
    # Tab completion adds the slash and the suffix.
    groups = tuple(group.rstrip("/").removesuffix(".py") for group in arguments.group)
    return Selection(
        groups, tuple(arguments.filter), params, tuple(arguments.measure), arguments.shard
    )


def positive_number(text: str) -> float:
    if not re.fullmatch(rf"{_NUMBER}s?", text) or not float(text.removesuffix("s")):
        raise argparse.ArgumentTypeError(f"{text} is not a positive number of seconds")
    return float(text.removesuffix("s"))


def _axis(text: str) -> tuple[str, list[str]]:
    name, _, listed = text.partition("=")
    texts = [each.strip() for each in listed.split(",") if each.strip()]
    if not name.strip() or not texts:
        raise argparse.ArgumentTypeError(f"{text} is not of the form NAME=V1,V2")
    return name.strip(), texts


def _measures(text: str) -> list[str]:
    names = [each.strip() for each in text.split(",")]
    for name in set(names) - set(MEASURES):
        raise argparse.ArgumentTypeError(
            f"there is no measure {name}. {suggestion(name, MEASURES)}"
        )
    return names


def _shard(text: str) -> tuple[int, int]:
    parts = re.fullmatch(r"(\d+)/(\d+)", text)
    if not parts or not 1 <= int(parts[1]) <= int(parts[2]):
        raise argparse.ArgumentTypeError(f"{text} is not of the form I/N, with I from 1 to N")
    return int(parts[1]), int(parts[2])


def _seed(text: str) -> int:
    if not re.fullmatch(r"-?\d{1,18}", text):  # a row holds 64 bits
        raise argparse.ArgumentTypeError(f"{text} is not a whole number of at most 18 digits")
    return int(text)


def _device(text: str) -> str:
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", text):
        raise argparse.ArgumentTypeError(f"{text} is not auto, cpu, cuda or cuda:N")
    return text


def _target(text: str) -> str:
    if text not in TARGETS:
        raise argparse.ArgumentTypeError(f"{text} is not one of the targets {', '.join(TARGETS)}")
    return text


def _size(text: str) -> int:
    parts = re.fullmatch(rf"({_NUMBER}) ?(?:([KMGT])I?)?B?", text.strip().upper())
    size = int(float(parts[1]) * 1024 ** " KMGT".index(parts[2] or " ")) if parts else 0
    if size < 2**20:
        raise argparse.ArgumentTypeError(f"{text} is not a size of 1M or more, such as 500M or 8G")
    return size
