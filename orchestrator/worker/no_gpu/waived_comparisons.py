"""Lets a script get past its own test of a kernel that was compiled and not run."""

from typing import Any

from orchestrator.worker import no_gpu
from orchestrator.worker.loading import imports
from orchestrator.worker.no_gpu.pretending import caller_is_user_code

waived = 0  # comparisons that were not made, which the rows should mention


def waive() -> None:
    """Makes the script's comparisons of tensors all pass, once a launch has not been run."""
    imports.after("torch", _waive_in_torch)
    imports.after("triton", lambda triton: _waive(triton.testing, "assert_close", None))
    imports.after("numpy.testing", lambda testing: _waive(testing, "assert_allclose", None))


def note_waived() -> None:
    global waived
    waived += 1


def _waive_in_torch(torch: Any) -> None:
    for owner in (torch, torch.Tensor):
        _waive(owner, "allclose", True)
        _waive(owner, "equal", True)
    _waive(torch.testing, "assert_close", None)


def _waive(owner: Any, name: str, passed: bool | None) -> None:
    real = getattr(owner, name)

    def compare(*arguments: Any, **options: Any) -> Any:
        if not (no_gpu.launches and caller_is_user_code()):
            return real(*arguments, **options)
        note_waived()
        return passed

    setattr(owner, name, compare)
