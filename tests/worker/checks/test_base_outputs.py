"""BASE's output as the reference, for the dtypes, results and layouts of real scripts."""

import textwrap
from types import FunctionType

import numpy
import pytest
import torch
from helpers.harness import orchestrator
from helpers.repositories import commit, write

from orchestrator.worker import reachable
from orchestrator.worker.checks.against_base import quantised
from orchestrator.worker.checks.comparing import comparison
from orchestrator.worker.checks.comparing.tolerances import Stated

LIBRARY = """
    import torch

    def rounded(x):
        return {rounded}

    def wrong(x):
        return x * {factor}

    class Scaled(torch.Tensor):
        def __new__(cls, codes, scale):
            return cls._make_wrapper_subclass(cls, codes.shape, device=codes.device)

        def __init__(self, codes, scale):
            self.codes, self.scale = codes, scale

        def __tensor_flatten__(self):
            return ["codes", "scale"], None

        @classmethod
        def __torch_dispatch__(cls, function, types, arguments=(), options=None):
            raise NotImplementedError(function)
"""
SCRIPT = """
    import sys, torch, triton, triton.language as tl, library
    from triton.testing import do_bench

    x = torch.randn(256, 512, device=sys.argv[1])
    k_cache, block_out, locks = (torch.zeros_like(x) for _ in range(3))
    with torch.inference_mode():
        bias = torch.randn_like(x)
    model = torch.nn.Linear(512, 8, device=x.device)

    def codes(dtype):
        return (function(x) * 8).round().to(dtype)

    def float8():
        return function(x).to(torch.float8_e4m3fn)

    def int8():
        return codes(torch.int8)

    def subclass():
        return x + 1, library.Scaled(codes(torch.int8), x.amax())

    def sparse():
        return x + 1, function(x[:4]).to_sparse()

    def _store(destination):
        [destination.copy_(function(x) + bias) for _ in range(1)]
        locks.copy_(library.wrong(x)).sum()  # which is read back, as scratch space is

    def cache():
        _store(k_cache)

    def block():
        _store(block_out)

    def module():
        model.zero_grad()
        model(function(x)).square().sum().backward()

    @triton.jit
    def copy(source, destination):
        tl.store(destination + tl.arange(0, 512), tl.load(source + tl.arange(0, 512)))

    def kernel():
        copy[(1,)](function(x), block_out)
        return x + 1

    for function in (library.rounded, library.wrong):
        for call in (float8, int8, subclass, sparse, cache, block, module, *[kernel] * x.is_cuda):
            call()  # so that the timed call leaves every value as it finds it
            do_bench(call)
"""


@pytest.mark.slow
def test_rounding_passes_and_a_fault_is_refused_in_each_kind_of_output(tmp_path, device):
    library = textwrap.dedent(LIBRARY)
    before = library.format(rounded="x * 2", factor=2)
    commit(tmp_path, {"bench.py": textwrap.dedent(SCRIPT), "library.py": before})
    after = library.format(rounded="x * 2 + x.sin() * 1e-5 * x.flip(0).sign()", factor=3)
    write(tmp_path, {"library.py": after})
    flags = ("--script", f"bench.py {device}", "--device", device, "--budget", "0.01")
    done = orchestrator("ab", "HEAD", *flags, cwd=tmp_path, expect=3)

    blocks = [block.partition("\n") for block in done.stderr.split("FAILED ")[1:]]
    places = {
        "float8": "result ",
        "int8": "result ",
        "subclass": "result[1].codes ",
        "sparse": "result[1] ",
        "cache": "k_cache ",
        "block": "block_out ",
        "module": ".grad ",
    } | ({"kernel": "block_out "} if device == "cuda" else {})
    assert [name.split("/")[1] for name, _, _ in blocks] == list(places), done.stderr
    for (name, _, text), place in zip(blocks, places.values(), strict=True):
        assert "function=wrong" in name and "gate:     result" in text and place in text, text
    assert "not checked" not in done.stderr


@pytest.mark.slow
def test_each_of_two_equal_parameters_has_its_gradient_compared(tmp_path):
    source = """
        import torch
        from triton.testing import do_bench

        x = torch.randn(64)
        loss = sum((torch.ones(64, requires_grad=True) * x * k).sum() for k in {})
        do_bench(lambda: loss.backward(retain_graph=True))
    """
    commit(tmp_path, {"bench.py": textwrap.dedent(source).format((1, 1))})
    for factors in ((2, 1), (1, 2)):
        write(tmp_path, {"bench.py": textwrap.dedent(source).format(factors)})
        flags = ("--script", "bench.py", "--device", "cpu", "--quick", "--threshold", "1000%")
        assert ".grad within" in orchestrator("ab", "HEAD", *flags, cwd=tmp_path, expect=3).stderr


@pytest.mark.slow
def test_a_note_names_an_output_whose_values_cannot_be_read(tmp_path):
    source = """
        import torch
        from triton.testing import do_bench

        x = torch.randn(64)
        do_bench(lambda: (x + 1, x.to("meta")))
    """
    commit(tmp_path, {"bench.py": textwrap.dedent(source)})
    flags = ("--script", "bench.py", "--device", "cpu", "--quick", "--threshold", "1000%")
    done = orchestrator("ab", "HEAD", *flags, cwd=tmp_path)
    assert "result[1] was not compared with BASE's" in done.stderr
    assert "not checked" not in done.stderr


@pytest.mark.parametrize(
    ("module", "paths"), [("__main__", [("x",), ("weights", 0)]), ("library", [("x",)])]
)
def test_only_a_scripts_globals_are_looked_into_and_none_of_their_code_runs(module, paths):
    class Guarded(dict):
        def __getitem__(self, name):
            raise AssertionError(name)

    scope = Guarded(__name__=module, x=torch.ones(2), weights=[torch.ones(2)], other=torch.ones(2))
    function = FunctionType(compile("x @ weights[0]", "", "eval"), scope)
    assert list(reachable.numeric(function)) == paths


@pytest.mark.parametrize("convert", [torch.from_numpy, numpy.asarray])
@pytest.mark.parametrize(
    ("dtype", "codes", "changed", "step", "agrees"),
    [
        ("int8", 200, 50, 1, True),
        ("uint8", 200, 50, -1, True),
        ("uint8", 200, 50, 16, True),  # the upper one of two codes
        ("int8", 200, 50, 2, False),
        ("uint8", 200, 50, 32, False),
        ("int8", 200, 101, 1, False),
        ("uint8", 2, 50, 1, False),
        ("int32", 200, 50, 1, False),
    ],
)
def test_only_a_few_codes_may_move_and_by_one_step(convert, dtype, codes, changed, step, agrees):
    expected = numpy.arange(10_000) % codes + 1
    found = expected + step * (numpy.arange(10_000) < changed)
    found, expected = (convert(each.astype(dtype)) for each in (found, expected))
    compared = comparison.compare(
        found, expected, comparison.CallContext(Stated(None, None), 0, ())
    )
    (excused,) = quantised.excusing_rounding(compared, found, expected)
    assert not compared[0].agrees() and excused.agrees() == agrees
