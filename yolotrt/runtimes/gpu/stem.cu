// The letterbox and the stem's convolution. A block makes 32 x 8 cells, one a thread.
extern "C" __global__ void __launch_bounds__(256)
    stem(const Settings* settings, const void*, Value* output) {
    constexpr int TILE_X = 31 * STRIDE + SIZE, TILE_Y = 7 * STRIDE + SIZE;
    constexpr int WORDS = CHANNELS_LAST ? FILTERS * sizeof(Value) / 16 : 0;
    __shared__ union {  // side by side, these could pass the 48 KB of static shared memory
        float tile[CHANNELS][TILE_Y][TILE_X];
        uint4 words[8][32][WORDS | 1];
    } shared;
    auto& tile = shared.tile;
    if (blockIdx.z >= settings->pictures) return;
    const Picture* picture = &settings->picture[blockIdx.z];

    for (int i = threadIdx.y * 32 + threadIdx.x; i < TILE_X * TILE_Y; i += 256) {
        const int x = blockIdx.x * 32 * STRIDE - PADDING + i % TILE_X;
        const int y = blockIdx.y * 8 * STRIDE - PADDING + i / TILE_X;
        float value[CHANNELS];
        letterbox(picture, y, x, value);
        for (int c = 0; c < CHANNELS; ++c) tile[c][i / TILE_X][i % TILE_X] = value[c];
    }
    __syncthreads();

    constexpr int TAPS = CHANNELS * SIZE * SIZE;
    float window[TAPS];
#pragma unroll
    for (int t = 0; t < TAPS; ++t)
        window[t] = tile[t / (SIZE * SIZE)][threadIdx.y * STRIDE + t / SIZE % SIZE]
                        [threadIdx.x * STRIDE + t % SIZE];
    __syncthreads();  // the tile's memory is about to be reused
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
    auto& words = shared.words;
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
