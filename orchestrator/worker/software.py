"""Which versions of which packages this process has loaded."""

import functools
import os
import sys

from orchestrator.findings import Software
from orchestrator.model import Setup
from orchestrator.worker import host, settings


def loaded(setup: Setup) -> Software:
    versions, origins = {"python": sys.version.split()[0]}, {}
    for name, module in sorted(sys.modules.items()):
        if "." in name or name.startswith("__") or name in sys.stdlib_module_names:
            continue
        attributes = getattr(module, "__dict__", {})
        if origin := next(iter(attributes.get("__path__") or ()), attributes.get("__file__")):
            origins[name] = os.path.realpath(origin)
        if name.startswith("_"):
            continue
        version = attributes.get("__version__")
        if not isinstance(version, str) and (file := attributes.get("__file__")):
            version = _installed(os.path.dirname(os.path.dirname(file))).get(name.lower())
        if isinstance(version, str):
            versions[name] = "".join(version)  # torch's is a subclass of str

    target = None
    if cuda := host.started_cuda():
        versions["cuda"] = str(sys.modules["torch"].version.cuda)
        target = "sm_{}{}".format(*cuda.get_device_capability())
    elif setup.device == "cpu" and "triton" in sys.modules:
        target = setup.target
    return Software(versions, origins, settings.precision(), target)


@functools.cache
def _installed(folder: str) -> dict[str, str]:
    """Versions by the names of dist-info folders. importlib.metadata takes 100 times as long."""
    entries = os.listdir(folder) if os.path.isdir(folder) else []
    names = (entry.removesuffix(".dist-info") for entry in entries if entry.endswith(".dist-info"))
    return {name.lower(): version for name, _, version in (name.partition("-") for name in names)}
