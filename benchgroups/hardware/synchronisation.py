"""The cost of waiting: the host for the card, one stream for another, and a warp for its block."""

import torch

from orchestrator import Context, benchmark

from ._card import multiprocessors, random_words
from ._cuda import NEEDS, Kernel

STEPS = 64  # kernels in a chain
THREADS = 256
ROUNDS = 1000  # of the barrier benchmark's exchange


def running_total(b: Context) -> tuple[torch.Tensor, torch.Tensor]:
    """Declares a chain of kernels that each add x to a total, and returns those two tensors."""
    x = random_words(b, 1024)
    b.work(elements=STEPS)

    @b.reference
    def expected():
        return STEPS * x

    return x, torch.zeros_like(x)


@benchmark(params={"on": ["nothing", "stream", "event"]}, needs="gpu", timer="wall", processes=1)
def host_wait(b: Context, on: str) -> None:
    """After each kernel the host waits, so that no launch overlaps the kernel before it."""
    x, total = running_total(b)
    stream, event = torch.cuda.current_stream(), torch.cuda.Event()

    @b.timed(allocations=0, mutates=[total])
    def chain():
        for _ in range(STEPS):
            total.add_(x)
            if on == "stream":
                stream.synchronize()
            elif on == "event":
                event.record(stream)
                event.synchronize()
        return total


@benchmark(params={"streams": [1, 2]}, needs="gpu", timer="wall", processes=1)
def stream_handoff(b: Context, streams: int) -> None:
    """The kernels take turns on several streams, and an event orders each after the one before."""
    x, total = running_total(b)
    home, event = torch.cuda.current_stream(), torch.cuda.Event()
    ring = [home, *(torch.cuda.Stream() for _ in range(streams - 1))]

    @b.timed(allocations=0, mutates=[total])
    def chain():
        for step in range(1, STEPS + 1):
            total.add_(x)
            if streams > 1:
                event.record(ring[(step - 1) % streams])
                following = ring[step % streams] if step < STEPS else home
                following.wait_event(event)
                torch.cuda.set_stream(following)
        return total


SOURCE = """
// Values go round each warp, so either barrier is enough. With two buffers a round needs only one.
extern "C" __global__ void pass_round(const int* x, int* out, int rounds) {
    __shared__ int slots[2][THREADS];
    const int me = threadIdx.x, neighbour = me / 32 * 32 + (me + 1) % 32;
    const int own = x[blockIdx.x * THREADS + me];
    int value = own;
    #pragma unroll 8
    for (int round = 0; round < rounds; ++round) {
        slots[round & 1][me] = value;
        if (WHOLE_BLOCK) __syncthreads(); else __syncwarp();
        value = own + slots[round & 1][neighbour];
    }
    out[blockIdx.x * THREADS + me] = value;
}
"""


@benchmark(params={"scope": ["warp", "block"]}, needs=NEEDS, processes=1)
def barrier(b: Context, scope: str) -> None:
    """The same exchange through shared memory, ordered by __syncwarp or by __syncthreads."""
    blocks = multiprocessors(b)
    x = random_words(b, blocks * THREADS // 32, 32)
    out = b.output(torch.empty_like(x))
    launch = Kernel(SOURCE, "pass_round", THREADS=THREADS, WHOLE_BLOCK=int(scope == "block"))
    b.work(elements=ROUNDS)

    @b.timed(allocations=0)
    def kernel():
        launch(blocks, THREADS, x, out, ROUNDS)
        return out

    @b.reference
    def expected():
        value = x
        for _ in range(ROUNDS):
            value = x + value.roll(-1, 1)
        return value
