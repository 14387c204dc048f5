"""The records of what main's rows run, which lie beside the history for --affected to use."""

import time
import uuid
from pathlib import Path
from typing import NamedTuple

from orchestrator.workflows.affected import records
from orchestrator.workflows.ci.history import Branch, Folder, Stamp

_MOST_BUILDS = 3  # whose records are fetched; an older one seldom holds where these do not


class KeptRecords(NamedTuple):
    history: Branch | Folder
    folder: Path  # in which this job's runs find records, and leave theirs

    def fetch(self, base: str) -> None:
        for number, file in enumerate(self.history.runs_up_to(base, _MOST_BUILDS)):
            self.take(file, str(number))

    def take(self, file: Path, name: str) -> None:
        """Copies a file of joined records to where this job's runs will find it."""
        self.folder.mkdir(parents=True, exist_ok=True)
        copy = self.folder / f"{records.OF_ANY_SOURCE}-{name}{records.SUFFIX}"
        copy.write_bytes(file.read_bytes())

    def write(self, file: Path) -> bool:
        """Writes all of this job's records as one file. Returns False if there are none."""
        if packed := records.joined(self.folder):
            file.write_bytes(packed)
        return bool(packed)

    def publish(self, commit: str) -> None:
        if self.write(file := self.folder.with_name(".joined-records")):
            started = time.strftime("%Y%m%d%H%M%S", time.gmtime())
            self.history.publish(file, Stamp(started, commit, uuid.uuid4().hex))
