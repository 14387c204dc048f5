"""The device, the random numbers and the other ranks that a benchmark is given."""

import os
import sys

from orchestrator.light_typing import Any, Callable
from orchestrator.protocol.cases import Setup
from orchestrator.worker import devices, spans
from orchestrator.worker.loading import imports

_SEEDED_MODULES = "random", "numpy.random", "torch"


class Runtime:
    def __init__(self, setup: Setup) -> None:
        self.setup = setup
        self.rank = setup.rank.number if setup.rank else 0
        self.world_size = setup.rank.world_size if setup.rank else 1
        self.case_id = ""  # of the case whose body runs
        self._draw_of_body = 0
        self._reshape_draw: Callable[[Any], None] | None = None
        self._unstressed: set[int] = set()  # the numbers of the inputs that are never reshaped
        self._device: Any = None
        self._peers: Any = None  # a gloo group of the harness's own
        for name in _SEEDED_MODULES:
            imports.after(name, self._seed_module)

    def begin_case(self, case_id: str) -> None:
        self.case_id = case_id

    def begin_body(self, draw: int) -> None:
        """Has `randn` give the values of this draw."""
        self._draw_of_body = draw

    def reshape_draws(self, reshape: Callable[[Any], None] | None) -> None:
        """Has `reshape` change each later draw in place, as --thorough asks. None ends that."""
        self._reshape_draw = reshape

    def other_cores(self) -> set[int]:
        """Returns the run's cores that this thread is not on, for a thread that works beside it."""
        return set(self.setup.compile_cores) - os.sched_getaffinity(0)

    def device(self) -> Any:
        """Returns the torch.device, and starts it on first use."""
        if self._device is None:
            import torch

            self._device = devices.current.start(torch)
        return self._device

    def randn(self, shape: tuple[Any, ...], dtype: Any, number: int, stress: bool) -> Any:
        """Makes the body's input of this number, for `b.randn`."""
        import torch

        with torch.inference_mode(False):  # or it would not count its changes
            tensor = torch.empty(*shape or [()], dtype=dtype, device=self.device())
        if not (tensor.is_floating_point() or tensor.is_complex()):
            from orchestrator.authoring.validation import AuthoringError

            raise AuthoringError(f"b.randn cannot draw {dtype}. Use b.input(torch.randint(...)).")
        if stress:
            self._unstressed.discard(number)
        else:
            self._unstressed.add(number)
        self.draw(tensor, number, self._draw_of_body)
        return tensor

    def draw(self, tensor: Any, number: int, draw: int) -> None:
        """Fills an input with normal values that depend only on the seed, rank, number and draw.

        It writes through `data`, which hides the change from autograd.
        """
        import torch

        generator = torch.Generator(tensor.device)
        generator.manual_seed(hash((self.setup.seed, self.rank, number, draw)) % 2**63)
        if tensor.element_size() > 1:
            tensor.data.normal_(generator=generator)
            if self._reshape_draw and number not in self._unstressed:
                self._reshape_draw(tensor.data)
        else:  # float8 has no normal_
            wider = torch.empty_like(tensor, dtype=torch.float16)
            tensor.data.copy_(wider.normal_(generator=generator))

    def reseed(self, offset: int = 0) -> None:
        """Seeds the global generators of Python, numpy and torch, where those are imported."""
        for name in _SEEDED_MODULES:
            if module := sys.modules.get(name):
                self._seed_module(module, offset)

    def join_ranks(self) -> None:
        if self.setup.rank and self._peers is None:
            from orchestrator.worker.devices import process_group

            join = spans.timed("process_group", process_group.join)
            self._peers = join(self.setup.rank, self.device())

    def barrier(self) -> None:
        if self._peers is not None:
            devices.synchronize()
            sys.modules["torch.distributed"].barrier(self._peers)

    def most_of_any_rank(self, number: int) -> int:
        """Returns the largest of all ranks' numbers.

        Ranks must make the same calls, so they agree in this way on whatever steers a loop.
        """
        if self._peers is None:
            return number
        distributed = sys.modules["torch.distributed"]
        largest = sys.modules["torch"].tensor([number], device="cpu")
        distributed.all_reduce(largest, distributed.ReduceOp.MAX, self._peers)
        return int(largest)

    def on_any_rank(self, condition: bool) -> bool:
        """Whether the condition holds on any rank. Every rank must ask at the same point."""
        return bool(self.most_of_any_rank(int(condition)))

    def _seed_module(self, module: Any, offset: int = 0) -> None:
        seed = (self.setup.seed + offset) % 2**32
        if module.__name__ != "torch":
            module.seed(seed)
            return
        # torch.manual_seed takes a millisecond, to format a stack for each device not in use.
        module.default_generator.manual_seed(seed)
        if self.setup.device != "cpu":
            getattr(module, self.setup.device).manual_seed_all(seed)
