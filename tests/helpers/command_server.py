"""Starts commands by forking a process that has imported the package and done nothing else.

Importing the package is half of what a small command costs, and the tests run over a thousand. A
fork is still a process of its own, with its own folder, variables, pipes and exit code. It enters
through `__main__`, and starts its workers as any command does.
"""

import gc
import importlib
import json
import os
import pkgutil
import runpy
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

_LONGEST_REQUEST = 2**17  # about as much as a socket takes in one message
_PARTS = ("cli", "formats", "gates", "report", "runner", "workflows")


class CommandServer:
    """Runs one command at a time."""

    def __init__(self, environment):
        self._socket, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", __file__, str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,  # so that sys.stdout is set up for what a command gets
                pass_fds=[theirs.fileno()],
                env=environment,
            )

    def run(self, arguments, cwd, environment, timeout):
        """Gives what `subprocess.run` does, with the output captured as text."""
        request = json.dumps([arguments, str(Path(cwd).absolute()), environment, timeout]).encode()
        outlets, inlets = zip(os.pipe(), os.pipe(), strict=True)
        socket.send_fds(self._socket, [request], inlets)
        for inlet in inlets:
            os.close(inlet)
        with ThreadPoolExecutor() as pool:
            stdout, stderr = pool.map(_read, outlets)
        return subprocess.CompletedProcess(arguments, int(self._socket.recv(8)), stdout, stderr)

    def close(self):
        self._socket.close()
        self._process.communicate()


def _read(descriptor):
    with os.fdopen(descriptor) as pipe:
        return pipe.read()


def _import_the_package():
    for part in _PARTS:
        package = importlib.import_module(f"orchestrator.{part}")
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            importlib.import_module(module.name)
    importlib.import_module("filelock")  # which the package imports only once it needs a lock
    gc.freeze()  # or each fork's collector would copy the pages of all these objects


def _serve(connection):
    """Returns only in a fork, with its request and its two pipes."""
    while True:
        request, pipes, _, _ = socket.recv_fds(connection, _LONGEST_REQUEST, 2)
        if not request:
            sys.exit()
        if not (child := os.fork()):
            return json.loads(request), pipes
        for pipe in pipes:
            os.close(pipe)
        connection.send(b"%d" % os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))


def main():
    _import_the_package()
    with socket.socket(fileno=int(sys.argv[1])) as connection:
        (arguments, cwd, environment, timeout), pipes = _serve(connection)
    signal.alarm(timeout)
    for standard, pipe in enumerate(pipes, start=1):
        os.dup2(pipe, standard)
        os.close(pipe)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(environment)
    sys.path.insert(0, str(Path.cwd()))  # as `python -m` does
    sys.argv[1:] = arguments
    runpy.run_module("orchestrator", run_name="__main__", alter_sys=True)


if __name__ == "__main__":
    main()
