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
    return widen(__ldg((const half*)settings->heads[h] + at));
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
