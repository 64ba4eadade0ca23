// The kernels of the cuda runtime. runtime.py defines ACTIVATIONS, and fills in the
// structs, whose fields take eight bytes each. Tensors are float32, with channels in groups of 16.

#define Int alignas(8) int

struct View {  // strides are in values
    float* data;
    long long picture;
    Int cell; Int group; Int channel;
    Int first;  // the channel at which the view begins; a multiple of 16 for a convolution
    Int channels;

    __device__ float* at(int p, int i, int c) const {
        return data + p * picture + (i * cell + (first + c >> 4) * group + (first + c & 15) * channel);
    }
};

struct Step {
    View input, shortcut, output;
    Int height; Int width; Int out_height; Int out_width;
    Int size; Int stride_y; Int stride_x; Int padding; Int dilation; Int upsampling;
    Int activation;
    alignas(8) float scale;
    Int batch;
    const char* weights;  // packing.py describes these four
    const float *gains, *factors, *biases;
    float4* partial_sums;
    unsigned* arrivals;  // zero between runs
};

template <int N> __device__ void activate(int kind, float (&values)[N]) {
#define CASE(number, value) if (kind == number) _Pragma("unroll") for (float& x : values) x = value;
    ACTIVATIONS
}

// A maximum over a window, then a shortcut. It serves for pools, upsampling and plain copies.
extern "C" __global__ void __launch_bounds__(256) resample(const Step s) {
    const int cell = blockIdx.x * 16 + threadIdx.x / 16, c = blockIdx.y * 16 + threadIdx.x % 16;
    const int spare = s.output.cell == 1 ? 0 : -(s.output.first + s.output.channels) & 15;
    if (cell >= s.out_height * s.out_width || c >= s.output.channels + spare) return;
    float x[1] = {};  // a convolution reads whole groups, so the spare channels must be finite
    if (c < s.input.channels) {
        const int top = cell / s.out_width / s.upsampling * s.stride_y - s.padding;
        const int left = cell % s.out_width / s.upsampling * s.stride_x - s.padding;
        x[0] = -__uint_as_float(0x7f800000);
        for (int row = max(top, 0); row < min(top + s.size, s.height); ++row)
            for (int column = max(left, 0); column < min(left + s.size, s.width); ++column)
                x[0] = fmaxf(x[0], *s.input.at(blockIdx.z, row * s.width + column, c));
        x[0] *= s.scale;
    }
    if (c < s.shortcut.channels) x[0] += *s.shortcut.at(blockIdx.z, cell, c);
    activate(s.activation, x);
    *s.output.at(blockIdx.z, cell, c) = x[0];
}

struct Raw { float4 values[2][2], gains[2]; bool inside[2]; };  // by cell and group: four channels of each

struct Operand {
    unsigned high[2][4], low[2][4];  // by group, as the tensor cores take them
    float unit[2];                   // by cell, what undoes the scaling
};

// Scales the 32 channels of a cell by a power of two that puts the largest near the top of FP16's
// range, and writes each as a sum of two FP16 numbers. Four neighbouring threads share a cell.
__device__ Operand split(const Raw& raw) {
    Operand a;
#pragma unroll
    for (int r = 0; r < 2; ++r) {
        float x[8], peak = 0x1p-112f;
#pragma unroll
        for (int i = 0; i < 8; ++i) {
            x[i] = (&raw.values[r][i / 4].x)[i % 4] * (&raw.gains[i / 4].x)[i % 4];
            peak = fmaxf(peak, fabsf(x[i]));
        }
        for (int apart = 1; apart < 4; apart *= 2) peak = fmaxf(peak, __shfl_xor_sync(~0u, peak, apart));
        const unsigned exponent = (__float_as_uint(peak) & 0x7f800000) - (14 << 23);
        const float inverse = __uint_as_float((254 << 23) - exponent);
        a.unit[r] = raw.inside[r] ? __uint_as_float(exponent) : 0;
#pragma unroll
        for (int i = 0; i < 8; i += 2) {
            const float first = x[i] * inverse, second = x[i + 1] * inverse;
            const float2 high = to_floats(a.high[i / 4][i % 4 + r] = to_halves(first, second));
            a.low[i / 4][i % 4 + r] = to_halves(first - high.x, second - high.y);
        }
    }
    return a;
}

