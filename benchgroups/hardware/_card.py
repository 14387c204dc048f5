"""What the card has and lacks, and inputs that several benchmarks use."""

import torch

from orchestrator import Context


def multiprocessors(b: Context) -> int:
    return int(torch.cuda.get_device_properties(b.device).multi_processor_count)


def require_capability(b: Context, least: tuple[int, int], feature: str) -> None:
    """Skips the benchmark on an older card. With no GPU it is only compiled, and never skipped."""
    if b.device.type == "cuda" and (found := torch.cuda.get_device_capability(b.device)) < least:
        b.skip(
            "{} needs compute capability {}.{}; this card has {}.{}".format(feature, *least, *found)
        )


def random_words(b: Context, *shape: int) -> torch.Tensor:
    """Returns a guarded input of int32, whose sums are exact, so no step can go missing unseen."""
    return b.input(torch.randint(1, 2**12, shape, dtype=torch.int32, device=b.device))
