"""The flags that say what to measure and under which conditions, shared by several commands."""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from orchestrator.errors import UsageError
from orchestrator.planning import option_values
from orchestrator.protocol.catalog import MEASURES

Value = TypeVar("Value")


def add_selection_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("what to measure").add_argument
    add("--suite", type=Path, metavar="DIR", help="the folder of benchmark groups")
    add("--group", action="append", default=[], metavar="G", help="a group; may be repeated")
    add(
        "--script",
        action="append",
        default=[],
        metavar="'FILE ARGS'",
        help="an existing benchmark script, or '-m MODULE ARGS', as a group; may be repeated",
    )
    add(
        "--baseline",
        action="append",
        default=[],
        metavar="NAME",
        help="a line of a script's perf_report that is not the code under test; may be repeated",
    )
    add(
        "--autotune",
        choices=("base", "each"),
        help="hold BASE's chosen configs on both sides, or make a row of each config",
    )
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
        type=parsed_by(option_values.axis),
        metavar="NAME=V1,V2",
        help="replace the values of an axis",
    )
    add(
        "--measure",
        action="extend",
        default=[],
        type=parsed_by(option_values.measures),
        metavar="M",
        help=f"one of {', '.join(MEASURES)}; may be repeated",
    )
    add(
        "--shard",
        type=parsed_by(option_values.shard),
        metavar="I/N",
        help="take part I of N, counting from 1",
    )


def add_condition_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("conditions").add_argument
    add(
        "--device",
        type=parsed_by(option_values.device),
        default="auto",
        metavar="auto|cpu|cuda[:N]",
    )
    add(
        "--target",
        type=parsed_by(option_values.target),
        default="sm_90",
        help="what Triton compiles for with no GPU, such as sm_80 or gfx942 (default: sm_90)",
    )
    add("--seed", type=parsed_by(option_values.seed), default=0, help="of the inputs (default: 0)")
    add(
        "--require-check",
        action="store_true",
        help="fail a measured row whose result was not checked",
    )
    add(
        "--timeout",
        type=parsed_by(option_values.seconds),
        default=300.0,
        metavar="SECONDS",
        help="for one case in one process, unless it sets its own (default: 300)",
    )
    add(
        "--max-memory",
        type=parsed_by(option_values.size),
        metavar="SIZE",
        help="for a worker and all it starts, such as 8G (default: 90%% of what is free)",
    )
    add(
        "--cache",
        type=parsed_by(option_values.cache_folder),
        metavar="DIR",
        help="keeps compiled kernels, builds and the record of what each row runs",
    )
    add(
        "--diagnostics",
        type=Path,
        metavar="DIR",
        help="where a failed run leaves its logs (default: the temporary folder)",
    )


def parsed_by(read: Callable[[str], Value]) -> Callable[[str], Value]:
    """Adapts a reader that raises UsageError, so that it can be an argparse argument's `type`."""

    def parse(text: str) -> Value:
        try:
            return read(text)
        except UsageError as error:
            raise argparse.ArgumentTypeError(str(error)) from None

    return parse


def joined_modules(words: list[str]) -> list[str]:
    """Joins `--script '-m MODULE'` into one word, or argparse would take the value for a flag."""
    joined: list[str] = []
    for word in words:
        if joined and joined[-1] == "--script" and word.startswith("-m "):
            joined[-1] += f"={word}"
        else:
            joined.append(word)
    return joined
