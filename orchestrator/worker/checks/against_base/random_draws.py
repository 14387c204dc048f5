"""Records the random numbers that a set-up draws, so that two sides' draws can be compared."""

import contextlib
import hashlib
import pickle
import sys
from collections.abc import Iterator
from typing import Any

from orchestrator.protocol.cases import Tag
from orchestrator.protocol.outputs import SetUp
from orchestrator.worker import values
from orchestrator.worker.checks.against_base import call_tensors, random_outputs
from orchestrator.worker.checks.checker import Checker
from orchestrator.worker.checks.references import FIRST_DRAW
from orchestrator.worker.compat import observed_operations
from orchestrator.worker.loading.body import Body


class RandomDraws:
    """A running hash of the random numbers that have been drawn."""

    def __init__(self) -> None:
        self._hash = hashlib.sha256()

    @contextlib.contextmanager
    def recording(self) -> Iterator[None]:
        """Records torch's draws, from whichever generator. torch must have been imported."""
        is_seeded = sys.modules["torch"].Tag.nondeterministic_seeded

        def dispatch(operator: Any, arguments: tuple[Any, ...], named: dict[str, Any]) -> Any:
            result = operator(*arguments, **named)
            # Attention and dropout carry the tag too, but their results follow from their inputs.
            is_draw = is_seeded in getattr(operator, "tags", ()) and not any(
                word in str(operator) for word in ("attention", "dropout", "lstm", "gru", "rnn")
            )
            if is_draw:
                self._hash.update(str(values.digest(result)).encode())
            return result

        with observed_operations.dispatching(dispatch):
            yield

    def note_generators(self) -> None:
        """Records Python's and numpy's draws, by their generators' states before reseeding."""
        for state in random_outputs.python_and_numpy_states():
            self._hash.update(pickle.dumps(state))

    def digest(self) -> str:
        return self._hash.hexdigest()


def describe_set_up(body: Body, tag: Tag, of_script: RandomDraws | None) -> SetUp:
    """Runs a set-up, and returns the digests of its random draws and of its tensors.

    A script's set-up has run already, and its draws were recorded then.
    """
    draws = of_script or RandomDraws()
    records = not of_script and "torch" in sys.modules
    with draws.recording() if records else contextlib.nullcontext():
        instance = Checker(body).instance(tag)
    draws.note_generators()
    instance.prelude_to_check(FIRST_DRAW)
    return SetUp(draws.digest(), call_tensors.held(instance).digests())
