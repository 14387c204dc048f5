"""Finds the command, parses its arguments and turns its outcome into an exit code."""

import argparse
import contextlib
import difflib
import errno
import gc
import importlib
import os
import re
import signal
import sys
from typing import NoReturn

from orchestrator import __version__
from orchestrator.cli.commands.selecting import joined_modules
from orchestrator.errors import BAD_USAGE, FAILED, Error, Interrupted, suggestion
from orchestrator.process import signals, streams

# Each is a module in commands/ with `add_arguments(parser)` and `execute(arguments) -> int`.
COMMANDS = {
    "run": "measure benchmarks and append their rows to a results file (the default)",
    "list": "show what would be measured",
    "check": "run the gates only, with no timing",
    "doctor": "report what makes this machine noisy or unfit",
    "compare": "judge stored results against a run or a history",
    "ab": "measure two revisions or environments side by side, and judge the change",
    "watch": "judge the working tree against a revision each time that a file is saved",
    "profile": "measure this machine's ceilings of bandwidth and arithmetic, for the roofline",
    "report": "write one HTML page of changes, histories and charts",
    "repro": "measure one stored row again, and list what differs here",
    "bisect": "find the commit, or the release of a package, that made a row slow",
    "export": "print results in another tool's format",
    "import": "add the results of another tool, or an exported CSV, to a results file",
    "merge": "join the shards of a run",
    "ci": "publish main, or judge a pull request, in GitHub Actions or Buildkite",
}

# At Python's usual 700, a sixth of the time that the imports take goes to collecting no garbage.
_OBJECTS_BETWEEN_COLLECTIONS = 50_000


def console() -> NoReturn:
    """Runs the command line as a whole process, and exits with its code."""
    streams.secure()
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    exit_code = main(sys.argv[1:], then_ignore_signals=True)
    gc.freeze()  # or Python would search every module for garbage as it exits
    sys.exit(exit_code)


def main(argv: list[str], then_ignore_signals: bool = False) -> int:
    """Runs one command and returns its exit code.

    `then_ignore_signals` is for a process that ends with the command, where a later signal has
    nothing left to stop.
    """
    try:
        with signals.as_exceptions(then_ignore_signals):
            return _execute(argv)
    except Interrupted as interruption:
        print(f"stopped by {signal.Signals(interruption.signal_number).name}", file=sys.stderr)
        return 128 + interruption.signal_number
    except Exception:  # Python would exit with 1, which means that a benchmark regressed
        _report_internal_error()
        return FAILED


def _report_internal_error() -> None:
    import traceback

    from orchestrator.protocol.secrets import redact

    closing = "error: the orchestrator itself failed, as shown above. There is no verdict."
    with contextlib.suppress(OSError):
        print(redact(traceback.format_exc()) + closing, file=sys.stderr, flush=True)


def _execute(argv: list[str]) -> int:
    named = bool(argv) and not argv[0].startswith("-")
    name = argv[0] if named else "run"
    if name not in COMMANDS:
        print(f"error: there is no command {name}. {suggestion(name, COMMANDS)}", file=sys.stderr)
        return BAD_USAGE

    command = importlib.import_module(f"orchestrator.cli.commands.{name}_command")
    parser = _parser(name) if named else _front_parser()
    command.add_arguments(parser)
    arguments = _parse(parser, joined_modules(argv[1:] if named else argv))

    try:
        exit_code: int = command.execute(arguments)
        sys.stdout.flush()
    except Error as error:
        print(f"error: {error}", file=sys.stderr)
        return error.exit_code
    except OSError as error:
        if error.errno not in (errno.EPIPE, errno.ENOSPC, errno.EDQUOT):
            raise
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # for Python's last flush
        if error.errno == errno.EPIPE:  # the reader left, as `head` does
            return 128 + signal.SIGPIPE
        place = error.filename or "the output"
        print(f"error: cannot write {place}: {error.strerror}", file=sys.stderr)
        return FAILED
    return exit_code


def _parse(parser: argparse.ArgumentParser, words: list[str]) -> argparse.Namespace:
    """Parses as `parse_args` does, but follows a mistyped flag with the nearest real one."""
    arguments, unknown = parser.parse_known_args(words)
    if unknown:
        flags = re.findall(r"^  (--[\w-]+)", parser.format_help(), re.MULTILINE)
        nearest = difflib.get_close_matches(unknown[0].partition("=")[0], flags, n=1, cutoff=0.8)
        advice = f". Did you mean {nearest[0]}?" if nearest else ""
        parser.error(f"unrecognized arguments: {' '.join(unknown)}{advice}")
    return arguments


def _parser(name: str) -> argparse.ArgumentParser:
    return argparse.ArgumentParser(
        prog=f"python -m orchestrator {name}", description=COMMANDS[name], allow_abbrev=False
    )


def _front_parser() -> argparse.ArgumentParser:
    """Makes the parser for a line that names no command. Its help lists the commands."""
    listing = "\n".join(f"  {name:<9}{summary}" for name, summary in COMMANDS.items())
    parser = argparse.ArgumentParser(
        prog="python -m orchestrator",
        usage="%(prog)s [COMMAND] [OPTIONS]",
        description=f"Checked benchmarks of PyTorch and Triton kernels.\n\ncommands:\n{listing}",
        epilog="These are the options of run. COMMAND --help shows those of another command.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=__version__)
    return parser
