"""Hardware profiles as YAML files, and those that ship with the package."""

from functools import cache
from pathlib import Path
from typing import Any

import msgspec
import yaml

from orchestrator.analysis.roofline.profile import FORMAT, Profile, hardware_of
from orchestrator.errors import UsageError
from orchestrator.formats.files import read_text, write_text
from orchestrator.protocol.row import Row

SHIPPED = Path(__file__).resolve().parents[1] / "profiles"  # NAME.yaml, made from NAME.jsonl


class _Loader(yaml.SafeLoader):
    """Refuses a repeated key. PyYAML lets the last win, which hides one of two joined profiles."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        names = [key.value for key, _ in node.value]
        for at, (key, _) in enumerate(node.value):
            if key.value in names[:at]:
                problem = f"{key.value} is given twice"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
        return super().construct_mapping(node, deep)


def read(path: Path) -> Profile:
    try:
        # A card's name that was copied from a web page may have no-break spaces.
        document = yaml.load(read_text(path).replace("\xa0", " "), _Loader)
    except yaml.MarkedYAMLError as error:
        line = f":{error.problem_mark.line + 1}" if error.problem_mark else ""
        raise UsageError(f"{path}{line}: not a profile: {error.problem}") from None
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise UsageError(f"{path}: not a profile: {error}") from None
    if not isinstance(document, dict) or type(document.get("format")) is not int:
        raise UsageError(f"{path} is not a profile. The profile command makes one.")
    if document["format"] > FORMAT:
        raise UsageError(
            f"{path} has format {document['format']}, and this release reads up to {FORMAT}. "
            "Upgrade to open it."
        )
    try:
        # Not strict, because YAML takes a number typed as 3.35e3 for text.
        return msgspec.convert(document, Profile, strict=False)
    except msgspec.ValidationError as error:
        raise UsageError(f"{path}: not a valid profile: {error}") from None


def write(path: Path | None, profile: Profile) -> None:
    """Writes the profile, to standard output if there is no path."""
    document = msgspec.to_builtins(profile)
    write_text(path, yaml.safe_dump(document, sort_keys=False))


def shipped_for(row: Row) -> Profile | None:
    hardware = hardware_of(row)
    return next((profile for profile in _shipped() if profile.hardware == hardware), None)


@cache
def _shipped() -> list[Profile]:
    return [read(path) for path in sorted(SHIPPED.glob("*.yaml"))]
