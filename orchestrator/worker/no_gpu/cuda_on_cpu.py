"""Runs a script that was written for a GPU with its tensors on the CPU.

Functions are replaced one by one. A torch function mode would be shorter, but it slows every
operation, and is switched off inside `backward()`.
"""

import contextlib
import functools
import sys
from collections.abc import Callable
from typing import Any

from orchestrator.worker import no_gpu
from orchestrator.worker.loading import imports
from orchestrator.worker.no_gpu import card_queries, cpu_streams, uncomputed_ops, unwritten_integers
from orchestrator.worker.no_gpu.pretending import always, caller_is_user_code, pretend

_FACTORIES = (
    *("arange", "as_tensor", "asarray", "empty", "empty_permuted", "empty_strided", "eye", "full"),
    *("linspace", "logspace", "normal", "ones", "rand", "randint", "randn", "randperm", "tensor"),
    *("scalar_tensor", "tril_indices", "triu_indices", "zeros"),
    *(f"{name}_like" for name in ("empty", "full", "ones", "rand", "randint", "randn", "zeros")),
    *(f"{name}_window" for name in ("bartlett", "blackman", "hamming", "hann", "kaiser")),
    *(f"sparse_{name}_tensor" for name in ("coo", "csr", "csc", "bsr", "bsc")),
)
_TENSOR_FACTORIES = ("empty", "empty_strided", "full", "ones", "tensor", "zeros")
_NOTHING_TO_DO = (
    *("init", "synchronize", "set_stream", "empty_cache", "ipc_collect", "set_sync_debug_mode"),
    *("reset_peak_memory_stats", "reset_max_memory_allocated", "reset_accumulated_memory_stats"),
    "_sleep",
)
# Scripts divide by a peak to size their sweeps. It is fixed, so that both sides sweep alike.
_PEAK_BYTES = 2**26


def install(target: str) -> None:
    """Pretends to have a GPU from when the script imports torch. Call it once, before that."""
    no_gpu.pretend_gpu()
    imports.after("torch", lambda torch: _install(torch, target))


def _install(torch: Any, target: str) -> None:
    card_queries.answer_torch(target)
    card_queries.answer_as_a_gpu_build(torch, target)
    _make_tensors_on_cpu(torch)
    _keep_moved_tensors_on_cpu(torch)
    _show_tensors_on_gpu(torch)
    imports.after("torch.fx.node", functools.partial(_show_traced_ops_on_gpu, torch))
    _draw_random_numbers_on_cpu(torch)
    _pretend_cuda_runtime(torch)
    _pretend_accelerator(torch)
    _autocast_on_cpu(torch)
    _profile_on_cpu(torch)
    _dispatch_to_gpu_operators(torch)
    imports.after("torch.utils._device", _default_to_cpu)


def _dispatch_to_gpu_operators(torch: Any) -> None:
    """Registers the "CUDA" implementation of a library's own operator for CPU tensors too."""
    register, for_gpu = torch.library.Library.impl, set()

    def impl(library: Any, name: Any, fn: Any, dispatch_key: str = "", **options: Any) -> Any:
        operator = library.ns, str(name)
        is_torchs = operator[0].startswith("_") or (
            library.ns == "aten" and not caller_is_user_code()
        )
        if dispatch_key == "CUDA" and not is_torchs:
            for_gpu.add(operator)
            register(library, name, fn, "CPU", **options | {"allow_override": True})
        if dispatch_key != "CPU" or operator not in for_gpu:
            register(library, name, fn, dispatch_key, **options)

    torch.library.Library.impl = impl


def _on_cpu(device: Any) -> Any:
    """Returns "cpu" for a GPU device, and any other value as it is. A bare index is a GPU."""
    kind = device.partition(":")[0] if isinstance(device, str) else getattr(device, "type", None)
    if type(device) is int or (isinstance(kind, str) and kind == "cuda"):
        no_gpu.note_tensor_for_gpu()
        torch = sys.modules["torch"]
        if not torch.compiler.is_compiling():
            uncomputed_ops.install(torch)
            _stop_compiling(torch)
        return "cpu"
    return device


