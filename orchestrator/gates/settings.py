"""A benchmark must leave torch's process-wide settings as it found them."""

from orchestrator.gates.base import Expected, Fault, Judgement


def judge(changed: dict[str, tuple[str, str]], _: Expected) -> Judgement:
    for name, (before, after) in changed.items():
        advice = "Put it back after use, or set it at the top of the benchmark's file."
        if name == "torch.get_num_threads()":
            advice = "Ask for threads with @benchmark(threads=...)."
        yield Fault(
            "global settings", f"{name} left at {before}", after, advice, spoils_worker=True
        )
