"""Turns parsed flags or keywords, and the project's settings, into the workflows' options."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from orchestrator.analysis.verdicts.verdict import Policy
from orchestrator.planning import project, settings
from orchestrator.planning.scripts import without_secrets
from orchestrator.planning.selection import Selection
from orchestrator.protocol import secrets
from orchestrator.protocol.row import Row
from orchestrator.runner.conditions import Conditions

Options = Mapping[str, Any]  # one that is absent or None has its setting, or its default


class Scope(NamedTuple):
    """What to measure, and under which conditions."""

    suite: Path | None
    selection: Selection
    conditions: Conditions

    def flags(self) -> list[str]:
        """Gives the flags that it takes, beside --filter, to measure one of these cases again."""
        words = ["--suite", str(self.suite)] if self.suite else []
        for name in ("device", "target", "seed"):
            if (value := getattr(self.conditions, name)) != getattr(Conditions(), name):
                words += [f"--{name}", str(value)]
        words += [f"--script={each}" for each in self.selection.scripts]
        words += [f"--baseline={each}" for each in self.selection.baselines]
        if self.conditions.autotune == "each":
            words += ["--autotune", "each"]
        for name, texts in self.selection.params.items():
            words += ["--param", f"{name}={','.join(texts)}"]
        switches = {
            "--thorough": self.conditions.thorough,
            "--require-check": self.conditions.require_check,
        }
        return words + [flag for flag, is_on in switches.items() if is_on]


class LiveOptions(NamedTuple):
    """How to measure two sides in turns."""

    policy: Policy
    budget: float | None = None  # seconds for all the rows
    quick: bool = False  # the first look is also the last
    same_suite: bool = False
    build: str | None = None
    base_python: str | None = None
    new_python: str | None = None
    base_with: Sequence[str] = ()  # requirements to lay over that side's environment
    new_with: Sequence[str] = ()
    is_provisional: bool = False  # one pair must do, as under `watch`
    affected: bool = False
    is_one_of_joined_shards: bool = False  # as in `ci`

    @property
    def has_two_environments(self) -> bool:
        """Whether either side has an interpreter or packages of its own."""
        return bool(self.base_python or self.new_python or self.base_with or self.new_with)

    def flags(self) -> list[str]:
        """Gives the flags that `ab` takes to make the same two sides again."""
        words = ["--same-suite"] if self.same_suite else []
        for name in ("build", "base_python", "new_python"):
            if value := getattr(self, name):
                words += [f"--{name.replace('_', '-')}", secrets.redact(str(value))]
        for side, requirements in (("base", self.base_with), ("new", self.new_with)):
            words += [f"--{side}-with={secrets.redact(each)}" for each in requirements]
        return words


def scope(options: Options) -> Scope:
    return Scope(options.get("suite"), selection(options), conditions(options))


def selection(options: Options) -> Selection:
    params: dict[str, list[str]] = {}
    for name, texts in options.get("param", ()):
        params.setdefault(name, []).extend(texts)
    # Tab completion adds the slash and the suffix.
    groups = tuple(group.rstrip("/").removesuffix(".py") for group in options.get("group", ()))
    filters, measures = (tuple(options.get(name, ())) for name in ("filter", "measure"))
    scripts = tuple(map(without_secrets, options.get("script", ())))
    baselines = tuple(options.get("baseline", ()))
    return Selection(groups, filters, params, measures, options.get("shard"), scripts, baselines)


def conditions(options: Options, stored: Row | None = None) -> Conditions:
    """Reads the conditions. With `stored`, the device, target and seed default to that row's."""
    options, usual = _with_settings(options), Conditions()
    if stored:
        environment = stored["environment"]
        device = "cpu" if environment.get("device") == "cpu" else usual.device
        usual = Conditions(device, environment.get("target", usual.target), stored.get("seed", 0))
    return usual._replace(**_given(options, Conditions._fields))


def policy(options: Options) -> Policy:
    options = _with_settings(options)
    lists: dict[str, Any] = {
        name: tuple(options.get(name) or ()) for name in ("accept", "advisory")
    }
    return Policy(**_given(options, ("threshold", "causes")), **lists)


def live(options: Options) -> LiveOptions:
    secrets.learn_assignments(options.get("build") or "")
    return LiveOptions(policy(options), **_given(_with_settings(options), LiveOptions._fields[1:]))


def _with_settings(options: Options) -> Options:
    """Fills in the project's settings for the flags that were not given."""
    here, suite = Path.cwd().resolve(), options.get("suite")
    roots = (
        project.root_above((here / suite).resolve()) if suite else None,
        project.root_above(here),
    )
    found = next(filter(None, map(settings.read, filter(None, roots))), {})
    unset = (name for name in settings.OF_FLAGS if options.get(name) in (None, []))
    return {**options, **{name: found[name] for name in unset if name in found}}


def _given(options: Options, names: tuple[str, ...]) -> dict[str, Any]:
    return {name: options[name] for name in names if options.get(name) is not None}
