"""Under --autotune each, turns a case into one for each config of its autotuned kernels."""

from collections.abc import Sequence

from orchestrator.protocol import ids
from orchestrator.protocol.cases import Case, Point


def cases_for(case: Case, configs: Sequence[tuple[str, str]]) -> list[Case]:
    """Returns a case for each config, which is given as a kernel's name and the config's.

    With several kernels, each config is tried beside the others' usual choices.
    """
    has_several = len({kernel for kernel, _ in configs}) > 1
    stem, cases = case.id.rpartition("/")[0], []
    for kernel, name in configs:
        text = (f"{kernel}.{name}" if has_several else name).replace("=", "-")
        point = Point(case.point.labels | {"config": text}, case.point.texts | {"config": text})
        case_id = f"{stem}/config={ids.safe(text)}/{case.measure}"
        cases.append(case._replace(id=case_id, point=point, config=(kernel, name)))
    return cases


def without_config(pattern: str) -> str:
    """Returns the filter that selects the case which a config's row was made from."""
    return "/".join(part for part in pattern.split("/") if not part.startswith("config="))
