// Two FP16 convolutions in one pass over memory, on tensor cores. front.py describes each by a
// struct, and orders the weights. Values travel as words of eight channels.

// Where a cell lies in C's input tile. Columns are grouped by their remainder of the stride, and
// the pitch is odd, so that eight neighbouring windows start in different memory banks.
template <class C> __device__ constexpr int at(int y, int x) {
    return ((y * C::stride + x % C::stride) * C::phase + x / C::stride) * C::pitch;
}

// Where a word of a window lies, from the window's first. Any beyond the last has zero weights.
template <class C> __device__ constexpr int offset(int word) {
    const int tap = word / C::words % (C::size * C::size);
    return at<C>(tap / C::size, tap % C::size) + word % C::words;
}

__device__ void load_matrix(unsigned (&a)[4], const uint4* row) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(a[0]), "=r"(a[1]), "=r"(a[2]), "=r"(a[3])
                 : "r"((unsigned)__cvta_generic_to_shared(row)));
}

__device__ void multiply(float (&sum)[4], const unsigned (&a)[4], unsigned b0, unsigned b1) {
    asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32"
        " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

__device__ void start_copy(uint4* to, const uint4* from, bool inside) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
                 :: "r"((unsigned)__cvta_generic_to_shared(to)), "l"(from), "r"(inside ? 16 : 0));
}

__device__ void finish_copies() { asm volatile("cp.async.wait_all;" ::: "memory"); }

__device__ unsigned halves(float low, float high) {
    unsigned pair;
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    return pair;
}

__device__ uint4 pack(const float (&x)[8]) {
    return {halves(x[0], x[1]), halves(x[2], x[3]), halves(x[4], x[5]), halves(x[6], x[7])};
}

// Calls finish(y, x, word, values) for each word of C's output in the tile. A warp takes
// 16 M cells and 16 N filters at a time.
template <class C, class Finish>
__device__ void convolve(const uint4* tile, const uint4* weights, Finish finish) {
    constexpr int M = C::m, N = C::n, CELLS = C::rows * C::columns, SHARES = C::filters / 16 / N;
    constexpr int STEPS = (C::size * C::size * C::words + 1) / 2;
    const int lane = threadIdx.x % 32, share = threadIdx.x / 32 % SHARES;
    const float* bias = (const float*)(weights + C::bias) + share * N * 16 + lane % 4 * 8;
    weights += C::kernel + share * N * 32 + lane;
#pragma unroll 1  // so that weights stay in registers from one round to the next
    for (int done = 0; done < CELLS; done += C::threads / 32 / SHARES * 16 * M) {
        const int first = done + threadIdx.x / 32 / SHARES * 16 * M;
        const uint4* window[M];
        float sum[M][2 * N][4];
#pragma unroll
        for (int m = 0; m < M; ++m) {
            const int cell = min(first + m * 16 + lane % 16, CELLS - 1);
            window[m] = tile + at<C>(cell / C::columns * C::stride, cell % C::columns * C::stride);
#pragma unroll
            for (int i = 0; i < 8 * N; ++i)
                sum[m][i / 4][i % 4] = __ldg(bias + i / 16 * 32 + i / 4 % 4 * 2 + i % 2);
        }
#pragma unroll
        for (int step = 0; step < STEPS; ++step) {
            const int lower = offset<C>(2 * step), upper = offset<C>(2 * step + 1);
            unsigned a[M][4];
#pragma unroll
            for (int m = 0; m < M; ++m)
                load_matrix(a[m], window[m] + lane / 16 * (upper - lower) + lower);
#pragma unroll
            for (int n = 0; n < N; ++n) {
                const uint4 b = __ldg(weights + (step * C::filters / 16 + n) * 32);
#pragma unroll
                for (int m = 0; m < M; ++m) {
                    multiply(sum[m][2 * n], a[m], b.x, b.y);
                    multiply(sum[m][2 * n + 1], a[m], b.z, b.w);
                }
            }
        }
#pragma unroll
        for (int row = 0; row < 2 * M; ++row) {
            const int cell = first + row * 8 + lane / 4;
#pragma unroll
            for (int n = 0; n < N / 2; ++n) {
                float values[8];
#pragma unroll
                for (int i = 0; i < 8; ++i)
                    values[i] = C::activate(sum[row / 2][n * 4 + i / 2][row % 2 * 2 + i % 2]);
                const int word = (share * N / 2 + n) * 4 + lane % 4;
                if (cell < CELLS) finish(cell / C::columns, cell % C::columns, word, values);
            }
        }
    }
}

