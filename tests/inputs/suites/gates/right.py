"""Each of these must pass."""

import collections
import dataclasses

import numpy as np
import torch

from orchestrator import benchmark


@benchmark(params={"dtype": [torch.float16, torch.bfloat16, torch.float32, torch.float64]})
def another_summation_order(b, dtype):
    x = b.randn(128, 1024, dtype=dtype)
    b.timed(lambda: sum(x.view(128, 32, 32).sum(2).unbind(1)))
    b.reference(lambda: x.double().sum(1).to(dtype))


@benchmark(params={"dtype": [torch.float16, torch.float32]})
def wide_softmax(b, dtype):
    x = b.randn(10**6, dtype=dtype)
    b.timed(lambda: x.softmax(0))
    b.reference(lambda: x.double().softmax(0).to(dtype))


@benchmark
def infinities_and_some_nan(b):
    x = b.randn(256)
    b.timed(lambda: (x.relu().log(), x.sqrt()))
    b.reference(lambda: (x.clamp(min=0).log(), x**0.5))


@benchmark
def integers_and_booleans(b):
    x = b.input(torch.randint(2**60, (256,), device=b.device))
    odd = b.output(torch.empty(256, dtype=torch.bool, device=b.device))
    b.timed(lambda: {"next": x + 1, "odd": torch.eq(x % 2, 1, out=odd)})
    b.reference(lambda: {"odd": x & 1 == 1, "next": 1 + x})


@benchmark
def rightly_all_zero(b):
    out = b.output(torch.empty(256, device=b.device))
    b.timed(allocations=0)(out.zero_)
    b.reference(lambda: torch.zeros_like(out))


@benchmark
def not_contiguous(b):
    x = b.input(torch.randn(600, 1200, device=b.device)[:, ::2].T)
    out = b.output(torch.empty(600, 1200, device=b.device)[:, 1::2])
    b.timed(allocations=0)(lambda: torch.neg(x, out=out))
    b.reference(lambda: -x.contiguous())


@benchmark
def returns_a_view_of_an_unregistered_input(b):
    x = torch.randn(8, 4, device=b.device)
    b.timed(allocations=0)(lambda: x.T)
    b.reference(lambda: x.transpose(0, 1).clone())


@benchmark
def allocates_once_in_warm_up(b):
    x, buffers = b.randn(4096), []

    @b.timed(allocations=0)
    def run():
        if not buffers:
            buffers.append(torch.empty_like(x))
        return torch.mul(x, 2.0, out=buffers[0])

    b.reference(lambda: x * 2)


@benchmark
def keeps_a_bounded_history(b):
    x, recent = b.randn(4096), collections.deque(maxlen=100)

    @b.timed(allocations=1)
    def run():
        recent.append(x * 2)
        return recent[-1]

    b.reference(lambda: x * 2)


@benchmark
def backward_pass(b):
    x = b.input(torch.randn(64, 64, device=b.device, requires_grad=True))
    loss = x.sin().sum()

    @b.before_each
    def clear():
        x.grad = None

    @b.timed
    def backward():
        loss.backward(retain_graph=True)
        return x.grad

    b.reference(lambda: x.detach().cos())


@benchmark
def in_place_beside_a_baseline(b):
    x, y = b.randn(256), b.randn(256)
    b.timed(allocations=0, mutates=[x])(lambda: x.add_(y))
    b.reference(lambda: x + y)
    b.baseline("rival", mutates=[y])(lambda: y.add_(x))


@benchmark
def accumulates_into_a_cleared_output(b):
    x = b.randn(256)
    total = b.output(torch.empty_like(x))
    b.before_each(total.zero_)
    b.timed(allocations=0)(lambda: total.add_(x))
    b.reference(lambda: x.clone())


@benchmark
def set_up_reshapes_a_drawn_input(b):
    x = b.randn(256).abs_()
    b.timed(lambda: x.sqrt())
    b.reference(lambda: x.double().sqrt().float())


