"""What is done to the log of a worker or a build before anybody reads it."""

import contextlib
import os
from pathlib import Path

from orchestrator.protocol import secrets


def redact(log: Path) -> None:
    """Replaces the secrets in a log, in place."""
    with contextlib.suppress(OSError):  # a full disk may have left no log
        if secrets.may_be_in(output := log.read_bytes()):
            log.write_bytes(os.fsencode(secrets.redact(os.fsdecode(output))))
