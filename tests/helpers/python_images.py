"""Environments like those of GPU images, whose torch, Triton and numpy are names and no more."""

import shutil
import sysconfig
import zipfile
from pathlib import Path

from helpers.harness import ROOT
from helpers.repositories import bare_environment, site_packages, write

_REAL_PACKAGES = Path(sysconfig.get_path("purelib"))
# Each distribution's version, and the module that it installs.
NGC = {
    "torch": ("2.8.0a0+34c6371d24.nv25.8", "torch"),
    "pytorch-triton": ("3.4.0+git9844da95", "triton"),
}


def sources(folder):
    """What a clone of this repository gives an installer."""
    for part in ("orchestrator", "benchgroups", "ci/github"):
        shutil.copytree(ROOT / part, folder / part, ignore=shutil.ignore_patterns("__pycache__"))
    for file in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / file, folder)
    return folder


def distribution(name, version, module, requires=()):
    """Its files. The module's text says whose it is."""
    details = f"{name.replace('-', '_')}-{version}.dist-info"
    needs = "".join(f"Requires-Dist: {each}\n" for each in requires)
    files = {
        f"{module}/__init__.py": f"ORIGIN = '{name} {version}'\n",
        f"{details}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{needs}",
        f"{details}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    return files | {f"{details}/RECORD": "".join(f"{file},,\n" for file in files)}


def image(folder, installed, without=()):
    """An environment with these, and with the tests' own packages but for torch and Triton."""
    others = folder / "others"  # outside the environment, where pip removes nothing
    others.mkdir(parents=True)
    for entry in _REAL_PACKAGES.iterdir():
        if not entry.name.startswith(("torch", "triton", "liger", "kernel_bench", *without)):
            (others / entry.name).symlink_to(entry)
    environment = bare_environment(folder / "environment", {"others.pth": str(others)})
    for name, (version, module) in installed.items():
        write(site_packages(environment), distribution(name, version, module))
    return environment


def offline_index(folder):
    """pip's variables for an index of newer releases, which it would prefer if it were let."""
    folder.mkdir()
    for name, version, *requires in (
        ("torch", "2.13.0", "triton==3.7.1"),
        ("triton", "3.7.1"),
        ("numpy", "2.4.6"),
        ("scipy", "1.17.1", "numpy>=2"),
        ("scipy", "1.11.4", "numpy"),
    ):
        with zipfile.ZipFile(folder / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
            for file, text in distribution(name, version, name, requires).items():
                wheel.writestr(file, text)
    return {
        "PIP_CONFIG_FILE": "/dev/null",
        "PIP_NO_INDEX": "1",
        "PIP_FIND_LINKS": str(folder),
        "PIP_NO_BUILD_ISOLATION": "0",  # pip reads this one backwards
        "PIP_NO_CACHE_DIR": "1",
        "PIP_DISABLE_PIP_VERSION_CHECK": "1",
    }


def origins(environment):
    """Which distribution's files each module now has."""
    files = {
        name: site_packages(environment) / name / "__init__.py"
        for name in ("torch", "triton", "numpy")
    }
    return {name: file.read_text().split("'")[1] for name, file in files.items() if file.exists()}
