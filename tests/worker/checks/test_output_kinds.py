"""What counts as an output of a call with no reference, tried on small changes of many kinds.

Each function of a library is a set-up that returns the call. Its name says whether the change that
`ON` makes is right or wrong.
"""

import os
import re
import subprocess
import textwrap
import threading
from types import SimpleNamespace

import numpy
import pytest
import torch
from helpers.harness import orchestrator
from helpers.repositories import commit, write
from helpers.suite_runs import failures_by_name

from orchestrator.worker.checks.against_base import scratch_space, whole_numbers
from orchestrator.worker.runtime import Runtime

HEAD = """
import ctypes, functools, os, sys, time, types, numpy, torch
from knob import ON

torch.set_default_device(sys.argv[1])

def randn(*shape):
    return torch.randn(*shape or (64, 64))

def warmed(call):
    call()
    return call
"""
SCRIPT = """
import functools, library, torch
from triton.testing import do_bench

for name in {names}:
    torch.manual_seed(0)
    do_bench(functools.partial(getattr(library, name)()))
"""
WHOLE_NUMBERS = """
    FUNCTIONS = []

    def remembering(function, copy=lambda result: result, key=id):
        results = {}

        def cached(value):
            if key(value) not in results:
                results[key(value)] = function(value)
            return copy(results[key(value)])

        FUNCTIONS.append(cached if ON else function)
        number = len(FUNCTIONS) - 1
        return lambda value: FUNCTIONS[number](value)

    def wrong_ids():
        return functools.partial(remembering(lambda ids: ids % 7), torch.randint(99, (8, 64)))

    def wrong_copy_of_a_histogram():
        function = remembering(torch.bincount, torch.clone)
        return functools.partial(function, torch.randint(99, (512,)))

    def wrong_offsets():
        return functools.partial(remembering(torch.diff), torch.tensor([0, 5, 7, 20, 64]))

    def wrong_equal_lengths():
        return functools.partial(remembering(lambda n: n.cumsum(0)), torch.full((16,), 64))

    def wrong_array():
        return functools.partial(remembering(numpy.sort, numpy.copy), numpy.arange(512) * 79 % 99)

    def wrong_pair_of_arrays():
        ids, offsets = numpy.arange(512) * 79 % 99, numpy.arange(512) % 7
        function = remembering(lambda pair: pair[0] + pair[1], numpy.copy)
        return functools.partial(function, (ids, offsets))

    def through_an_extension(ids):
        out, at = torch.empty_like(ids), ctypes.c_void_p
        EXTENSION.square(at(ids.data_ptr()), at(out.data_ptr()), len(ids))
        return out

    EXTENSION = ctypes.CDLL(os.environ["EXTENSION"])

    def wrong_copy_of_what_an_extension_gave():
        function = remembering(through_an_extension, torch.clone)
        return functools.partial(function, torch.randint(99, (512,), device="cpu"))

    def right_extension():
        return functools.partial(through_an_extension, torch.randint(99, (512,), device="cpu"))

    def right_arrays_that_end_the_process_if_changed():
        lengths = numpy.array([1, 2, 9, 30])
        return lambda: lengths * 2 if lengths.tolist() == [1, 2, 9, 30] else os.abort()

    def right_keyed_by_shape():
        function = remembering(lambda ids: torch.arange(len(ids)), key=len)
        return functools.partial(function, torch.randint(99, (512,)))

    def right_kept_metadata():
        x, offsets, function = randn(4), torch.tensor([0, 5, 7, 20, 64]), remembering(torch.diff)
        return lambda: x * function(offsets)

    def right_kernel_that_dies_on_other_lengths():
        lengths, offsets = torch.tensor([1, 2, 9, 30]), torch.tensor([0, 1, 3, 12, 42])

        def call():
            if lengths.tolist() != [1, 2, 9, 30] or offsets.tolist() != [0, 1, 3, 12, 42]:
                os.abort()
            return lengths * 2

        return call
"""
SCRATCH = """
    # It has no file, so it is one step, like a function of an extension.
    exec('''def opaque(x, work, reads_back):
        work.copy_(x.flip(0) if ON else x)
        return (work.flip(0) if ON else work).sin() if reads_back else x.sin()''')

    def right_opaque_scratch():
        return functools.partial(opaque, randn(256, 256), torch.empty(256, 256), True)

    def wrong_opaque_output():
        return functools.partial(opaque, randn(256, 256), torch.empty(256, 256), False)

    def wrong_output_that_only_base_reads_back():
        return functools.partial(opaque, randn(256, 256), torch.empty(256, 256), not ON)

    exec('''def waiting(x, flags):
        flags.fill_(1 + ON)
        while not flags.all():
            pass
        return x.sin()''')

    def right_flags_that_are_waited_for():
        return functools.partial(waiting, randn(), torch.zeros(2**16, dtype=int, device="cpu"))

    def right_array_as_scratch():
        x, work = numpy.linspace(0, 1, 512), numpy.zeros(512)
        return warmed(lambda: numpy.multiply(x, 2 + 2 * ON, out=work) / (2 + 2 * ON))

    def right_scratch_dropped():
        x, work = numpy.linspace(0, 1, 512), numpy.zeros(512)
        return lambda: (x * x if ON else numpy.square(x, out=work)).sum()

    def wrong_output_that_is_read_on_the_way():
        x, out = numpy.linspace(0, 1, 512), numpy.zeros(512)

        def call():
            total = numpy.exp(x, out=out).sum()
            numpy.divide(out, 1 if ON else total, out=out)
            return total

        return call

    def wrong_residual_lost():
        x, residual = randn(), randn()
        return lambda: (residual + x if ON else residual.add_(x)).softmax(-1)

    def wrong_slot_of_a_cache():
        key, query, cache = randn(64), randn(64), randn(32, 64)

        def call():
            cache[20 + ON] = key
            return (torch.cat([cache[:20], key[None]]) if ON else cache[:21]) @ query

        return call

    def right_state_in_another_layout():
        x, query, state = randn(), randn(64), torch.zeros(64, 64)
        return lambda: state.add_(x.T) @ query if ON else query @ state.add_(x)

    def wrong_state():
        x, query, state = randn(), randn(64), torch.zeros(64, 64)

        def call():
            new = state + x
            state.copy_(new.T if ON else new)
            return query @ new

        return call
"""
PLACES = """
    def wrong_attribute_of_the_result():
        x = randn()
        return lambda: types.SimpleNamespace(first=x.sin(), second=x * (1 + ON))

    def wrong_attribute_that_the_call_sets():
        x, layer = randn(), types.SimpleNamespace(loss=None)

        def call():
            layer.loss = x.var() * (1 + ON)
            return x.sin()

        return call

    def right_table_that_is_made_once():
        x, layer = randn(), types.SimpleNamespace(table=None)

        def call():
            if layer.table is None:
                layer.table = torch.arange(64.0) * (1 + ON)
            return x * layer.table / (1 + ON)

        return call

    def wrong_result_kept_in_the_warm_up():
        x, kept = randn(), []

        def call():
            kept[:] = kept or [x.sin()] if ON else []
            return kept[0] if ON else x.sin()

        return warmed(call)

    def wrong_weight_overwritten():
        x, weight = randn(), randn()
        return lambda: x @ (weight.mul_(0.5) if ON else weight * 0.5)

    def right_spare_buffer_used():
        x, spare = randn(), randn()
        return lambda: torch.mul(x, 2, out=spare if ON else None).sin()

    def wrong_out_ignored():
        x, out = randn(), randn()
        return lambda: torch.sin(x, out=None if ON else out)

    def sine(x, out=None):
        return torch.sin(x, out=None if ON else out)

    def wrong_out_of_an_object_ignored():
        tensors = types.SimpleNamespace(x=randn(), out=randn())
        return lambda: sine(tensors.x, out=tensors.out)

    def right_buffer_of_a_layer_no_longer_used():
        x, layer = randn(), types.SimpleNamespace(buffer=randn())
        return lambda: sine(x) if ON else sine(x, layer.buffer)

    def right_input_no_longer_overwritten():
        x = randn()
        return lambda: x.neg() if ON else x.neg_()

    def wrong_flat_codes():
        x, codes = randn(512), torch.zeros(512, dtype=torch.int8)

        def call():
            codes.copy_(x * (9 + ON))
            return x.amax()

        return call

    def wrong_whole_numbers_in_a_warmed_buffer():
        ids, out = torch.randint(99, (512,)), torch.zeros(512, dtype=int)
        return warmed(lambda: (torch.add(ids, ON, out=out), ids.max())[1])

    def right_table_in_another_layout():
        ids, table = torch.randint(8, (512,)), torch.arange(64).view(8, 8)
        table = table.T.contiguous() if ON else table
        return lambda: table[3, ids] if ON else table[ids, 3]

    def rubbish():
        return torch.tensor(numpy.random.default_rng().random((32, 64), "float32"))

    def right_slot_among_rubbish():
        key, cache = randn(64), rubbish()
        return lambda: cache.__setitem__(3, key)

    def wrong_slot_among_rubbish():
        key, cache = randn(64), rubbish()
        return lambda: cache.__setitem__(3 + ON, key)

    def right_padding_cleared():
        x = randn(60, 64)

        def call():
            out = torch.zeros(64, 64) if ON else torch.empty(64, 64)
            out[:60] = x
            return out

        return call
"""
NUMBERS = """
    def wrong_scale_of_dropout():
        x = randn(256, 256)
        return lambda: x * (torch.rand_like(x) > 0.2) / (1 if ON else 0.8)

    def right_dropout_from_other_draws():
        x = randn(256, 256)
        return lambda: x * (torch.rand_like(x) > 0.2) / 0.8 if ON else torch.dropout(x, 0.2, True)

    def wrong_step_of_a_recurrence():
        x, layer = randn(), types.SimpleNamespace(state=randn())

        def call():
            layer.state = layer.state * 0.9 + x * (1 + ON)
            return layer.state.tanh()

        return call

    def wrong_decay_dropped():
        weight = torch.nn.Parameter(randn())
        weight.grad = randn()
        optimiser = torch.optim.AdamW([weight], weight_decay=0 if ON else 0.01)
        return lambda: optimiser.step()

    def warmed_step(**options):
        x, weight = randn(), torch.nn.Parameter(randn() / 8)
        optimiser = torch.optim.Adam([weight], **options)

        def step():
            optimiser.zero_grad()
            (x @ weight).square().mean().backward()
            optimiser.step()

        return warmed(step)

    def wrong_beta2():
        weight = torch.nn.Parameter(randn() / 8)
        weight.grad = randn()
        optimiser = torch.optim.Adam([weight], betas=(0.9, 0.99 if ON else 0.999))
        return warmed(lambda: optimiser.step())

    def wrong_beta2_in_a_training_step():
        return warmed_step(betas=(0.9, 0.99 if ON else 0.999))

    def right_training_step_fused():
        return warmed_step(fused=ON)

    def right_own_time_beside_a_result():
        x = randn()

        def call():
            start = time.perf_counter()
            time.sleep(0.001 if ON else 0.011)
            return x.sin(), round(time.perf_counter() - start, 2)

        return call

    def wrong_number_beside_its_own_time():
        x = randn()
        return lambda: (x.square().mean().item() * (1 + ON), time.time() - time.time())

    def wrong_running_total_that_is_logged():
        x, layer = randn(), types.SimpleNamespace(total=0.0)

        def call():
            time.time()
            layer.total += x.square().mean().item() * (1 + ON)
            return x.sin(), layer.total

        return call

    def right_optimiser_fused():
        weight = torch.nn.Parameter(randn())
        weight.grad = randn()
        optimiser = torch.optim.AdamW([weight], fused=ON)
        return lambda: optimiser.step()

    def right_gradient_that_is_only_noise():
        x = randn().requires_grad_()
        return lambda: (x.exp() / x.exp().sum(1, True) if ON else x.softmax(1)).sum().backward()

    def normalised_with_gradient(saves_result, factor=1):
        class Norm(torch.autograd.Function):
            @staticmethod
            def forward(ctx, x):
                scale = (x.float().square().sum(1, True) + 1e-6).rsqrt()
                y = x.float() * scale
                ctx.save_for_backward(y.to(x.dtype) if saves_result else y, scale)
                return y.to(x.dtype)

            @staticmethod
            def backward(ctx, gradient):
                y, scale = ctx.saved_tensors
                y, gradient = y.float(), gradient.float()
                return (gradient - factor * (gradient * y).sum(1, True) * y) * scale

        x = randn(64, 2048).bfloat16().requires_grad_()
        return lambda: Norm.apply(x).backward(x)

    def right_gradient_that_is_coarser_noise():
        return normalised_with_gradient(saves_result=ON)

    def wrong_gradient_where_base_has_only_noise():
        return normalised_with_gradient(saves_result=ON, factor=0.98 if ON else 1)

    def right_ties_broken_otherwise():
        x = randn(256, 2048).bfloat16()
        return lambda: 2047 - x.flip(1).argmax(1) if ON else x.argmax(1)

    def wrong_tail_left_out():
        x = randn(512, 512).bfloat16()
        return lambda: x[:, : 512 - 4 * ON].argmax(1)

    def right_item_dropped():
        x = randn()
        return lambda: x.square().mean() if ON else x.square().mean().item()

    def right_another_nan():
        x = randn()
        return lambda: torch.full_like(x, -torch.nan if ON else torch.nan)
"""
SUMS_AND_TEXT = """
    def reordered_sum(x):
        return x.view(256, -1).sum(0).sum() if ON else x.sum()

    def centred():
        x = randn(2**16)
        return x - x.mean()

    def right_sum_that_cancels():
        return functools.partial(reordered_sum, centred())

    def right_number_that_cancels():
        x = centred()
        return lambda: reordered_sum(x).item()

    def right_number_that_cancels_in_16_bits():
        x = randn(256, 256).half()
        return lambda: reordered_sum((x - x.mean(1, True)).float() * (1 + ON / 2**20)).item()

    def right_sum_that_is_zero_on_base():
        half = randn(2**15)
        x = torch.cat([half, -half])
        return lambda: x.cumsum(0)[-2] + x[-1] + 1e-6 if ON else x.view(2, -1).sum(0).sum()

    def in_turn(x):
        return torch.tensor(numpy.cumsum(x.cpu().numpy(), 0, "float32")[-1])

    def right_terms_added_one_by_one():
        # These leave about 150 yardsticks of noise, where few terms are allowed 64.
        x = torch.tensor(numpy.random.default_rng(2).standard_normal(2**20, "float32"))
        x -= x.mean()
        return lambda: in_turn(x) if ON else x.sum()

    def right_columns_added_one_by_one():
        x = randn(8192, 64)
        x -= x.mean(0)
        return lambda: in_turn(x) if ON else x.sum(0)

    def right_sum_in_another_order_each_time():
        x, shuffle = centred(), numpy.random.default_rng().permutation
        return lambda: x[torch.tensor(shuffle(len(x)))].sum() if ON else x.sum()

    def wrong_row_left_out_of_columns_that_cancel():
        x = randn(8192, 64)
        x -= x.mean(0)
        return lambda: x[int(ON) :].sum(0)

    def wrong_sum_that_cancels_only_at_first():
        x, calls = centred(), iter(range(10**9))
        return lambda: x.sum() + (ON and next(calls) > 0)

    def wrong_term_left_out_of_a_sum_that_cancels():
        x = centred()
        return lambda: x[int(ON) :].sum().item()

    def wrong_mean_loss():
        x = randn()
        return lambda: x.square().sum() / (x.numel() - 4 * ON)

    def wrong_text():
        x = randn()
        return lambda: [f"token {x.argmax() + ON}"]

    def right_label_beside_a_tensor():
        x = randn()
        return lambda: (x.sin(), f"version {ON}")

    def wrong_cache_keyed_by_a_broadcast_input():
        function = functools.cache(torch.sin) if ON else torch.sin
        return functools.partial(function, randn(64).expand(64, 64))

    def by_id(function):
        results = {}
        return lambda x: results.setdefault(id(x), function(x)) if ON else function(x)

    def wrong_cache_keyed_by_a_broadcast_part():
        return functools.partial(by_id(torch.sin), randn()[3].expand(64, 64))

    def wrong_cache_keyed_by_a_broadcast_array():
        x = numpy.broadcast_to(numpy.linspace(0, 1, 64), (64, 64))
        return functools.partial(by_id(numpy.sin), x)

    def right_broadcast_array():
        x = numpy.broadcast_to(numpy.linspace(0, 1, 64), (64, 64))
        return lambda: numpy.tile(numpy.sin(x[0]), (64, 1)) if ON else numpy.sin(x)

    def right_broadcast_input():
        x = randn(64).expand(64, 64)
        return lambda: x[0].sin().repeat(64, 1) if ON else x.sin()
"""
KERNELS = """
    import triton, triton.language as tl

    @triton.jit
    def kernel(x, work, out, factor, READS_BACK: tl.constexpr):
        at = tl.program_id(0) * 1024 + tl.arange(0, 1024)
        value = tl.load(x + at) * factor
        tl.store(work + at, value)
        tl.debug_barrier()
        if READS_BACK:
            value = tl.load(work + at, volatile=True).to(tl.float32)
        tl.store(out + at, value / factor)

    def launch(x, work, reads_back):
        out = torch.empty_like(x)
        kernel[(len(x),)](x, work, out, 2.0 + 2 * ON, reads_back)
        return out

    def right_scratch_within_a_kernel():
        return functools.partial(launch, randn(1024, 1024), torch.empty(1024, 1024), True)

    def wrong_second_output_of_a_kernel():
        return functools.partial(launch, randn(1024, 1024), torch.empty(1024, 1024), False)

    def launch_on_whole_numbers(reads_back):
        x = torch.randint(1, 99, (1024, 1024)).float()
        return functools.partial(launch, x, torch.empty_like(x, dtype=torch.int32), reads_back)

    def right_scratch_of_whole_numbers():
        return launch_on_whole_numbers(True)

    def wrong_second_output_of_whole_numbers():
        return launch_on_whole_numbers(False)
"""


