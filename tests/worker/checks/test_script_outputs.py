"""Faults that only a second call, new inputs or the set-up show, and their harmless twins."""

import textwrap

import pytest
from helpers.harness import orchestrator
from helpers.repositories import DO_BENCH, commit, write
from helpers.suite_runs import failures_by_name

LIBRARY = """
    import functools, torch
    from knob import ON

    zeros = functools.cache(torch.zeros) if ON else torch.zeros

    def second_call(x):
        return zeros(x.shape, device=x.device).add_(x)

    def late(x, calls=[]):
        calls[:] = [min(sum(calls) + 1, 99)]
        return x * (3 if ON and calls[0] > 20 else 2)

    def lost_output(x):
        return x.sin(), None if ON else x.var(-1)

    def scalar(x):
        return (x.sum() if ON else x.mean()).item()

    def remembered(x):
        return x.sin()

    if ON:
        remembered = functools.cache(remembered)

    def extra_output(x):
        return (x.sin(), x.var(-1)) if ON else x.sin()

    def rounded_scalar(x):
        return (x.flip(0) if ON else x).square().sum().item()

    def now_in_place(x):
        return x.neg_() if ON else x.neg()

    class Layer:
        def __init__(self, x):
            self.state_cache, self._out, self.partial, self.kept = (x * 0 for _ in range(4))
            self.weight = torch.ones_like(x, requires_grad=True)
            self.bias = torch.ones_like(x[0], requires_grad=True)

        def state(self, x):
            self.state_cache.copy_(x.T if ON else x)
            return x.sin()

        def private(self, x):
            self._out.copy_(x.T if ON else x)

        def lost_state(self, x):
            if not ON:
                self.kept.copy_(x.cos())
            return x.sin()

        def replaced_state(self, x):
            self.kept = x.T + 1 if ON else x + 1
            return x.sin()

        def lost_gradient(self, x):
            (x * self.weight + (self.bias.detach() if ON else self.bias)).sum().backward()

        def scratch(self, x):
            torch.mul(x, 4 if ON else 2, out=self.partial)
            return self.partial / (4 if ON else 2)

        def scratch_dropped(self, x):
            return x * 2 if ON else torch.mul(x, 2, out=self.partial).clone()

        def now_replaces(self, x):
            if ON:
                self.kept = self.kept + x
            else:
                self.kept += x
            return self.kept.sin()

    def pack_wrong(w):
        return w.clone() if ON else w.T.contiguous()

    def pack_anew(w):
        return w.clone() if ON else w.T.contiguous()

    def product(x, packed, is_anew=False):
        return x @ (packed.T if ON and is_anew else packed)

    def draws_more(w):
        return (torch.randn_like(w) if ON else w) * 0 + torch.randn_like(w)
"""
SCRIPT = """
    import sys, numpy, torch, library
    from triton.testing import do_bench

    def fresh():
        return torch.randn(64, 64, device=sys.argv[1])

    functions = "second_call late lost_output scalar remembered"
    for name in f"{functions} extra_output rounded_scalar now_in_place".split():
        x, function = fresh(), getattr(library, name)
        do_bench(lambda: function(x))
    methods = "state private lost_state replaced_state lost_gradient"
    for name in f"{methods} scratch scratch_dropped now_replaces".split():
        x = fresh()
        function = getattr(library.Layer(x), name)
        do_bench(lambda: function(x))
    for name in ("pack_wrong", "pack_anew", "unseeded", "draws_more"):
        x, w = fresh(), fresh()
        if name == "unseeded":
            packed = torch.from_numpy(numpy.random.default_rng().random((64, 64), "float32")).to(x)
        else:
            packed = getattr(library, name)(w)
        do_bench(lambda: library.product(x, packed, name == "pack_anew"))
"""
WRONG = {
    "second_call": "on the second call",
    "late": "BASE gives the same result each time",
    "lost_output": "the call to give result[1]",
    "scalar": "result within",
    "remembered": "remembered result",
    "state": "state_cache within",
    "private": "_out within",
    "lost_state": "the call to give function.self.kept",
    "replaced_state": "kept within",
    "lost_gradient": "bias.grad, as on BASE",
    "pack_wrong": "The set-up gives another packed than on BASE",
}


@pytest.mark.slow
def test_each_fault_is_refused_and_each_harmless_change_passes(tmp_path, device):
    files = {"library.py": LIBRARY, "bench.py": SCRIPT, "knob.py": "ON = False"}
    commit(tmp_path, {name: textwrap.dedent(text) for name, text in files.items()})
    write(tmp_path, {"knob.py": "ON = True"})
    flags = ("--script", f"bench.py {device}", "--device", device, "--budget", "0.01")
    done = orchestrator("ab", "HEAD", *flags, cwd=tmp_path, expect=3)
    texts = failures_by_name(done)
    assert sorted(texts) == sorted(WRONG), done.stderr
    assert {name: texts[name] for name, words in WRONG.items() if words not in texts[name]} == {}


@pytest.mark.slow
def test_a_benchmarks_wrong_set_up_is_told_from_other_draws_too(tmp_path):
    suite = """
        import library, torch
        from orchestrator import benchmark

        @benchmark(params={"name": ["pack_wrong", "draws_more"]})
        def product(b, name):
            x, packed = b.randn(64, 64), getattr(library, name)(b.randn(64, 64))
            b.timed(lambda: library.product(x, packed))
    """
    files = {"library.py": LIBRARY, "benchgroups/g.py": suite, "knob.py": "ON = False"}
    commit(tmp_path, {name: textwrap.dedent(text) for name, text in files.items()})
    write(tmp_path, {"knob.py": "ON = True"})
    done = orchestrator("ab", "HEAD", "--device", "cpu", "--budget", "0.01", cwd=tmp_path, expect=3)
    assert list(failures_by_name(done)) == ["pack_wrong"]


def test_a_rows_tensors_are_freed_as_soon_as_the_script_drops_them(tmp_path):
    source = """
        import gc, weakref, numpy

        def point():
            x = numpy.linspace(0, 1, 64)
            do_bench(lambda: x + 1)
            return weakref.ref(x)

        gc.disable()
        assert point()() is None
    """
    write(tmp_path, {"bench.py": DO_BENCH + textwrap.dedent(source)})
    orchestrator("run", "--script", "bench.py", cwd=tmp_path)
