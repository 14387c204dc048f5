"""Finds which of the project's native libraries a call runs, so that builds can be compared."""

import os
from collections.abc import Iterator

from orchestrator.binaries import tools
from orchestrator.protocol.details import Details, NativeLibraries
from orchestrator.worker import user_code
from orchestrator.worker.counters import Counted, mapped_libraries
from orchestrator.worker.instance import Instance


def count(instance: Instance, calls: Iterator[None]) -> Counted:
    code = mapped_libraries.own_code()
    if not instance.runtime.on_any_rank(bool(code)):
        return Counted([])
    next(calls)
    with mapped_libraries.noting_which_run(code) as ran:
        instance.call()
    files = {_name(each.file): each.file for each in ran}
    return Counted(
        [],
        details=Details(native=NativeLibraries(files=files, tools_folder=tools.folder_in_triton())),
    )


def _name(file: str) -> str:
    """Returns a name that is the same on both sides, even for a build in a temporary folder."""
    name = user_code.short(file)
    return os.path.basename(name) if os.path.isabs(name) else name
