"""Reads from shared memory, with the lanes of a warp spread over its 32 banks or piled on a few."""

import torch

from orchestrator import Context, benchmark

from ._card import multiprocessors, random_words
from ._cuda import NEEDS, Kernel

THREADS = 256
ROUNDS = 128
RUN = 32  # the consecutive words that a lane reads in each round

SOURCE = """
extern "C" __global__ void strided_reads(const int* table, int* sums, int stride, int rounds) {
    __shared__ int words[WORDS];
    for (int i = threadIdx.x; i < WORDS; i += blockDim.x) words[i] = table[i];
    __syncthreads();

    const volatile int* mine = words + threadIdx.x % 32 * stride;  // volatile keeps every read
    int sum = 0;
    #pragma unroll 1
    for (int round = 0; round < rounds; ++round) {
        #pragma unroll
        for (int i = 0; i < RUN; ++i) sum += mine[i];
    }
    sums[blockIdx.x * blockDim.x + threadIdx.x] = sum;
}
"""


def strided_reads(b: Context, stride: int) -> None:
    blocks, words = 8 * multiprocessors(b), 31 * stride + RUN
    table = random_words(b, words)
    sums = b.output(torch.empty(blocks * THREADS, dtype=torch.int32, device=b.device))
    launch = Kernel(SOURCE, "strided_reads", WORDS=words, RUN=RUN)
    # Words, not bytes: a roofline would hold bytes against DRAM.
    b.work(elements=sums.numel() * ROUNDS * RUN)

    @b.timed(allocations=0)
    def kernel():
        launch(blocks, THREADS, table, sums, stride, ROUNDS)
        return sums

    @b.reference
    def expected():
        by_lane = ROUNDS * table.unfold(0, RUN, stride).sum(1)
        return by_lane.int().repeat(sums.numel() // 32)


@benchmark(needs=NEEDS, processes=2)
def shared_bandwidth(b: Context) -> None:
    """Every lane reads a four-byte word from a bank of its own."""
    strided_reads(b, 1)


@benchmark(params={"stride": [2, 8, 32, 33]}, needs=NEEDS, processes=1)
def bank_conflicts(b: Context, stride: int) -> None:
    """A read is replayed gcd(stride, 32) times. A stride of 33 is the usual cure by padding."""
    strided_reads(b, stride)
