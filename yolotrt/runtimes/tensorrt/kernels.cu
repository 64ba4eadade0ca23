// The two kernels around the engine. kernels.py puts the model's constants before this text.

struct alignas(16) Tap { int first, second; float near, far; };  // `first` is -1 in the margin

struct Picture {  // the pixels follow it in memory
    long long origin, row, column, channel;  // in bytes: the first red value, and three strides
    Tap columns[WIDTH], rows[HEIGHT];
};

struct Settings {  // all that may change between replays of the CUDA graph
    float floor;
    int pictures;
    long long capacity;
    unsigned* picks;  // host memory: the count, then for each pick its number and its row
    const void* heads[HEADS];
    const Picture* picture[BATCH];
};

__device__ void store(float* to, float x) { *to = x; }
__device__ void store(half* to, float x) { asm("cvt.rn.f16.f32 %0, %1;" : "=h"(*to) : "f"(x)); }
__device__ void store(signed char* to, float x) { *to = max(min(__float2int_rn(x), 127), -128); }

// A byte over 255, correctly rounded, without a division.
__device__ float level(unsigned char byte) {
    return fmaf(byte, 0x1.010102p-8f, __fmul_rn(byte, -0x1.fdfdfep-33f));
}

// Rounded after each step, as Darknet's is.
__device__ float blend(Tap tap, float first, float second) {
    return __fadd_rn(__fmul_rn(tap.near, first), __fmul_rn(tap.far, second));
}

__device__ float across(const unsigned char* row, long long stride, Tap x) {
    return blend(x, level(__ldg(row + x.first * stride)), level(__ldg(row + x.second * stride)));
}

// The letterbox and the stem's convolution. A block makes 32 x 8 cells, one a thread.
extern "C" __global__ void __launch_bounds__(256) prepare(const Settings* settings, Value* output) {
    constexpr int TILE_X = 31 * STRIDE + SIZE, TILE_Y = 7 * STRIDE + SIZE;
    __shared__ float tile[CHANNELS][TILE_Y][TILE_X];
    if (blockIdx.z >= settings->pictures) return;
    const Picture* picture = settings->picture[blockIdx.z];
    const long long row = picture->row, column = picture->column, channel = picture->channel;
    const unsigned char* pixels = (const unsigned char*)(picture + 1) + picture->origin;

    for (int i = threadIdx.y * 32 + threadIdx.x; i < TILE_X * TILE_Y; i += 256) {
        const int x = blockIdx.x * 32 * STRIDE - PADDING + i % TILE_X;
        const int y = blockIdx.y * 8 * STRIDE - PADDING + i / TILE_X;
        const bool inside = x >= 0 && x < WIDTH && y >= 0 && y < HEIGHT;
        const Tap h = picture->columns[inside ? x : 0], v = picture->rows[inside ? y : 0];
        float value[CHANNELS];
        for (int c = 0; c < CHANNELS; ++c) value[c] = inside ? FILL : 0.f;
        if (inside && h.first >= 0 && v.first >= 0)
            for (int c = 0; c < CHANNELS; ++c)
                value[c] = blend(v, across(pixels + c * channel + v.first * row, column, h),
                                 across(pixels + c * channel + v.second * row, column, h));
        for (int c = 0; c < CHANNELS; ++c) tile[c][i / TILE_X][i % TILE_X] = value[c];
    }
    __syncthreads();

    constexpr int TAPS = CHANNELS * SIZE * SIZE;
    float window[TAPS];
#pragma unroll
    for (int t = 0; t < TAPS; ++t)
        window[t] = tile[t / (SIZE * SIZE)][threadIdx.y * STRIDE + t / SIZE % SIZE]
                        [threadIdx.x * STRIDE + t % SIZE];
    alignas(16) Value cell[FILTERS];
#pragma unroll
    for (int f = 0; f < FILTERS; ++f) {  // unrolled, the weights become immediate operands
        float x = BIAS[f];
#pragma unroll
        for (int t = 0; t < TAPS; ++t) x = fmaf(KERNEL[f][t], window[t], x);
        store(cell + f, ACTIVATION);
    }

    const int left = blockIdx.x * 32, y = blockIdx.y * 8 + threadIdx.y;
    if (y >= OUT_HEIGHT) return;
    output += (long long)blockIdx.z * FILTERS * OUT_HEIGHT * OUT_WIDTH;
#if CHANNELS_LAST
    // A warp's cells are contiguous. Passing them through shared memory makes its stores so too.
    constexpr int WORDS = FILTERS * sizeof(Value) / 16;
    __shared__ uint4 words[8][32][WORDS | 1];
#pragma unroll
    for (int w = 0; w < WORDS; ++w) words[threadIdx.y][threadIdx.x][w] = ((uint4*)cell)[w];
    __syncwarp();
    uint4* to = (uint4*)output + ((long long)y * OUT_WIDTH + left) * WORDS;
#pragma unroll
    for (int i = threadIdx.x; i < 32 * WORDS; i += 32)
        if (left + i / WORDS < OUT_WIDTH) to[i] = words[threadIdx.y][i / WORDS][i % WORDS];
#else
    if (left + threadIdx.x >= OUT_WIDTH) return;
#pragma unroll
    for (int f = 0; f < FILTERS; ++f)
        output[(f * OUT_HEIGHT + y) * OUT_WIDTH + left + threadIdx.x] = cell[f];
#endif
}