@benchmark
def complex_and_float8(b):
    x, narrow = b.randn(256, dtype=torch.complex64), b.randn(256, dtype=torch.float8_e4m3fn)
    b.timed(lambda: (torch.fft.fft(x), narrow.clone()))
    b.reference(lambda: (torch.fft.fft(x.cdouble()).cfloat(), narrow))


@benchmark
def a_number_from_item(b):
    x = b.randn(4096)
    b.timed(lambda: x.square().sum().item())
    b.reference(lambda: x.double().square().sum().item())


@benchmark
def reference_in_numpy(b):
    x = b.randn(256)
    b.timed(lambda: x.exp())
    b.reference(lambda: np.exp(x.cpu().numpy()))


@benchmark
def arrays_and_lists(b):
    array, numbers = b.input(np.random.rand(100)), b.input([3, 1, 2])

    @b.timed(mutates=[array, numbers])
    def run():
        assert numbers == [3, 1, 2]
        array.sort()
        numbers.sort()
        return array, numbers

    b.reference(lambda: (np.sort(array), [1, 2, 3]))


@benchmark
def restores_the_flags_that_it_sets(b):
    @b.timed
    def run():
        with torch.backends.cudnn.flags(enabled=False), torch.no_grad():
            return torch.ones(3, device=b.device)

    b.reference(lambda: torch.ones(3))


@benchmark
def small_step_rounded_another_way(b):
    weights, gradient = (b.randn(4096, dtype=torch.bfloat16) for _ in range(2))
    b.timed(mutates=[weights])(lambda: weights.sub_(gradient, alpha=0.01))
    b.reference(lambda: weights - 0.01 * gradient)


@benchmark
def optimiser_with_its_state_restored(b):
    weights = torch.nn.Parameter(torch.randn(256, device=b.device))
    weights.grad = torch.randn_like(weights)
    optimiser = torch.optim.AdamW([weights])

    def step():
        optimiser.step()
        return weights, optimiser.state

    step()
    b.timed(mutates=[weights, optimiser.state])(step)
    b.reference(step)


@benchmark
def dataclass_of_tensors(b):
    x, Pair = b.randn(256), dataclasses.make_dataclass("Pair", ["total", "doubled"])
    b.timed(lambda: Pair(x.exp().sum(), x * 2))
    b.reference(lambda: Pair(x.exp().flip(0).sum(), x + x))


@benchmark
def update_of_only_rounding_with_a_stated_tolerance(b):
    rows = torch.nn.functional.normalize(torch.randn(64, 64, device=b.device))
    b.timed(mutates=[rows])(lambda: rows.mul_(rows.square().sum(1, keepdim=True).rsqrt()))
    b.reference(rtol=1e-4)(lambda: torch.nn.functional.normalize(rows.double()).float())


@benchmark
def entries_replaced_in_a_container(b):
    new = b.randn(4, 8)
    Cache = dataclasses.make_dataclass("Cache", ["layers", "length"])
    state = {"cache": Cache([b.randn(4, 8)], 4), "steps": 0}

    def extend():
        cache = state["cache"]
        cache.layers[0] = torch.cat([cache.layers[0], new])
        cache.length += 4
        state["steps"] += 1
        return state

    b.timed(mutates=[state])(extend)
    b.reference(extend)


@benchmark
def rounding_beside_a_finite_mask(b):
    x = b.randn(64, 256)
    padding = torch.arange(64, device=b.device) >= 8
    b.timed(lambda: (x @ x.T).masked_fill(padding, -1e9))
    b.reference(lambda: (x.double() @ x.double().T).float().masked_fill(padding, -1e9))


@benchmark
def jagged_and_packed_tensors(b):
    sequences = [torch.randn(length, 16, device=b.device) for length in (3, 9)]
    batch = b.input(torch.nested.nested_tensor(sequences, layout=torch.jagged))
    packed = b.input(torch.randint(256, (64,), dtype=torch.uint8, device=b.device))
    b.timed(lambda: (batch * 2, (~packed).view(torch.float4_e2m1fn_x2)))
    b.reference(lambda: (batch + batch, (255 - packed).view(torch.float4_e2m1fn_x2)))
