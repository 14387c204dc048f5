"""Counts Python calls, and spots kernels, autotuners and uncompiled functions among them."""

import sys
from types import FrameType
from typing import Any

from orchestrator.worker import compilers, user_code
from orchestrator.worker.compat.private import lookup
from orchestrator.worker.compilers import traced_names
from orchestrator.worker.compilers.kernel_facts import Launch, arguments_text, full_grid

_MOST_LAUNCHES = 20_000  # that are recorded, which bounds the memory for a call that loops for long


class CallTracer:
    """Gathers what one call of a benchmark does. `note` is its function for `sys.setprofile`."""

    def __init__(self) -> None:
        self.calls = 0
        self.launches: list[Launch] = []
        self.graph_breaks: dict[str, None] = {}  # their places, as an ordered set
        self.autotune: dict[str, str] = {}  # the chosen config, by the kernel's name
        self._eager_fallbacks: dict[str, str] = {}
        self._compile_contexts: list[Any] = []
        self._launches_before_inductor = 0

    def note(self, frame: FrameType, event: str, _argument: Any) -> None:
        code = frame.f_code
        if event == "call":
            self.calls += 1
            if code.co_qualname == traced_names.LAUNCH:
                given = frame.f_locals
                self._note_launch(frame, given["self"], full_grid(given["grid"]), given["args"])
            elif code.co_qualname == traced_names.INDUCTORS_LAUNCH:
                self._launches_before_inductor = len(self.launches)
            elif code.co_qualname == traced_names.COMPILED_CALL:
                self._compile_contexts.append(frame.f_locals["self"])
            elif id(code) in compilers.graph_breaks:
                self.graph_breaks[compilers.graph_breaks[id(code)][1]] = None
            elif id(code) in compilers.eager_fallbacks:  # a compiled function runs as other code
                self._eager_fallbacks[code.co_name] = compilers.eager_fallbacks[id(code)][1]
        elif event == "return" and code.co_qualname == traced_names.TUNED_LAUNCH:
            tuner = frame.f_locals["self"]
            if config := getattr(tuner, "best_config", None):  # none, if `run` has raised
                self.autotune[lookup(tuner, "base_fn.__name__")] = str(config)
        elif event == "return" and code.co_qualname == traced_names.INDUCTORS_LAUNCH:
            given = frame.f_locals
            launchers = lookup(given["self"], "launchers")
            went_through_triton = len(self.launches) != self._launches_before_inductor
            if launchers and not went_through_triton:
                self._note_launch(frame, launchers[0], None, given["args"])

    def _note_launch(
        self, frame: FrameType, kernel: Any, grid: list[int] | None, given: Any
    ) -> None:
        if len(self.launches) < _MOST_LAUNCHES:
            self.launches.append(
                Launch(kernel, grid, arguments_text(given), user_code.place(frame))
            )

    @property
    def enters_dynamo(self) -> bool:
        """Whether the call has entered a function under torch.compile."""
        return bool(self._compile_contexts)

    def compile_options(self) -> list[object]:
        """Lists the options of each torch.compile that the call entered, and inductor's own."""
        contexts = self._compile_contexts
        settings = [lookup(each, "compiler_config") or {} for each in contexts]
        if config := sys.modules.get("torch._inductor.config"):
            settings.append(lookup(config, "save_config_portable")())
        return [
            *((lookup(each, "fullgraph"), lookup(each, "_dynamic")) for each in contexts),
            # A folder may be the working one, which differs between two sides.
            *(pair for each in settings for pair in each.items() if not pair[0].endswith("_dir")),
        ]

    def eager_functions(self) -> dict[str, str]:
        """Returns the functions under torch.compile that ran eagerly, each with the reason."""
        if not self.enters_dynamo:
            return {}
        compiles = compilers.so_far()
        is_idle = not (self._eager_fallbacks or compiles.graphs or compiles.loaded)
        return {"the call": "it made no graph"} if is_idle else self._eager_fallbacks
