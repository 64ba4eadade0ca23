// Finds the rows whose objectness passes or is not finite, and writes them to the host. With
// SPARSE_HEAD the engine stops short of each head's convolution, which is applied only to those rows.

struct Head {
    int first_row, first_block, anchors, cells, channels, is_half, channels_last;
    int weights;  // where its kernel begins; the biases follow that
};
__constant__ Head HEAD[HEADS] = HEAD_TABLE;

struct Passed { unsigned count, finished, numbers[BATCH * ROWS]; };  // counts are zero between runs

__device__ float feature(const Settings* settings, int h, long long picture, int cell,
                         int channel) {
    const Head& head = HEAD[h];
    const long long at = head.channels_last
                             ? (picture * head.cells + cell) * head.channels + channel
                             : (picture * head.channels + channel) * head.cells + cell;
    const float x = head.is_half ? widen(__ldg((const half*)settings->heads[h] + at))
                                 : __ldg((const float*)settings->heads[h] + at);
    return HEAD_ACTIVATION;
}

__device__ float dot(float4 weights, const float* x, float sum) {
    return sum + weights.x * x[0] + weights.y * x[1] + weights.z * x[2] + weights.w * x[3];
}

// A block takes some cells of one head, and its threads share out each cell's channels.
extern "C" __global__ void __launch_bounds__(256)
    screen(const Settings* settings, const float* weights, Passed* passed) {
    constexpr int CELLS = SCREENED_CELLS, SHARES = 256 / CELLS;
    if (blockIdx.y >= settings->pictures) return;
    int h = 0;
    for (int later = 1; later < HEADS; ++later) h += blockIdx.x >= HEAD[later].first_block;
    const Head& head = HEAD[h];
    const int first = (blockIdx.x - head.first_block) * CELLS;
#if SPARSE_HEAD
    __shared__ float shares[SHARES][ANCHORS][CELLS];
    weights += head.weights;
    const int mine = head.channels_last ? threadIdx.x / SHARES : threadIdx.x % CELLS;
    const int share = head.channels_last ? threadIdx.x % SHARES : threadIdx.x / CELLS;
    const int cell = min(first + mine, head.cells - 1);
    float sums[ANCHORS] = {};
    const auto add = [&](int channel, const float (&values)[8]) {
#pragma unroll
        for (int a = 0; a < ANCHORS; ++a) {
            const int filter = min(a, head.anchors - 1) * ROW_LENGTH + OBJECTNESS;
            const float4* from = (const float4*)(weights + filter * head.channels + channel);
            sums[a] = dot(__ldg(from + 1), values + 4, dot(__ldg(from), values, sums[a]));
        }
    };
    float values[8];
    if (head.channels_last) {
        const half* from = (const half*)settings->heads[h] +
                           ((long long)blockIdx.y * head.cells + cell) * head.channels;
#pragma unroll 4
        for (int channel = share * 8; channel < head.channels; channel += SHARES * 8) {
            const uint4 word = __ldg((const uint4*)(from + channel));
#pragma unroll
            for (int i = 0; i < 8; ++i) {
                const float x = widen(((const half*)&word)[i]);
                values[i] = HEAD_ACTIVATION;
            }
            add(channel, values);
        }
    } else {
        const float* from = (const float*)settings->heads[h] +
                            (long long)blockIdx.y * head.cells * head.channels + cell;
#pragma unroll 4
        for (int channel = share * 8; channel < head.channels; channel += SHARES * 8) {
#pragma unroll
            for (int i = 0; i < 8; ++i) {
                const float x = __ldg(from + (channel + i) * head.cells);
                values[i] = HEAD_ACTIVATION;
            }
            add(channel, values);
        }
    }
#pragma unroll
    for (int a = 0; a < ANCHORS; ++a) shares[share][a][mine] = sums[a];
    __syncthreads();
#endif
    for (int i = threadIdx.x; i < CELLS * head.anchors; i += 256) {
        const int cell = first + i % CELLS, anchor = i / CELLS;
        const int filter = anchor * ROW_LENGTH + OBJECTNESS;
        if (cell >= head.cells) break;
#if SPARSE_HEAD
        float objectness = __ldg(weights + head.anchors * ROW_LENGTH * head.channels + filter);
        for (int share = 0; share < SHARES; ++share) objectness += shares[share][anchor][i % CELLS];
#else
        const float objectness = feature(settings, h, blockIdx.y, cell, filter);
#endif
        if (objectness > settings->logit_threshold || !isfinite(objectness))
            passed->numbers[atomicAdd(&passed->count, 1)] =
                blockIdx.y * ROWS + head.first_row + cell * head.anchors + anchor;
    }
}

// A block takes 16 entries of a row at a time. The count includes rows beyond the capacity, so that
// the host can make room.
extern "C" __global__ void __launch_bounds__(256)
    gather(const Settings* settings, const float* weights, Passed* passed) {
    constexpr int PIECES = (ROW_LENGTH + 15) / 16;
    const unsigned count = *(volatile unsigned*)&passed->count;
    const long long pieces = count <= settings->capacity ? (long long)count * PIECES : 0;
    for (long long piece = blockIdx.x; piece < pieces; piece += gridDim.x) {
        const unsigned number = passed->numbers[piece / PIECES];
        int h = 0;
        for (int later = 1; later < HEADS; ++later) h += number % ROWS >= HEAD[later].first_row;
        const Head& head = HEAD[h];
        const int row = number % ROWS - head.first_row, cell = row / head.anchors;
        const int first = piece % PIECES * 16, length = min(ROW_LENGTH - first, 16);
        const int filters = row % head.anchors * ROW_LENGTH + first;
#if SPARSE_HEAD
        alignas(16) __shared__ float features[DEPTH];
        __shared__ float entries[16];
        const int lane = threadIdx.x % 16;
        const int filter = filters + min((int)threadIdx.x / 16, length - 1);
        const float* kernel = weights + head.weights;
        float sum = lane ? 0 : __ldg(kernel + head.anchors * ROW_LENGTH * head.channels + filter);
#pragma unroll 4
        for (int channel = threadIdx.x; channel < head.channels; channel += 256)
            features[channel] = feature(settings, h, number / ROWS, cell, channel);
        __syncthreads();
        kernel += filter * head.channels;
#pragma unroll 8
        for (int channel = lane * 4; channel < head.channels; channel += 64)
            sum = dot(__ldg((const float4*)(kernel + channel)), features + channel, sum);
        for (int apart = 1; apart < 16; apart *= 2) sum += __shfl_xor_sync(~0u, sum, apart);
        if (lane == 0) entries[threadIdx.x / 16] = sum;
        __syncthreads();
#endif
        if (threadIdx.x >= length) continue;
        unsigned* to = settings->candidates + 1 + piece / PIECES * (1 + ROW_LENGTH);
        if (first + threadIdx.x == 0) *to = number;
#if SPARSE_HEAD
        const float entry = entries[threadIdx.x];
#else
        const float entry = feature(settings, h, number / ROWS, cell, filters + threadIdx.x);
#endif
        to[1 + first + threadIdx.x] = __float_as_uint(entry);
    }
    // The last block that had work clears the count. One that had none has none after that either.
    const unsigned busy = max(min(pieces, (long long)gridDim.x), 1ll);
    __syncthreads();
    if (threadIdx.x > 0 || blockIdx.x >= busy) return;
    if (atomicInc(&passed->finished, busy - 1) == busy - 1) {
        *settings->candidates = count;
        passed->count = 0;
    }
}
