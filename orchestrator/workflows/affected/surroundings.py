"""All but the repository's files that decides what a row runs. If it differs, a record is stale."""

import functools
import os
import re
import sys
from collections.abc import Iterable
from pathlib import Path

from orchestrator.analysis.reach.trace import Trace
from orchestrator.analysis.reach.versions import Version
from orchestrator.planning import search_paths
from orchestrator.planning.scripts import Script
from orchestrator.protocol import secrets
from orchestrator.runner.context import RunContext
from orchestrator.workflows.digests import digest_of

_QUOTED_VARIABLE = re.compile(rb"""["']([A-Z][A-Z0-9_]+)["']""")
_READ_BY_LIBRARIES = ("TRITON_", "TORCH_", "TORCHINDUCTOR_", "TORCHDYNAMO_", "PYTORCH_")
# These differ between two jobs of one set-up, or the harness sets them.
_VOLATILE = re.compile(
    r"(GITHUB|RUNNER|BUILDKITE|GH|SLURM)_|.*(_VISIBLE_DEVICES|_DIR|PATH|HOME)$"
    r"|(CI|HOSTNAME|PWD|TMPDIR|USER)$"
)


def source_key(context: RunContext, root: Path, source: Script | Path) -> str:
    """Gives the key of a script's or a suite's records on this device, seed and Python.

    Paths are from the top of the repository.
    """
    gpu, conditions = context.resources.gpu, context.conditions
    device = gpu.description()["gpu"] if gpu else conditions.target
    named = (
        (source.words, str(source.folder), *source[3:]) if isinstance(source, Script) else source
    )
    return digest_of(str(root), str(named), device, conditions.seed, sys.version_info[:2])


def variables_read_by(version: Version, traces: Iterable[Trace]) -> tuple[str, ...]:
    """Names the environment variables that the traced files may read: each quoted capital word."""
    version.load(files := {file for each in traces for file in each.files})
    found = (_QUOTED_VARIABLE.findall(version.source(file) or b"") for file in files)
    return tuple(sorted({name.decode() for names in found for name in names}))


def environment_digest(variables: Iterable[str], traces: Iterable[Trace]) -> str:
    """Digests the installed packages' names, the versions in use, and the variables' values."""
    names = {*variables, *(each for each in os.environ if each.startswith(_READ_BY_LIBRARIES))}
    values = [
        (name, "" if secrets.is_secret(name, value) else value)
        for name, value in sorted(os.environ.items())
        if name in names and not _VOLATILE.match(name)
    ]
    used = {name.lower() for each in traces for name in each.packages} - {"orchestrator"}
    packages = [(name, version if name in used else "") for name, version in _installed()]
    return digest_of(values, packages)


@functools.cache
def _installed() -> list[tuple[str, str]]:
    folders = filter(search_paths.is_installed, map(Path, sys.path))
    names = (each.stem.lower() for folder in folders for each in folder.glob("*.dist-info"))
    return sorted({(name, version) for name, _, version in (each.partition("-") for each in names)})