// Whether these rows or columns of the input all lie in one margin.
__device__ bool in_margin(const Tap* taps, int length, int first, int last) {
    return last < length / 2 ? taps[last].first < 0
                             : first > length / 2 && taps[first].first < 0;
}

// A block makes one tile of B's output. A reads the picture and B halves it, or they are the
// branch of a shortcut. `blank` says which tiles of `output` hold what a margin gives.
template <class A, class B, class Output>
__device__ void fused(const Settings* settings, const uint4* weights, const uint4* input,
                      Output* output, bool* blank) {
    extern __shared__ uint4 outer[];
    uint4* inner = outer + A::length;
    if (blockIdx.z >= settings->pictures) return;
    const Picture* picture = settings->picture[blockIdx.z];
    const int top = blockIdx.y * B::rows, left = blockIdx.x * B::columns;
    const int inner_top = top * B::stride - 1, inner_left = left * B::stride - 1;

    blank += (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
    const bool margin =
        in_margin(picture->rows, HEIGHT, 2 * top - B::reach, 2 * (top + B::rows) + B::reach) ||
        in_margin(picture->columns, WIDTH, 2 * left - B::reach, 2 * (left + B::columns) + B::reach);
    if (margin && *blank) return;

    constexpr int ACROSS = A::columns + A::size - 1, DOWN = A::rows + A::size - 1;
#pragma unroll A::unroll
    for (int i = threadIdx.x; i < DOWN * ACROSS * A::words; i += A::threads) {
        const int row = i / A::words / ACROSS, column = i / A::words % ACROSS, word = i % A::words;
        const int y = inner_top - A::size / 2 + row, x = inner_left - A::size / 2 + column;
        uint4* to = outer + at<A>(row, column) + word;
        if constexpr (B::shortcut) {
            const bool inside = y >= 0 && y < A::height && x >= 0 && x < A::width;
            const long long cell = ((long long)blockIdx.z * A::height + y) * A::width + x;
            start_copy(to, inside ? input + cell * A::words + word : input, inside);
        } else {
            float colours[CHANNELS], values[8] = {};
            letterbox(picture, y, x, colours);
            for (int c = 0; c < CHANNELS; ++c) values[c] = colours[c];
            *to = pack(values);
        }
    }
    finish_copies();
    __syncthreads();
    if (threadIdx.x == 0) *blank = margin;

    convolve<A>(outer, weights, [&](int row, int column, int word, float (&values)[8]) {
        const int y = inner_top + row, x = inner_left + column;
        const bool inside = y >= 0 && y < A::height && x >= 0 && x < A::width;
        inner[at<B>(row, column) + word] = inside ? pack(values) : uint4{};
    });
    __syncthreads();

    convolve<B>(inner, weights, [&](int row, int column, int word, float (&values)[8]) {
        const int y = top + row, x = left + column;
        if (y >= B::height || x >= B::width) return;
        if constexpr (B::shortcut) {
            const uint4 skipped = outer[at<A>(row + 1, column + 1) + word];
#pragma unroll
            for (int i = 0; i < 8; ++i) values[i] += widen(((const half*)&skipped)[i]);
        }
        constexpr long long CELLS = B::height * B::width;
        Output* start = output + blockIdx.z * CELLS * B::filters;
        if constexpr (sizeof(Output) == 2) {
            ((uint4*)start)[(y * B::width + x) * (B::filters / 8) + word] = pack(values);
        } else {  // INT8, in planes of 32 channels
            alignas(8) Output steps[8];
#pragma unroll
            for (int i = 0; i < 8; ++i) store(steps + i, values[i] * B::per_step);
            ((uint2*)start)[(word / 4 * CELLS + y * B::width + x) * 4 + word % 4] = *(uint2*)steps;
        }
    });
}

#define FUSED(name, A, B, Output, RESIDENT)                                                  \
    extern "C" __global__ void __launch_bounds__(A::threads, RESIDENT)                       \
        name(const Settings* settings, const uint4* weights, Output* output,                 \
             const uint4* input, bool* blank) {                                              \
        fused<A, B>(settings, weights, input, output, blank);                                \
    }

KERNELS
