"""Finds the processes that a worker's supervisor has below it."""

import os

import psutil


class Descendants:
    """Remembers a supervisor's descendants, since a search reads a file for every process.

    A supervisor adopts its orphans, so only a process that is new can have joined them. The search
    is therefore repeated only when one of them has ended or has a new child.
    """

    def __init__(self, supervisor: int) -> None:
        self._supervisor = supervisor
        self._found: list[psutil.Process] = []
        self._seen: set[tuple[int, int]] = set()

    def find(self) -> list[psutil.Process]:
        running = _running()
        started, ended = running - self._seen, self._seen - running
        self._seen = running
        family = {self._supervisor, *(each.pid for each in self._found)}
        if (
            not self._found
            or any(pid in family for pid, _ in ended)
            or any(_parent_of(pid) in family for pid, _ in started)
        ):
            self._found = psutil.Process(self._supervisor).children(recursive=True)
        return self._found


def _running() -> set[tuple[int, int]]:
    """Returns each process's id with the inode of its folder, which shows an id's reuse."""
    with os.scandir("/proc") as entries:
        return {(int(each.name), each.inode()) for each in entries if each.name.isdigit()}


def _parent_of(pid: int) -> int | None:
    try:
        return psutil.Process(pid).ppid()
    except psutil.Error:
        return None
