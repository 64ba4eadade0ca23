// What the kernels share. kernels.py puts the model's constants before this text.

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

__device__ float widen(half from) {
    float x;
    asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(from));
    return x;
}

__device__ Tap load(const Tap* from) {
    const uint4 word = __ldg((const uint4*)from);
    return {(int)word.x, (int)word.y, __uint_as_float(word.z), __uint_as_float(word.w)};
}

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

// One cell of the network's input, which is zero beyond its edges.
__device__ void letterbox(const Picture* picture, int y, int x, float (&value)[CHANNELS]) {
    const long long row = __ldg(&picture->row), column = __ldg(&picture->column);
    const long long channel = __ldg(&picture->channel);
    const unsigned char* pixels = (const unsigned char*)(picture + 1) + __ldg(&picture->origin);
    const bool inside = x >= 0 && x < WIDTH && y >= 0 && y < HEIGHT;
    const Tap h = load(picture->columns + (inside ? x : 0));
    const Tap v = load(picture->rows + (inside ? y : 0));
    for (int c = 0; c < CHANNELS; ++c) value[c] = inside ? FILL : 0.f;
    if (inside && h.first >= 0 && v.first >= 0)
        for (int c = 0; c < CHANNELS; ++c)
            value[c] = blend(v, across(pixels + c * channel + v.first * row, column, h),
                             across(pixels + c * channel + v.second * row, column, h));
}

// Reads a picture from pinned memory sooner than the copy engine would.
extern "C" __global__ void fetch(uint4* to, const uint4* from, long long words) {
    for (long long i = blockIdx.x * 256 + threadIdx.x; i < words; i += gridDim.x * 256)
        to[i] = from[i];
}
