"""Puts off garbage collection while an installed library is imported, where no clock runs.

Collections find next to nothing there. They take 0.4 s of the import of torch and Triton, and 1.3 s
once torch.compile, pandas and scipy are imported too.
"""

import gc
import sys
from typing import Any

from orchestrator.worker import user_code

_MANY_OBJECTS = 10_000  # walking fewer than this is too quick to be worth avoiding


def install() -> None:
    """Wraps Python's loading of modules, so that no collection runs inside a library's import."""
    machinery: Any = sys.modules["_frozen_importlib"]
    usual_load = machinery._load_unlocked

    def load(spec: Any) -> Any:
        if not user_code.is_installed(spec.origin or ""):
            return usual_load(spec)
        threshold = gc.get_threshold()[0]
        gc.set_threshold(0)  # not `disable`, since the library may call that itself
        machinery._load_unlocked = usual_load
        try:
            return usual_load(spec)
        finally:
            machinery._load_unlocked = load
            if gc.get_count()[0] > _MANY_OBJECTS:  # make them old, or each generation walks them
                gc.freeze()
                gc.unfreeze()
            if not gc.get_threshold()[0]:
                gc.set_threshold(threshold)

    machinery._load_unlocked = load