struct Head { int first_row, anchors, is_half; long long picture, cell, channel; };  // strides
__constant__ Head HEAD[HEADS] = HEAD_TABLE;

__device__ float entry(const Settings* settings, int row, int index) {
    int h = 0;
    for (int later = 1; later < HEADS; ++later) h += row >= HEAD[later].first_row;
    const Head head = HEAD[h];
    row -= head.first_row;
    const long long at = blockIdx.y * head.picture + row / head.anchors * head.cell +
                         (row % head.anchors * ROW_LENGTH + index) * head.channel;
    if (!head.is_half) return __ldg((const float*)settings->heads[h] + at);
    float x;
    asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(__ldg((const half*)settings->heads[h] + at)));
    return x;
}

// Copies out the rows whose objectness passes or is not finite. The count includes those beyond
// the capacity, so that the host can make room. `tally` is zero before and after.
extern "C" __global__ void __launch_bounds__(256) pick(const Settings* __restrict__ settings,
                                                       unsigned* tally) {
    __shared__ unsigned rows[PICK_ROWS], count, first;
    if (threadIdx.x == 0) count = 0;
    __syncthreads();
    const int row = blockIdx.x * PICK_ROWS + threadIdx.x;
    if (threadIdx.x < PICK_ROWS && row < ROWS && blockIdx.y < settings->pictures) {
        const float objectness = entry(settings, row, OBJECTNESS);
        if (objectness > settings->floor || !isfinite(objectness)) rows[atomicAdd(&count, 1)] = row;
    }
    __syncthreads();
    if (threadIdx.x == 0) {
        first = count ? atomicAdd(tally, count) : 0;
        __threadfence();
        if (atomicInc(tally + 1, gridDim.x * gridDim.y - 1) == gridDim.x * gridDim.y - 1)
            *settings->picks = atomicExch(tally, 0);
    }
    __syncthreads();
    if (first + count > settings->capacity) return;
    constexpr int RECORD = 1 + ROW_LENGTH;
    unsigned* __restrict__ to = settings->picks + 1 + (long long)first * RECORD;
    for (int i = threadIdx.x; i < count * RECORD; i += 256)
        to[i] = i % RECORD ? __float_as_uint(entry(settings, rows[i / RECORD], i % RECORD - 1))
                           : blockIdx.y * ROWS + rows[i / RECORD];
}