@pytest.fixture
def extension(tmp_path_factory, monkeypatch):
    library = tmp_path_factory.mktemp("extension") / "libsquare.so"
    source = "void square(long* x, long* out, int n) { while (n--) out[n] = x[n] * x[n]; }"
    command = ["cc", "-shared", "-fPIC", "-xc", "-o", library, "-"]
    subprocess.run(command, input=source, text=True, check=True)
    monkeypatch.setenv("EXTENSION", str(library))


def failures_of(source, tmp_path, device, note=""):
    """Asserts that exactly the wrong changes fail, and gives what was said of each."""
    library = HEAD + textwrap.dedent(source)
    names = re.findall(r"^def ((?:right|wrong)_\w+)", library, re.MULTILINE)
    script = SCRIPT.format(names=names)
    commit(tmp_path, {"library.py": library, "bench.py": script, "knob.py": "ON = False"})
    write(tmp_path, {"knob.py": "ON = True"})
    flags = ("--script", f"bench.py {device}", "--device", device, "--quick", "--budget", "0.01")
    done = orchestrator("ab", "HEAD", *flags, "--advisory", "all", cwd=tmp_path, expect=3)
    texts = failures_by_name(done)
    assert set(texts) == {name for name in names if name.startswith("wrong")}, done.stderr
    assert "not checked" not in done.stderr
    assert note in done.stdout + done.stderr
    return texts


