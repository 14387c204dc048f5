"""Finding a worker's processes without searching all of the machine's each time."""

import os
import subprocess
import sys

import psutil
import pytest

from orchestrator.process.descendants import Descendants

# Each line makes it start a grandchild, or end the one that it has.
_PARENT = """\
import subprocess, sys
for _ in sys.stdin:
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as child:
        print(child.pid, flush=True)
        sys.stdin.readline()
    print(0, flush=True)
"""


@pytest.fixture
def child():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", _PARENT], text=True, **pipes) as process:
        yield process


def step(child):
    print(file=child.stdin, flush=True)
    return int(child.stdout.readline())


def test_a_grandchild_is_found_as_soon_as_it_starts_and_dropped_when_it_ends(child):
    descendants = Descendants(os.getpid())
    for _ in range(3):
        before = {each.pid for each in descendants.find()}
        grandchild = step(child)
        assert child.pid in before and grandchild not in before
        assert grandchild in {each.pid for each in descendants.find()}
        step(child)
        assert grandchild not in {each.pid for each in descendants.find()}


def test_other_processes_that_come_and_go_cause_no_search(child, monkeypatch):
    descendants, grandchild = Descendants(child.pid), step(child)
    descendants.find()
    monkeypatch.delattr(psutil.Process, "children")
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE):
        assert [each.pid for each in descendants.find()] == [grandchild]
    assert [each.pid for each in descendants.find()] == [grandchild]
