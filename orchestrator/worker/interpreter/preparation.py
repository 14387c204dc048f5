"""Readies Triton's interpreter to stand in for a GPU."""

import operator
from collections.abc import Callable
from typing import Any

from orchestrator.authoring.context import Skip
from orchestrator.worker.interpreter import (
    gaps,
    inline_assembly,
    launches,
    libdevice,
    narrow_floats,
    patching,
    reductions,
    syntax,
)
from orchestrator.worker.interpreter.patching import Patch


def install(on_value: Callable[[int], None], on_program: Callable[[int, int], None]) -> None:
    """Applies every patch to the interpreter. Call it before a kernel's module is imported.

    `on_value` gets the number of elements of each value that a kernel computes. `on_program` gets,
    as each program starts, how many of its launch are done and how many there are.
    """
    parts = (
        inline_assembly,
        narrow_floats,
        gaps,
        launches,
        reductions,
        syntax,
    )
    patches = [patch for part in parts for patch in part.PATCHES]
    uses = [name for part in parts for name in part.USES]
    try:
        patching.apply(patches + _progress_patches(on_value, on_program), uses)
    except Skip as skip:  # raised from here, it would stop `import triton`
        patching.skip_every_launch(str(skip))
    else:
        libdevice.fill()


def _progress_patches(
    on_value: Callable[[int], None], on_program: Callable[[int, int], None]
) -> list[Patch]:
    grid = [1, 1, 1]

    def count_values(initialise: Any) -> Any:
        def counted(handle: Any, data: Any, *arguments: Any, **options: Any) -> None:
            initialise(handle, data, *arguments, **options)
            on_value(data.size)

        return counted

    def note_grid(set_grid: Any) -> Any:
        def noted(builder: Any, *sizes: int) -> None:
            grid[:] = map(operator.index, sizes)
            set_grid(builder, *sizes)

        return noted

    def count_programs(set_program: Any) -> Any:
        def counted(builder: Any, x: int, y: int, z: int) -> None:
            width, height, depth = grid
            on_program((x * height + y) * depth + z, width * height * depth)
            set_program(builder, x, y, z)

        return counted

    return [
        Patch("TensorHandle.__init__", count_values),
        Patch("InterpreterBuilder.set_grid_dim", note_grid),
        Patch("InterpreterBuilder.set_grid_idx", count_programs),
    ]