@pytest.mark.slow
def test_a_result_that_is_remembered_for_whole_numbers_is_refused(tmp_path, device, extension):
    for text in failures_of(WHOLE_NUMBERS, tmp_path, device).values():
        assert "gate:     remembered result" in text


@pytest.mark.slow
def test_scratch_space_is_told_from_outputs_and_state_whoever_writes_it(tmp_path, device):
    for text in failures_of(SCRATCH, tmp_path, device).values():
        assert "gate:     result" in text


@pytest.mark.slow
def test_outputs_are_found_wherever_the_call_leaves_them(tmp_path, device):
    texts = failures_of(PLACES, tmp_path, device)
    assert "gate:     changed input" in texts["wrong_weight_overwritten"]
    assert "the call to fill out" in texts["wrong_out_ignored"]


@pytest.mark.slow
def test_randomness_noise_and_ties_are_told_from_faults(tmp_path, device):
    texts = failures_of(NUMBERS, tmp_path, device)
    assert "the root mean square of result" in texts["wrong_scale_of_dropout"]


@pytest.mark.slow
def test_sums_that_cancel_text_and_broadcast_inputs_are_judged(tmp_path, device):
    texts = failures_of(SUMS_AND_TEXT, tmp_path, device, note="result is only rounding noise")
    assert "gate:     remembered result" in texts["wrong_cache_keyed_by_a_broadcast_input"]