@functools.cache  # once
def _stop_compiling(torch: Any) -> None:
    """Makes torch.compile run eagerly.

    Its code for the CPU says nothing of a GPU, takes minutes, and lacks some of a GPU's dtypes.
    """
    imports.after("torch._dynamo", lambda _: torch.compiler.set_stance("force_eager"))


def _redirected(make: Callable[..., Any]) -> Callable[..., Any]:
    """Wraps a function that makes tensors, so that it makes those for a GPU on the CPU."""
    is_empty = "empty" in make.__name__

    @functools.wraps(make)
    def make_on_cpu(*arguments: Any, **options: Any) -> Any:
        if "device" in options:
            options["device"] = _on_cpu(options["device"])
        options.pop("pin_memory", None)
        tensor = make(*arguments, **options)
        if is_empty and no_gpu.has_faked_tensors and "out" not in options:
            unwritten_integers.fill(sys.modules["torch"], tensor)
        return tensor

    return make_on_cpu


def _make_tensors_on_cpu(torch: Any) -> None:
    script_builtins = torch.jit._builtins
    for name in _FACTORIES:
        real = getattr(torch, name)
        setattr(torch, name, replacement := _redirected(real))
        if operator := script_builtins._find_builtin(real):  # TorchScript knows them by identity
            script_builtins._register_builtin(replacement, operator)
    for name in ("fftfreq", "rfftfreq"):
        setattr(torch.fft, name, _redirected(getattr(torch.fft, name)))
    for name in _TENSOR_FACTORIES:
        setattr(torch.Tensor, f"new_{name}", _redirected(getattr(torch.Tensor, f"new_{name}")))


def _default_to_cpu(module: Any) -> None:
    """Redirects `torch.set_default_device` and `with torch.device(...)` to the CPU."""
    start = module.DeviceContext.__init__
    module.DeviceContext.__init__ = lambda context, device: start(context, _on_cpu(device))


def _keep_moved_tensors_on_cpu(torch: Any) -> None:
    move = _redirected(torch.Tensor.to)

    def to(tensor: Any, *arguments: Any, **options: Any) -> Any:
        return move(tensor, *map(_on_cpu, arguments[:1]), *arguments[1:], **options)

    def cuda(tensor: Any, device: Any = None, non_blocking: bool = False, **options: Any) -> Any:
        return to(tensor, "cuda", **options)

    torch.Tensor.to, torch.Tensor.cuda = to, cuda
    torch.Tensor.pin_memory = lambda tensor, device=None: tensor
    torch.Tensor.record_stream = always(None)

    load = torch.load

    def load_on_cpu(file: Any, map_location: Any = None, *rest: Any, **options: Any) -> Any:
        return load(file, _on_cpu(map_location) or "cpu", *rest, **options)

    torch.load = load_on_cpu


def _show_tensors_on_gpu(torch: Any) -> None:
    """Makes tensors claim to be on the GPU, since launchers assert `x.is_cuda` or read `x.device`.

    Nothing marks the tensors that a GPU would hold, so all seem to be there, from the time that the
    script first asks for one.
    """
    base, gpu = torch._C.TensorBase, torch.device("cuda", 0)

    def shown(real: Any, on_gpu: Any) -> Callable[[Any], Any]:
        def read(tensor: Any) -> Any:
            if no_gpu.has_faked_tensors and caller_is_user_code() and base.is_cpu.__get__(tensor):
                return on_gpu
            return real(tensor)

        return read

    torch.Tensor.device = property(shown(base.device.__get__, gpu))
    torch.Tensor.is_cuda = property(shown(base.is_cuda.__get__, True))
    torch.Tensor.get_device = shown(base.get_device, 0)


