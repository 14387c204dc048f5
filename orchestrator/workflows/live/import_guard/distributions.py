"""Finds which installed distribution a file came with, and whether that is the repository's."""

import csv
import functools
import re
import tomllib
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

import orjson

from orchestrator.workflows.live.import_guard.changes import Changes, source_text


class Distribution(NamedTuple):
    name: str
    home: Path | None  # the place that it is built from; None for a third party's


class Distributions:
    def __init__(self, top: Path, changes: Changes) -> None:
        self._top, self._changes = top, changes
        self._site_of = functools.cache(self._nearest_site)

    def owner(self, file: Path) -> Distribution | None:
        """Finds the distribution that installed this file, if any did."""
        site, owners = self._site_of(str(file).rpartition("/")[0])
        inside = str(file).removeprefix(f"{site}/")
        return owners.get(inside) or owners.get(inside.partition("/")[0].partition(".")[0])

    def _nearest_site(self, folder: str) -> tuple[str, dict[str, Distribution]]:
        """Gives the nearest folder at or above this one that has distributions, and their files."""
        owners = self._read_records(Path(f"{folder}/"))
        return (
            (folder, owners) if owners or not folder else self._site_of(folder.rpartition("/")[0])
        )

    def _read_records(self, folder: Path) -> dict[str, Distribution]:
        """Maps each file installed here to its distribution.

        One that kept no list of its files is entered under its top-level names.
        """
        owners: dict[str, Distribution] = {}
        for metadata in folder.glob("*.*-info"):
            name = _normalised(metadata.stem.partition("-")[0])
            found = Distribution(name, self._homes.get(name) or self._installed_from(metadata))
            rows = csv.reader(source_text(metadata / "RECORD").splitlines())
            files = [row[0] for row in rows if row]
            owners |= dict.fromkeys(files or source_text(metadata / "top_level.txt").split(), found)
        return owners

    def _installed_from(self, metadata: Path) -> Path | None:
        """Finds the repository's folder that pip installed it from. An ignored clone is none."""
        try:
            url = urlsplit(orjson.loads(source_text(metadata / "direct_url.json"))["url"])
        except (ValueError, KeyError):
            return None
        source = Path(unquote(url.path)).resolve()
        if url.scheme != "file" or not source.is_relative_to(self._top):
            return None
        place = source.relative_to(self._top)
        return place if any((each / place).is_dir() for each in self._changes.folders) else None

    @functools.cached_property
    def _homes(self) -> dict[str, Path]:
        """Maps each distribution that the repository declares to its folder."""
        return {
            _normalised(name): place.parent
            for manifest in ("setup.py", "setup.cfg", "pyproject.toml")
            for place in self._changes.ending_in(manifest)
            if not self._changes.is_beside_the_code(place)
            for version in self._changes.versions(place)
            if (name := _declared_name(version))
        }


def _declared_name(manifest: Path) -> str | None:
    text = source_text(manifest)
    if manifest.suffix == ".py":
        # Steps over a call that comes first among the arguments, such as Extension(name=...).
        found = re.search(r"""\bsetup\((?:[^()]|\([^()]*\))*?\bname\s*=\s*["']([\w.-]+)""", text)
        return found[1] if found else None
    if manifest.suffix == ".cfg":
        found = re.search(r"^name\s*=\s*([\w.-]+)", text, re.M)
        return found[1] if found else None
    try:
        tables = tomllib.loads(text)
    except (ValueError, RecursionError):  # a template, from which nothing can be installed
        return None
    name = (tables.get("project") or tables.get("tool", {}).get("poetry", {})).get("name")
    return name if isinstance(name, str) else None


def _normalised(name: str) -> str:
    return re.sub(r"[-_.]+", "_", name).lower()
