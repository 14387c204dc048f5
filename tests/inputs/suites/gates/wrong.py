"""Each of these must be refused."""

import dataclasses
import itertools
import types

import torch

from orchestrator import benchmark

SHARED = {}


@benchmark
def wrong_values(b):
    x = b.randn(64, 64)
    b.timed(lambda: x * 2.01)
    b.reference(lambda: x * 2)


@benchmark
def one_wrong_element(b):
    x = b.randn(3, 2**19)

    @b.timed
    def run():
        result = x + 1
        result[2, 12345] += 0.01
        return result

    b.reference(lambda: x + 1)


@benchmark
def slightly_scaled_bfloat16(b):
    x = b.randn(4096, dtype=torch.bfloat16)
    b.timed(lambda: x * 1.05)
    b.reference(lambda: x.clone())


@benchmark
def unwritten(b):
    x = b.randn(256)
    out = b.output(x * 2)
    b.timed(lambda: out)
    b.reference(lambda: x * 2)


@benchmark
def partly_written_integers(b):
    out = b.output(torch.zeros(100, dtype=torch.int32, device=b.device))

    @b.timed
    def run():
        out[:99] = 0
        return out

    b.reference(lambda: torch.zeros_like(out))


@benchmark
def fresh_memory_holds_the_answer(b):
    x = b.input(torch.randn(4096, device=b.device))

    @b.before_each
    def leave_the_answer_in_freed_memory():
        x * 2

    b.timed(lambda: torch.empty_like(x))
    b.reference(lambda: x * 2)


@benchmark
def remembers_its_result(b):
    x, memory = b.randn(256), []

    @b.timed
    def run():
        if not memory:
            memory.append(x * 2)
        return memory[0].clone()

    b.reference(lambda: x * 2)


@benchmark
def remembers_with_fixed_inputs(b):
    x, memory = b.input(torch.randn(256, device=b.device)), []

    @b.timed
    def run():
        if not memory:
            memory.append(x * 2)
        return memory[0]

    b.reference(lambda: x * 2)


@benchmark
def goes_wrong_late(b):
    x, calls = b.randn(256), itertools.count()
    b.timed(lambda: x * (2 if next(calls) < 300 else 3))
    b.reference(lambda: x * 2)


@benchmark
def changes_its_input(b):
    x = b.randn(256)
    b.timed(lambda: x.mul_(2))
    b.reference(lambda: x * 2)


@benchmark
def sorts_its_input(b):
    x = b.input(torch.randn(256, dtype=torch.float64, device=b.device))
    b.timed(lambda: x.copy_(x.sort().values).sum())
    b.reference(lambda: x.sum())


@benchmark
def baseline_changes_its_input(b):
    x = b.randn(256)
    b.timed(lambda: x * 2)
    b.reference(lambda: x * 2)
    b.baseline("rival")(lambda: x.mul_(2))


@benchmark
def baseline_changes_a_shared_input(b):
    x = b.input(SHARED.setdefault("x", torch.ones(256, device=b.device)))
    b.timed(lambda: x * 2)
    b.reference(lambda: x * 2)
    b.baseline("rival", mutates=[x])(lambda: x.mul_(2))


@benchmark
def zeros_for_a_wide_softmax(b):
    x = b.randn(10**6)
    b.timed(lambda: torch.zeros_like(x))
    b.reference(lambda: x.softmax(0))


@benchmark
def tolerance_that_zeros_would_pass(b):
    x = b.randn(10**6)
    b.timed(lambda: x.softmax(0))
    b.reference(atol=1e-3)(lambda: x.softmax(0))


@benchmark
def reference_all_nan(b):
    x = b.randn(256)
    b.timed(lambda: x * torch.nan)
    b.reference(lambda: x * torch.nan)


@benchmark
def returns_nothing(b):
    b.timed(lambda: None)
    b.reference(lambda: None)