def _show_traced_ops_on_gpu(torch: Any, nodes: Any) -> None:
    """Makes the nodes of an FX graph claim the GPU too. Helion checks them against its tensors."""
    real, cpu, gpu = nodes.Node.kwargs, torch.device("cpu"), torch.device("cuda", 0)

    def read(node: Any) -> Any:
        options = real.fget(node)
        is_moved = (
            no_gpu.has_faked_tensors and caller_is_user_code() and options.get("device") == cpu
        )
        return {**options, "device": gpu} if is_moved else options

    nodes.Node.kwargs = real.getter(read)


def _draw_random_numbers_on_cpu(torch: Any) -> None:
    real = torch.Generator

    class AnyGenerator(type(real)):  # type: ignore[misc]
        def __instancecheck__(cls, instance: Any) -> bool:
            return isinstance(instance, real)

        def __call__(cls, device: Any = "cpu") -> Any:
            return real(_on_cpu(device))

    torch.Generator = AnyGenerator("Generator", (real,), {"__module__": real.__module__})
    pretend(torch.cuda, "get_rng_state", lambda device=None: torch.get_rng_state())
    pretend(torch.cuda, "set_rng_state", lambda state, device=None: torch.set_rng_state(state))
    for name in ("manual_seed", "manual_seed_all"):
        pretend(torch.cuda, name, torch.default_generator.manual_seed)


def _pretend_cuda_runtime(torch: Any) -> None:
    """Stands in for the streams, events, graphs and memory statistics of `torch.cuda`."""
    cuda, stream = torch.cuda, cpu_streams.Stream()
    answers: dict[str, Any] = {
        "is_available": always(True),
        "is_current_stream_capturing": always(False),
        "current_stream": always(stream),
        "default_stream": always(stream),
        "stream": contextlib.nullcontext,
        "graph": always(contextlib.nullcontext()),
        "graph_pool_handle": always(None),
        **dict.fromkeys(_NOTHING_TO_DO, always(None)),
        **dict.fromkeys(("memory_allocated", "memory_reserved"), always(0)),
        **dict.fromkeys(("max_memory_allocated", "max_memory_reserved"), always(_PEAK_BYTES)),
    }
    for name, answer in answers.items():
        for owner in (cuda, cuda.memory):
            if hasattr(owner, name):
                pretend(owner, name, answer)
    # torch checks that its own classes derive from these, so they stay, and only make other things.
    for kind, make in (
        (cuda.Event, cpu_streams.Event),
        (cuda.Stream, cpu_streams.Stream),
        (cuda.CUDAGraph, cpu_streams.Graph),
    ):
        kind.__new__ = staticmethod(lambda _, *given, make=make, **named: make(*given, **named))
    for name in ("range_push", "range_pop", "mark"):
        setattr(cuda.nvtx, name, always(0))
    for name in ("start", "stop"):
        setattr(cuda.profiler, name, always(None))


def _pretend_accelerator(torch: Any) -> None:
    module_of = torch.get_device_module
    pretend(torch, "get_device_module", lambda device=None: module_of(device or "cuda"))
    pretend(torch.accelerator, "is_available", always(True))
    pretend(torch.accelerator, "current_accelerator", always(torch.device("cuda")))
    pretend(torch.accelerator, "device_count", always(1))
    pretend(torch.accelerator, "current_device_index", always(0))
    pretend(torch.accelerator, "synchronize", always(None))


def _profile_on_cpu(torch: Any) -> None:
    """Has every profiler record the CPU. One that asks for the GPU alone would refuse to start."""
    kind = torch.autograd.profiler.profile
    start = kind.__init__

    def profile_on_cpu(profile: Any, *given: Any, **named: Any) -> None:
        start(profile, *given, **named | {"use_cpu": True})

    kind.__init__ = profile_on_cpu


def _autocast_on_cpu(torch: Any) -> None:
    start = torch.autocast.__init__

    def autocast_on_cpu(
        context: Any, device_type: str, dtype: Any = None, *rest: Any, **named: Any
    ) -> None:
        if device_type == "cuda":  # whose default differs from the CPU's
            device_type, dtype = "cpu", dtype or torch.get_autocast_dtype("cuda")
        start(context, device_type, dtype, *rest, **named)

    torch.autocast.__init__ = autocast_on_cpu
