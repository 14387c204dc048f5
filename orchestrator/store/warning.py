"""Tells the user of something that was left out, without ending the command."""

import sys


def warn(message: str) -> None:
    print(f"warning: {message}", file=sys.stderr)