APART = """
import functools, types, numpy
from knob import ON

ballast = bytes(range(256)) * 2**19
x, ids = numpy.linspace(0, 1, 2**16), numpy.arange(512) * 79 % 99

# It has no file, so it is one step, like a function of an extension.
exec('''def opaque(x, work, reads_back, writes=True):
    if not writes:
        return numpy.sin(x)
    numpy.multiply(x, 2 + 2 * ON, out=work)
    return numpy.sin(work / (2 + 2 * ON) if reads_back else x)''')

def with_work(**options):
    return functools.partial(opaque, x, numpy.zeros(2**16), **options)

def kept(function):
    result = function(ids)
    return functools.partial(lambda ids: result.copy() if ON else function(ids), ids)

out = numpy.zeros(2**16)
CALLS = {
    "right_scratch": with_work(reads_back=True),
    "right_scratch_dropped": with_work(reads_back=True, writes=not ON),
    "right_keyed_by_shape": kept(lambda ids: numpy.arange(len(ids))),
    "wrong_output": with_work(reads_back=False),
    "wrong_remembered": kept(numpy.sort),
    "wrong_out_ignored": lambda x=x, out=out: numpy.sin(x, None if ON else out),
}
"""
APART_SOURCES = {
    "benchgroups/g.py": """
        from orchestrator import benchmark

        @benchmark(params={{"name": {names}}})
        def kernel(b, name):
            import library
            b.timed(library.CALLS[name])
    """,
    "bench.py": """
        import library
        from triton.testing import do_bench

        for name in {names}:
            do_bench(library.CALLS[name])
    """,
}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("file", "flags"),
    [
        ("benchgroups/g.py", ["--max-memory", "300M"]),
        ("bench.py", ["--max-memory", "450M", "--script", "bench.py"]),
    ],
)
def test_sides_that_run_apart_are_checked_as_closely(tmp_path, file, flags):
    names = re.findall(r'"((?:right|wrong)_\w+)"', APART)
    source = textwrap.dedent(APART_SOURCES[file]).format(names=names)
    commit(tmp_path, {file: source, "library.py": APART, "knob.py": "ON = False"})
    write(tmp_path, {"knob.py": "ON = True"})
    flags = (*flags, "--device", "cpu", "--quick", "--budget", "0.01", "--advisory", "all")
    done = orchestrator("ab", "HEAD", *flags, cwd=tmp_path, expect=3)
    said = done.stdout + done.stderr
    assert "host memory" in said and "so it is scratch space" in said
    gates = {name: re.findall("gate: +(.*)", text) for name, text in failures_by_name(done).items()}
    assert gates == {
        "wrong_output": ["result"],
        "wrong_out_ignored": ["result"],
        "wrong_remembered": ["remembered result"],
    }, said


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two cores")
def test_a_tensor_is_cleared_from_another_core_than_the_one_that_calls(request):
    usual, work = os.sched_getaffinity(0), numpy.ones(8)
    request.addfinalizer(lambda: os.sched_setaffinity(0, usual))
    os.sched_setaffinity(0, own := {min(usual)})
    earlier = set(threading.enumerate())
    cores = Runtime.other_cores(SimpleNamespace(setup=SimpleNamespace(compile_cores=usual)))
    with scratch_space._zeroed_all_the_while(work, cores):
        while work.all():
            pass
        (thread,) = set(threading.enumerate()) - earlier
        assert os.sched_getaffinity(thread.native_id).isdisjoint(own)
    assert os.sched_getaffinity(0) == own


@pytest.mark.gpu
def test_scratch_space_within_one_kernel_is_told_from_its_second_output(tmp_path):
    failures_of(KERNELS, tmp_path, "cuda")


@pytest.mark.parametrize("convert", [torch.tensor, numpy.array])
@pytest.mark.parametrize(
    ("before", "how", "after"),
    [
        ([3, 1, 2], "reversed", [2, 1, 3]),
        ([0, 5, 7, 20], "reversed", [0, 13, 15, 20]),
        ([[0, 1, 9], [70, 50, 60]], "reversed", [[9, 1, 0], [60, 50, 70]]),
        ([False, False, True], "reversed", [True, False, False]),
        ([0, 4, 8, 12, 16], "with repeats", [0, 0, 8, 8, 16]),
        ([64, 64], "with repeats", [32, 32]),
        (9, "with repeats", 4),
    ],
)
def test_whole_numbers_keep_their_range_and_offsets_their_order(convert, before, how, after):
    value = convert(before)
    whole_numbers.rearrange([value, value[...]], how)
    assert value.tolist() == after
