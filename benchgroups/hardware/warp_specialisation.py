"""A block loads tiles into shared memory and computes on them, with or without a split of roles."""

import torch

from orchestrator import Context, benchmark

from ._card import multiprocessors, random_words
from ._cuda import NEEDS, Kernel

THREADS = 256
TILES = 128  # for each block; a tile holds four words for each thread
STEPS = 64  # so that computing on a tile takes about as long as waiting for one
MULTIPLIER = 1664525  # of a linear congruential generator

SOURCE = """
__device__ __forceinline__ void scramble_into(uint4& sum, uint4 v, unsigned multiplier) {
    #pragma unroll
    for (int step = 0; step < STEPS; ++step) {
        v.x = v.x * multiplier + 1;  v.y = v.y * multiplier + 1;
        v.z = v.z * multiplier + 1;  v.w = v.w * multiplier + 1;
    }
    sum.x += v.x;  sum.y += v.y;  sum.z += v.z;  sum.w += v.w;
}

// Every warp loads, and then every warp computes, on words that another warp loaded.
extern "C" __global__ void uniform(const uint4* x, uint4* sums, int tiles, unsigned multiplier) {
    __shared__ uint4 tile[THREADS];
    const int me = threadIdx.x;
    x += blockIdx.x * tiles * THREADS;
    uint4 sum = {0, 0, 0, 0};
    #pragma unroll 1
    for (int t = 0; t < tiles; ++t) {
        tile[THREADS - 1 - me] = x[t * THREADS + THREADS - 1 - me];
        __syncthreads();
        scramble_into(sum, tile[me], multiplier);
        __syncthreads();
    }
    sums[blockIdx.x * THREADS + me] = sum;
}

// Half of the warps load the next tile while the other half compute on this one.
extern "C" __global__ void split(const uint4* x, uint4* sums, int tiles, unsigned multiplier) {
    __shared__ uint4 tile[2][THREADS];
    const int HALF = THREADS / 2, me = threadIdx.x % HALF;
    const bool produces = threadIdx.x >= HALF;
    x += blockIdx.x * tiles * THREADS;
    uint4 low = {0, 0, 0, 0}, high = {0, 0, 0, 0};
    #pragma unroll 1
    for (int t = 0; t <= tiles; ++t) {
        if (produces && t < tiles) {
            const uint4 first = x[t * THREADS + me], second = x[t * THREADS + HALF + me];
            tile[t & 1][me] = first;
            tile[t & 1][HALF + me] = second;
        } else if (!produces && t > 0) {
            scramble_into(low, tile[(t - 1) & 1][me], multiplier);
            scramble_into(high, tile[(t - 1) & 1][HALF + me], multiplier);
        }
        __syncthreads();
    }
    if (!produces) {
        sums[blockIdx.x * THREADS + me] = low;
        sums[blockIdx.x * THREADS + HALF + me] = high;
    }
}
"""


@benchmark(params={"roles": ["uniform", "split"]}, needs=NEEDS, processes=1)
def warp_specialisation(b: Context, roles: str) -> None:
    """With producers and consumers, the wait for DRAM overlaps the arithmetic."""
    blocks = multiprocessors(b)
    x = random_words(b, blocks, TILES, 4 * THREADS)
    sums = b.output(torch.empty(blocks, 4 * THREADS, dtype=torch.int32, device=b.device))
    launch = Kernel(SOURCE, roles, THREADS=THREADS, STEPS=STEPS)
    b.work(elements=x.numel())

    @b.timed(allocations=0)
    def kernel():
        launch(blocks, THREADS, x, sums, TILES, MULTIPLIER)
        return sums

    @b.reference
    def expected():
        value = x.long()
        for _ in range(STEPS):
            value = (value * MULTIPLIER + 1) & 0xFFFFFFFF
        return value.sum(1).int()
