// The kernels of cuda_cpp.py's library. AFTER is 0 in the base's build, and 1 in the change's.
#include <cuda_fp16.h>
#include <cuda_runtime.h>
#include <mma.h>

constexpr int WIDTH = 48, TILE = 16, SIDE = 1024;

__global__ void __launch_bounds__(256, AFTER ? 8 : 1) smooth(const float* x, float* y, int rows) {
    int row = blockIdx.x * blockDim.x + threadIdx.x;
    float values[WIDTH];
#pragma unroll
    for (int i = 0; i < WIDTH; i++) values[i] = x[i * rows + row];
    for (int step = 0; step < 16; step++) {
#pragma unroll
        for (int i = 0; i < WIDTH; i++) values[i] = 0.5f * (values[i] + values[(i + 7) % WIDTH]);
    }
#pragma unroll
    for (int i = 0; i < WIDTH; i++) y[i * rows + row] = values[i];
}

__global__ void copy_bytes(const char* x, char* y) {
    size_t at = (blockIdx.x * blockDim.x + threadIdx.x) * 16;
#if AFTER
    for (int i = 0; i < 16; i++) y[at + i] = x[at + i];
#else
    *reinterpret_cast<int4*>(y + at) = *reinterpret_cast<const int4*>(x + at);
#endif
}

// One warp makes one tile of x @ x.
__global__ void square(const half* x, float* y) {
    int top = blockIdx.y * TILE, left = blockIdx.x * TILE;
#if AFTER
    for (int at = threadIdx.x; at < TILE * TILE; at += 32) {
        int row = top + at / TILE, column = left + at % TILE;
        float total = 0;
        for (int k = 0; k < SIDE; k++) total += float(x[row * SIDE + k]) * float(x[k * SIDE + column]);
        y[row * SIDE + column] = total;
    }
#else
    using namespace nvcuda::wmma;
    fragment<matrix_a, TILE, TILE, TILE, half, row_major> a;
    fragment<matrix_b, TILE, TILE, TILE, half, row_major> b;
    fragment<accumulator, TILE, TILE, TILE, float> total;
    fill_fragment(total, 0.0f);
    for (int k = 0; k < SIDE; k += TILE) {
        load_matrix_sync(a, x + top * SIDE + k, SIDE);
        load_matrix_sync(b, x + k * SIDE + left, SIDE);
        mma_sync(total, a, b, total);
    }
    store_matrix_sync(y + top * SIDE + left, total, SIDE, mem_row_major);
#endif
}

// It is the same on both sides and runs in every plant, so a cause that names it is false.
__global__ void bystander(float* y) { y[blockIdx.x * blockDim.x + threadIdx.x] += 1.0f; }

extern "C" void launch_smooth(const float* x, float* y, int size, cudaStream_t stream) {
    smooth<<<size / WIDTH / 256, 256, 0, stream>>>(x, y, size / WIDTH);
    bystander<<<size / 256, 256, 0, stream>>>(y);
}

extern "C" void launch_copy(const char* x, float* y, int size, cudaStream_t stream) {
    copy_bytes<<<size / 4 / 256, 256, 0, stream>>>(x, reinterpret_cast<char*>(y));
    bystander<<<size / 256, 256, 0, stream>>>(y);
}

extern "C" void launch_square(const half* x, float* y, int size, cudaStream_t stream) {
    square<<<dim3(SIDE / TILE, SIDE / TILE), 32, 0, stream>>>(x, y);
    bystander<<<size / 256, 256, 0, stream>>>(y);
}

extern "C" void launch_and_wait(const float*, float* y, int size, cudaStream_t stream) {
    cudaMemsetAsync(y, 0, size * sizeof(float), stream);
    bystander<<<size / 256, 256, 0, stream>>>(y);
    if (AFTER) cudaStreamSynchronize(stream);
}
