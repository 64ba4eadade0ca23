// Up to two FP16 convolutions and a shortcut in one pass over memory, on tensor cores. fused_stem.py
// describes them by structs, and orders the weights. Values travel as words of eight channels.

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
template <class C, class Block, class Finish>
__device__ void convolve(const uint4* tile, const uint4* weights, Finish finish) {
    constexpr int M = C::m, N = C::n, CELLS = C::rows * C::columns, SHARES = C::filters / 16 / N;
    constexpr int STEPS = (C::size * C::size * C::words + 1) / 2;
    const int lane = threadIdx.x % 32, share = threadIdx.x / 32 % SHARES;
    const float* bias = (const float*)(weights + C::bias) + share * N * 16 + lane % 4 * 8;
    weights += C::kernel + share * N * 32 + lane;
#pragma unroll 1  // so that weights stay in registers from one round to the next
    for (int done = 0; done < CELLS; done += Block::threads / 32 / SHARES * 16 * M) {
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

template <class Map> __device__ bool inside(int y, int x) {
    return y >= 0 && y < Map::height && x >= 0 && x < Map::width;
}

// Whether these rows or columns of a block's output see nothing but one margin of the input.
template <class Block> __device__ bool in_margin(const Tap* taps, int length, int from, int count) {
    const int first = from * Block::stride - Block::reach;
    const int last = (from + count - 1) * Block::stride + Block::reach;
    const bool before = last < length / 2, after = first > length / 2;
    return (before || after) && __ldg(&taps[before ? last : first].first) < 0;
}

// A thread block makes one tile of the output of convolution B, after A if it is paired with one.
// `blank` says which tiles of `output` hold what a margin gives.
template <class Block>
__device__ void fused(const Settings* settings, const uint4* weights,
                      typename Block::Output* output, const uint4* input, bool* blank) {
    typedef typename Block::A A;
    typedef typename Block::B B;
    extern __shared__ uint4 outer[];
    uint4* inner = outer + Block::paired * A::length;
    if (blockIdx.z >= settings->pictures) return;
    const Picture* picture = &settings->picture[blockIdx.z];
    const int top = blockIdx.y * B::rows, left = blockIdx.x * B::columns;
    const int inner_top = top * B::stride - 1, inner_left = left * B::stride - 1;

    blank += (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
    const bool margin = in_margin<Block>(picture->taps + WIDTH, HEIGHT, top, B::rows) |
                        in_margin<Block>(picture->taps, WIDTH, left, B::columns);
    if (margin & *blank) return;

    constexpr int HALO = Block::paired * (A::size / 2);
#pragma unroll (Block::reads_picture ? 1 : 3)
    for (int i = threadIdx.x; i < A::down * A::across * A::words; i += Block::threads) {
        const int row = i / A::words / A::across, column = i / A::words % A::across;
        const int y = inner_top - HALO + row, x = inner_left - HALO + column, word = i % A::words;
        uint4* to = outer + at<A>(row, column) + word;
        if constexpr (Block::reads_picture) {
            float colours[CHANNELS], values[8] = {};
            letterbox(picture, y, x, colours);
            for (int c = 0; c < CHANNELS; ++c) {  // spare channels carry what rounding takes off
                values[c] = widen(halves(colours[c], 0));
                values[CHANNELS + c] = colours[c] - values[c];
            }
            *to = pack(values);
        } else {
            const long long cell = ((long long)blockIdx.z * A::height + y) * A::width + x;
            const bool there = inside<A>(y, x);
            start_copy(to, there ? input + cell * A::words + word : input, there);
        }
    }
    finish_copies();
    __syncthreads();
    if (threadIdx.x == 0) *blank = margin;

    if constexpr (Block::paired) {
        convolve<A, Block>(outer, weights, [&](int row, int column, int word, float (&values)[8]) {
            const bool kept = inside<B>(inner_top + row, inner_left + column);  // or B's padding
            inner[at<B>(row, column) + word] = kept ? pack(values) : uint4{};
        });
        __syncthreads();
    }

    constexpr long long CELLS = Block::height * Block::width;
    output += blockIdx.z * CELLS * B::filters;
    convolve<B, Block>(inner, weights, [&](int row, int column, int word, float (&values)[8]) {
        if (!inside<Block>(top + row, left + column)) return;
        if constexpr (Block::shortcut) {
            const uint4 skipped = outer[at<A>(row + 1, column + 1) + word];
#pragma unroll
            for (int i = 0; i < 8; ++i) values[i] += widen(((const half*)&skipped)[i]);
        }
        const int cell = (top + row) * Block::width + left + column;
        if constexpr (sizeof *output == 2) {
            ((uint4*)output)[cell * (B::filters / 8) + word] = pack(values);
        } else {  // INT8, in planes of 32 channels
            alignas(8) signed char quantized[8];
#pragma unroll
            for (int i = 0; i < 8; ++i) store(quantized + i, values[i] * Block::inverse_scale);
            ((uint2*)output)[(word / 4 * CELLS + cell) * 4 + word % 4] = *(uint2*)quantized;
        }
    });
}

#define FUSED(name, Block)                                                                     \
    extern "C" __global__ void __launch_bounds__(Block::threads, Block::resident)              \
        name(const Settings* settings, const uint4* weights, Block::Output* output,            \
             const uint4* input, bool* blank) {                                                \
        fused<Block>(settings, weights, output, input, blank);                                 \
    }

KERNELS
