"""Lets every process of a script size its sweep alike, where it does so by the GPU's memory."""

import functools
import sys
from collections import Counter
from collections.abc import Callable
from typing import Any

from orchestrator.protocol.scripts import MemoryUse
from orchestrator.worker import devices, user_code
from orchestrator.worker.loading import imports

_FREE = "mem_get_info"
_QUESTIONS = (
    _FREE,
    "max_memory_allocated",
    "max_memory_reserved",
    "memory_allocated",
    "memory_reserved",
)


class MemoryQuestions:
    """Records what `torch.cuda` tells the script about memory, and repeats earlier answers."""

    def __init__(self, earlier_answers: dict[str, Any], place: Callable[[], str | None]) -> None:
        """`place` names the part of the sweep that runs now, or returns None in a timed call."""
        self._earlier_answers, self._place = earlier_answers, place
        self._asked: Counter[str] = Counter()
        self._answers: dict[str, Any] = {}
        self._asked_for_free = False

    def watch(self) -> None:
        imports.after("torch", self._wrap)

    def repeat(self, earlier_answers: dict[str, Any]) -> None:
        """Gives these answers from now on, in place of those that it was made with."""
        self._earlier_answers = earlier_answers

    def since_last_stop(self) -> MemoryUse:
        """Returns the new answers, and whether the script seems to need all the free memory."""
        answers, self._answers = self._answers, {}
        return MemoryUse(answers, self._asked_for_free or devices.current.has_run_out_of_memory())

    def _wrap(self, torch: Any) -> None:
        for name in _QUESTIONS:
            wrapper = self._wrapper(name, getattr(torch.cuda, name))
            setattr(torch.cuda, name, wrapper)
            setattr(torch.cuda.memory, name, wrapper)

    def _wrapper(self, name: str, original: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(original)
        def ask(*arguments: Any, **named: Any) -> Any:
            answer, caller = original(*arguments, **named), sys._getframe(1).f_code
            if (place := self._place()) is None or not user_code.is_projects(caller.co_filename):
                return answer
            self._asked_for_free |= name == _FREE
            self._asked[question := f"{name} {caller.co_name} {place}"] += 1
            key = f"{question} {self._asked[question]}"
            self._answers[key] = self._earlier_answers.get(key, answer)
            return self._answers[key]

        return ask