@benchmark
def finite_for_infinite(b):
    x = b.randn(256)
    b.timed(lambda: x.masked_fill(x < 0, -1e30))
    b.reference(lambda: x.masked_fill(x < 0, -torch.inf))


@benchmark
def wrong_shape(b):
    x = b.randn(16, 16)
    b.timed(lambda: x.sum(1, keepdim=True))
    b.reference(lambda: x.sum(1))


@benchmark
def wrong_dtype(b):
    x = b.randn(16)
    b.timed(lambda: x.double())
    b.reference(lambda: x.clone())


@benchmark
def wrong_structure(b):
    x = b.randn(16)
    b.timed(lambda: {"sum": x.sum()})
    b.reference(lambda: {"sum": x.sum(), "max": x.max()})


@benchmark
def through_float16(b):
    x = b.randn(1024)
    b.timed(lambda: (x * 2).half().float())
    b.reference(lambda: x * 2)


@benchmark
def over_budget(b):
    x = b.randn(256)
    b.timed(allocations=1)(lambda: x * 2 + 1)
    b.reference(lambda: x * 2 + 1)


@benchmark
def allocates_inside_a_composite(b):
    x = b.randn(64, 64)
    out = b.output(torch.empty(64, device=b.device))
    b.timed(allocations=0)(lambda: torch.logsumexp(x, 1, out=out))
    b.reference(lambda: x.logsumexp(1))


@benchmark
def allocates_a_scalar(b):
    x = b.randn(64)
    out = b.output(torch.empty((), device=b.device))
    b.timed(allocations=0)(lambda: out.copy_(x.sum()))
    b.reference(lambda: x.sum())


@benchmark(params={"sign": [0, 1]})
def small_step(b, sign):
    weights, gradient = (b.randn(4096, dtype=torch.bfloat16) for _ in range(2))
    # Steps of one size, since a draw from the tail would exceed the tolerance by itself.
    b.timed(mutates=[weights])(lambda: weights.add_(gradient.sign(), alpha=sign * 0.011).detach())
    b.reference(lambda: weights - 0.011 * gradient.sign())


@benchmark
def keeps_its_momentum(b):
    weights = torch.nn.Parameter(torch.randn(256, device=b.device))
    weights.grad = torch.randn_like(weights)
    optimiser = torch.optim.SGD([weights], lr=0.1, momentum=0.9)

    def step():
        optimiser.step()
        return weights

    b.timed(mutates=[weights])(step)
    b.reference(step)


@benchmark
def wrong_field(b):
    x, Pair = b.randn(256), dataclasses.make_dataclass("Pair", ["total", "doubled"])
    b.timed(lambda: Pair(x.sum(), x * 3))
    b.reference(lambda: Pair(x.sum(), x * 2))


@benchmark
def opaque_result(b):
    b.timed(object)
    b.reference(object)


@benchmark
def small_step_in_a_view(b):
    weights, gradient = (b.randn(2, 4096, dtype=torch.bfloat16) for _ in range(2))
    b.timed(mutates=[weights])(lambda: weights[1])
    b.reference(lambda: weights[1] - 0.01 * gradient[1])


@benchmark
def wrong_beside_a_finite_mask(b):
    scores = b.randn(64, 64)
    padding = torch.arange(64, device=b.device) >= 8
    b.timed(lambda: (scores * 8).masked_fill(padding, -1e9))
    b.reference(lambda: scores.masked_fill(padding, -1e9))


@benchmark
def exponents_off_by_one(b):
    exponents = b.input(torch.randint(120, 130, (256,), dtype=torch.uint8, device=b.device))
    b.timed(lambda: (exponents + 1).view(torch.float8_e8m0fnu))
    b.reference(lambda: exponents.clone().view(torch.float8_e8m0fnu))


@benchmark
def tensors_in_a_namespace(b):
    x = b.randn(256)
    b.timed(lambda: types.SimpleNamespace(doubled=x * 2))
    b.reference(lambda: types.SimpleNamespace(doubled=x * 2))
