"""Starting Python and importing. This file imports nothing heavy, so each row pays for its own."""

import importlib.util
from pathlib import Path

from orchestrator import Context, benchmark


@benchmark(measure="cold_start", samples=10)
def python_startup(b: Context) -> None:
    """The floor under every other start: a new interpreter, and the harness in it."""
    b.timed(lambda: sum(range(10)))
    b.reference(lambda: 45)


@benchmark(samples=2, warmup=0, processes=2)
def byte_compile_triton(b: Context) -> None:
    """Python's compiler over Triton's front end: what an import adds when there is no bytecode."""
    package = importlib.util.find_spec("triton")
    assert package and package.origin
    root = Path(package.origin).parent
    files = sorted(
        file for part in ("compiler", "language", "runtime") for file in root.glob(f"{part}/*.py")
    )
    sources = b.input({str(file): file.read_bytes() for file in files})
    # Characters of source are not memory traffic: as bytes they would be put on the roofline.
    b.work(elements=sum(map(len, sources.values())))

    @b.timed
    def byte_compile() -> list[str]:
        return [compile(source, name, "exec").co_filename for name, source in sources.items()]

    b.reference(lambda: list(sources))


@benchmark(measure="cold_start", samples=3)
def import_torch(b: Context) -> None:
    """Importing torch, with no tensor made and no GPU started."""

    @b.timed
    def load() -> int:
        import torch

        return int(torch.float32.itemsize)

    b.reference(lambda: 4)


@benchmark(measure="cold_start", samples=5)
def import_triton(b: Context) -> None:
    """Importing Triton alone, without torch."""

    @b.timed
    def load() -> int:
        import triton

        return int(triton.cdiv(10, 4))

    b.reference(lambda: 3)
