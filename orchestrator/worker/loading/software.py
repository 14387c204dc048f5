"""Lists the versions of the packages that this process has loaded, and their files."""

import functools
import os
import re
import sys

from orchestrator.protocol.cases import Setup
from orchestrator.protocol.replies import Software
from orchestrator.worker import devices, settings
from orchestrator.worker.loading import failed_lookups


def loaded(setup: Setup) -> Software:
    """Returns what this process has loaded so far, and what it looked for in vain."""
    versions, modules = _versions_and_files(tuple(sys.modules))
    versions = versions | devices.current.versions()
    target = devices.current.target()
    if setup.device == "cpu" and "triton" in sys.modules:
        target = setup.target
    search_path = tuple(os.path.abspath(entry) for entry in sys.path if isinstance(entry, str))
    missed = tuple(failed_lookups.modules), tuple(failed_lookups.paths)
    precision = settings.precision()
    return Software(versions, modules, _libraries(), search_path, *missed, precision, target)


@functools.lru_cache(maxsize=1)  # each row asks, and most import nothing new
def _versions_and_files(_names: tuple[str, ...]) -> tuple[dict[str, str], dict[str, str]]:
    versions, modules = {"python": sys.version.split()[0]}, {}
    for name, module in sorted(sys.modules.copy().items()):
        attributes = _attributes(module)
        file = attributes.get("__file__")
        is_standard = name.partition(".")[0] in sys.stdlib_module_names
        # Some of torch's modules give a bare name as their file.
        if isinstance(file, str) and os.sep in file and not (is_standard or name == "__main__"):
            modules[name] = os.path.abspath(file)
        if "." in name or name.startswith("_") or is_standard:
            continue
        version = attributes.get("__version__")
        if not isinstance(version, str) and isinstance(file, str):
            place = os.path.dirname(file) if "__path__" in attributes else file
            version = _installed(os.path.dirname(place)).get(name.lower())
        if isinstance(version, str):
            versions[name] = "".join(version)  # torch's is a subclass of str
    return versions, modules


def _attributes(module: object) -> dict[str, object]:
    """Returns a module's attributes without `getattr`, which would make a lazy one load itself."""
    try:
        attributes: dict[str, object] = object.__getattribute__(module, "__dict__")
    except AttributeError:
        return {}
    return attributes


def _libraries() -> tuple[str, ...]:
    """Returns the native libraries that are mapped, by an import, ctypes or another library."""
    with open("/proc/self/maps", "rb") as maps:
        files = set(re.findall(rb"x[ps] \S+ \S+ \d+ +(/.*)", maps.read()))  # executable mappings
    return tuple(sorted(os.fsdecode(file).removesuffix(" (deleted)") for file in files))


@functools.cache
def _installed(folder: str) -> dict[str, str]:
    """Returns the version of each package in a folder, from the names of its dist-info folders.

    importlib.metadata takes 100 times as long.
    """
    entries = os.listdir(folder) if os.path.isdir(folder) else []
    names = (entry.removesuffix(".dist-info") for entry in entries if entry.endswith(".dist-info"))
    return {name.lower(): version for name, _, version in (name.partition("-") for name in names)}
