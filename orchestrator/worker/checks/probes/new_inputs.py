"""Gives a warm implementation inputs that it has never seen, in the tensors that it already has.

Redrawing reaches only the tensors that `b.randn` returned. For those that the set-up made from
them, or from the global seed, the body is run again with other numbers, and its values are copied.
"""

import itertools
from collections.abc import Iterator
from typing import Any

from orchestrator.protocol.cases import Tag
from orchestrator.worker import reachable, values
from orchestrator.worker.checks import fresh_memory
from orchestrator.worker.instance import Instance
from orchestrator.worker.loading.body import Body
from orchestrator.worker.reachable import Path

_LARGEST_COPY = 2**31  # bytes; a second set-up beside the first could run out of memory

unseen_draws = itertools.count(2)  # for the whole process, since a cache may outlive its case


class Redraws:
    """Renews the tensors that `b.randn` returned."""

    def give(self, instance: Instance, draw: int) -> None:
        """Puts the values of this draw into an instance's inputs."""
        instance.prelude_to_check(draw, rewrites=True)


class Copies(Redraws):
    """Also renews the tensors at `paths`, from another run of the body."""

    def __init__(self, body: Body, tag: Tag, reseeds: bool) -> None:
        self._body, self._tag, self.reseeds = body, tag, reseeds
        self.paths: list[Path] = []
        self._source: dict[Path, Any] = {}  # a copied table of addresses points into it

    def give(self, instance: Instance, draw: int) -> None:
        self._source = {}
        self._source = reachable.numeric(self.instance(draw).functions)

        def copy() -> None:
            own = reachable.numeric(instance.functions)
            for path in self.paths:
                if path in own and path in self._source:
                    values.assign(own[path], self._source[path])

        instance.prelude_to_check(draw, rewrites=True, after_redraw=copy)

    def instance(self, draw: int, of_reference: bool = False) -> Instance:
        """Runs the body for this draw, and returns its implementation or its reference."""
        with fresh_memory.poisoned():
            declared = self._body.run(draw, reseeds=self.reseeds)
        function = declared.reference if of_reference else declared.implementations[self._tag]
        assert function
        return Instance(declared, function, self._body.runtime)


def copies_for(body: Body, instance: Instance) -> Iterator[Copies]:
    """Yields the ways to renew the inputs that the set-up derived.

    The first renews what follows from `b.randn`, and the second what follows from the global seed
    too.
    """
    own = reachable.numeric(instance.functions).values()
    if instance.runtime.world_size > 1 or sum(each.nbytes for each in own) > _LARGEST_COPY:
        return
    for reseeds in (False, True):
        could_change = any(map(values.is_inexact, own)) if reseeds else own and instance.has_draws
        if not could_change:
            continue
        copies = Copies(body, instance.tag, reseeds)
        # Two new set-ups, since counters and flags that calls have changed must stay as they are.
        usual, other = (_fingerprints(copies.instance(n), reseeds) for n in (0, next(unseen_draws)))
        copies.paths = [
            path
            for path, (layout, contents) in usual.items()
            if path in other and other[path][0] == layout and other[path][1] != contents
        ]
        if copies.paths:
            yield copies


def _fingerprints(instance: Instance, only_floats: bool) -> dict[Path, tuple[Any, Any]]:
    """Returns the layout and the fingerprint of each input that could be renewed.

    `only_floats` is for the global seed, whose whole numbers are indices and lengths that other
    state depends on.
    """
    return {
        path: ((value.shape, value.dtype), values.fingerprint(value))
        for path, value in reachable.numeric(instance.functions).items()
        if (values.is_inexact(value) or not only_floats)
        and not values.overlaps(value, instance.outputs)
        and (not values.is_tensor(value) or all(value.stride()))
    }
