"""The device and the random numbers that a benchmark is given."""

import sys

from orchestrator.light_typing import Any
from orchestrator.protocol.cases import Setup
from orchestrator.worker import spans
from orchestrator.worker.loading import imports

_SEEDERS = {"random": "seed", "numpy.random": "seed", "torch": "manual_seed"}

cuda_clocks: dict[str, Any] = {}  # as torch's import left them, before a library could patch them


class Runtime:
    def __init__(self, setup: Setup) -> None:
        self.setup = setup
        self.rank = setup.rank.number if setup.rank else 0
        self.world_size = setup.rank.world_size if setup.rank else 1
        self.draw_of_body = 0
        self._device: Any = None
        self._peers: Any = None  # a gloo group of the harness's own
        for name in _SEEDERS:
            imports.after(name, self._seed_module)
        imports.after("torch", _keep_cuda_clocks)

    def device(self) -> Any:
        if self._device is None:
            import torch

            if self.setup.device == "cuda":
                spans.timed("device_start", _start_gpu)(torch)
                self._device = torch.device("cuda", torch.cuda.current_device())
            else:
                self._device = torch.device("cpu")
        return self._device

    def randn(self, shape: tuple[Any, ...], dtype: Any, number: int) -> Any:
        import torch

        with torch.inference_mode(False):  # or it would not count its changes
            tensor = torch.empty(*shape or [()], dtype=dtype, device=self.device())
        if not (tensor.is_floating_point() or tensor.is_complex()):
            from orchestrator.authoring.validation import AuthoringError

            raise AuthoringError(f"b.randn cannot draw {dtype}. Use b.input(torch.randint(...)).")
        self.draw(tensor, number, self.draw_of_body)
        return tensor

    def draw(self, tensor: Any, number: int, draw: int) -> None:
        """Fills the body's input of this number. `data` hides the change from autograd."""
        import torch

        generator = torch.Generator(tensor.device)
        generator.manual_seed(hash((self.setup.seed, self.rank, number, draw)) % 2**63)
        if tensor.element_size() > 1:
            tensor.data.normal_(generator=generator)
        else:  # float8 has no normal_
            wider = torch.empty_like(tensor, dtype=torch.float16)
            tensor.data.copy_(wider.normal_(generator=generator))

    def reseed(self, offset: int = 0) -> None:
        for name in _SEEDERS:
            if module := sys.modules.get(name):
                self._seed_module(module, offset)

    def join_ranks(self) -> None:
        if self.setup.rank and self._peers is None:
            from orchestrator.worker.devices import process_group

            join = spans.timed("process_group", process_group.join)
            self._peers = join(self.setup.rank, self.device())

    def barrier(self) -> None:
        if self._peers is not None:
            synchronize()
            sys.modules["torch.distributed"].barrier(self._peers)

    def most_of_any_rank(self, number: int) -> int:
        """Ranks must make the same calls, so they agree on whatever steers a loop."""
        if self._peers is None:
            return number
        distributed = sys.modules["torch.distributed"]
        largest = sys.modules["torch"].tensor([number], device="cpu")
        distributed.all_reduce(largest, distributed.ReduceOp.MAX, self._peers)
        return int(largest)

    def on_any_rank(self, condition: bool) -> bool:
        return bool(self.most_of_any_rank(int(condition)))

    def _seed_module(self, module: Any, offset: int = 0) -> None:
        seed = self.setup.seed + offset
        getattr(module, _SEEDERS[module.__name__])(seed % 2**32)


def started_cuda() -> Any:
    """torch.cuda if this process has used the GPU, else None."""
    torch = sys.modules.get("torch")
    return torch.cuda if torch and torch.cuda.is_initialized() else None


def synchronize() -> None:
    if started_cuda():
        cuda_clocks["synchronize"]()


def _keep_cuda_clocks(torch: Any) -> None:
    event = torch.cuda.Event
    cuda_clocks.update(synchronize=torch.cuda.synchronize, Event=event)
    cuda_clocks.update(record=event.record, elapsed_time=event.elapsed_time)


def _start_gpu(torch: Any) -> None:
    if not torch.cuda.is_available():
        from orchestrator.worker.error_reports import Refusal

        raise Refusal(
            f"this machine has a GPU, but torch {torch.__version__} cannot use it. "
            "Install a CUDA build that suits the driver, or pass --device cpu."
        )
    torch.cuda.synchronize()  # makes the context