// An implicit GEMM. A warp makes 16 cells of N filters, and a thread two cells of N / 4. Each turn
// of the loop takes 32 channels at one place of the window: the inputs go straight to registers,
// and the weights through a ring in shared memory. The grid's y divides the turns among blocks.
template <int N> __device__ __forceinline__ void convolve(const Step& s) {
    constexpr int RING = 512 * N, CHUNK = 64, BYTES = N * 128, STAGES = RING / BYTES, AHEAD = STAGES - 2;
    alignas(1024) extern __shared__ char memory[];
    const unsigned ring = __cvta_generic_to_shared(memory), full = ring + RING, empty = full + 8 * STAGES;
    const int tiles = (s.output.channels + N - 1) / N, filter = blockIdx.x % tiles * N;
    const int lane = threadIdx.x % 32, quad = lane % 4 * 4, taps = s.size * s.size;
    const int warp = __shfl_sync(~0u, threadIdx.x / 32, 0);  // so the compiler sees that it is uniform
    const int all_turns = (s.input.channels + 31) / 32 * taps;
    const int first = all_turns * blockIdx.y / gridDim.y;
    const int turns = all_turns * (blockIdx.y + 1) / gridDim.y - first;

    if (threadIdx.x < STAGES) {
        barrier_init(full + 8 * threadIdx.x, HOPPER ? 1 : blockDim.x);
        barrier_init(empty + 8 * threadIdx.x, blockDim.x / 32);
    }
    __syncthreads();
    const auto fetch_weights = [&](unsigned turn) {
        if (turn >= turns || HOPPER && warp) return;
        const unsigned stage = turn % STAGES;
        if (turn >= STAGES) barrier_wait(empty + 8 * stage, turn / STAGES - 1);
        const long long row = (long long)(first + turn) * (s.output.channels + 63 & ~63) + filter;
        start_copy(ring + stage * BYTES, s.weights + row * 128, BYTES, full + 8 * stage);
    };
#pragma unroll 1
    for (int turn = 0; turn < AHEAD; ++turn) fetch_weights(turn);

    const unsigned cells = s.out_height * s.out_width;
    const unsigned number = blockIdx.x / tiles * (blockDim.x / 2) + warp * 16 + lane / 4;
    const float* picture[2];
    int top[2], left[2];
#pragma unroll
    for (int r = 0; r < 2; ++r) {
        const unsigned n = min(number + 8 * r, s.batch * cells - 1), cell = n % cells;
        top[r] = cell / s.out_width * s.stride_y - s.padding;
        left[r] = cell % s.out_width * s.stride_x - s.padding;
        picture[r] = s.input.at(n / cells, 0, quad);
        keep_in_registers(picture[r]);
    }
    int group = first / taps * 2, y = first % taps / s.size * s.dilation, x = first % s.size * s.dilation;
    const int last_group = (s.input.channels - 1) / 16;
    const auto fetch_inputs = [&] {  // what is out of bounds is read from elsewhere and left out
        Raw raw;
#pragma unroll
        for (int r = 0; r < 2; ++r) {
            const unsigned row = top[r] + y, column = left[r] + x;
            raw.inside[r] = row < s.height && column < s.width;
            const int cell = raw.inside[r] ? row * s.width + column : 0;
#pragma unroll
            for (int g = 0; g < 2; ++g) {
                const int offset = cell * s.input.cell + min(group + g, last_group) * s.input.group;
                raw.values[r][g] = __ldg((const float4*)(picture[r] + offset));
            }
            raw.gains[r] = __ldg((const float4*)s.gains + (group * 4 + lane % 4) + 4 * r);
        }
        if ((x += s.dilation) == s.size * s.dilation) x = 0, y += s.dilation;
        if (y == s.size * s.dilation) y = 0, group += 2;
        return raw;
    };

    // Tensor cores truncate their sums. So each turn starts from zero with its smallest products,
    // and is added to the total outside them.
    float sums[N / 2] = {}, part[CHUNK / 2];
    Raw raw = fetch_inputs();
    for (unsigned turn = 0; turn < turns; ++turn) {
        const Operand a = split(raw);
        raw = fetch_inputs();
        const unsigned stage = turn % STAGES;
        barrier_wait(full + 8 * stage, turn / STAGES);
#pragma unroll
        for (int n = 0; n < N; n += CHUNK) {
            const unsigned b = ring + stage * BYTES + n * 128;
#pragma unroll
            for (int g = 0; g < 2; ++g) {
                multiply(part, a.low[g], b, g, g);
                multiply(part, a.high[g], b, 2 + g, true);
            }
#pragma unroll
            for (int g = 0; g < 2; ++g) multiply(part, a.high[g], b, g, true);
            finish_products(part);
#pragma unroll
            for (int i = 0; i < CHUNK / 2; ++i) sums[n / 2 + i] = fmaf(part[i], a.unit[i / 2 % 2], sums[n / 2 + i]);
        }
        barrier_arrive(empty + 8 * stage);
        fetch_weights(turn + AHEAD);
    }

    if (gridDim.y > 1) {  // the warp that arrives last adds up all the blocks' sums, in a fixed order
        const int tile = blockIdx.x * (blockDim.x / 32) + warp;
        float4* partial = s.partial_sums + tile * gridDim.y * N * 4 + lane;
#pragma unroll
        for (int i = 0; i < N / 2; i += 4)
            partial[blockIdx.y * N * 4 + i * 8] = {sums[i], sums[i + 1], sums[i + 2], sums[i + 3]};
        __threadfence();
        __syncwarp();
        const bool last = lane == 0 && atomicInc(s.arrivals + tile, gridDim.y - 1) == gridDim.y - 1;
        if (!__any_sync(~0u, last)) return;
        __threadfence();
#pragma unroll
        for (int i = 0; i < N / 2; ++i) sums[i] = 0;
#pragma unroll 1
        for (int block = 0; block < gridDim.y; ++block)
#pragma unroll
            for (int i = 0; i < N / 2; i += 4) {
                const float4 v = __ldcg(partial + block * N * 4 + i * 8);
                sums[i] += v.x, sums[i + 1] += v.y, sums[i + 2] += v.z, sums[i + 3] += v.w;
            }
    }

    // Of each group of filters, a thread has four in a row, for its two cells.
    const auto place = [](int g, int r, int i) { return g * 8 + i / 2 * 4 + r * 2 + i % 2; };
#pragma unroll
    for (int g = 0; g < N / 16; ++g) {
        const float4 factors = __ldg((const float4*)(s.factors + filter + quad) + 4 * g);
        const float4 biases = __ldg((const float4*)(s.biases + filter + quad) + 4 * g);
#pragma unroll
        for (int i = 0; i < 8; ++i) {
            float& sum = sums[place(g, i / 4, i % 4)];
            sum = fmaf(sum, (&factors.x)[i % 4], (&biases.x)[i % 4]);
        }
    }
    activate(s.activation, sums);
#pragma unroll
    for (int r = 0; r < 2; ++r) {
        const unsigned n = number + 8 * r;
        if (n >= s.batch * cells) break;
        const float* from = s.shortcut.at(n / cells, n % cells, filter + quad);
        float* to = s.output.at(n / cells, n % cells, filter + quad);
        float4 others[N / 16] = {};
#pragma unroll
        for (int g = 0; g < N / 16; ++g)
            if (filter + 16 * g < s.shortcut.channels) others[g] = __ldg((const float4*)(from + g * s.shortcut.group));
#pragma unroll
        for (int g = 0; g < N / 16; ++g) {
#pragma unroll
            for (int i = 0; i < 4; ++i) (&others[g].x)[i] += sums[place(g, r, i)];
            if (filter + 16 * g < s.output.channels) *(float4*)(to + g * s.output.group) = others[g];
        }
    }
}

extern "C" __global__ void __launch_bounds__(128, 4) convolve64(const Step s) { convolve<64>(s); }
extern "C" __global__ void __launch_bounds__(128, 3) convolve128(const Step s) { convolve<128>(s); }
