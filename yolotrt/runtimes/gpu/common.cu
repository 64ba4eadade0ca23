// What the kernels share. kernels.py puts the model's constants before this text.

struct alignas(16) Tap { int first, second; float near, far; };  // `first` is -1 in the margin

struct alignas(16) Plane { const unsigned char* origin; int row, column; };  // strides in bytes

enum Format { RGB, YUV420, TENSOR };

struct alignas(16) Picture {  // upload.py packs it
    const Tap* taps;  // one for each column of the network input, then one for each row
    Format format;
    int luma_offset, luma, blue_u, green_u, green_v, red_v;  // yuv.py explains them
    Plane planes[3];
};

struct Settings {  // all that may change between launches of the CUDA graph
    float logit_threshold;
    int pictures;
    long long capacity;
    unsigned* candidates;  // host memory: the count, then each one's number and its row
    const void* heads[HEADS];
    Picture picture[BATCH];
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

__device__ Plane load(const Plane* from) {
    const uint4 word = __ldg((const uint4*)from);
    return {(const unsigned char*)((unsigned long long)word.y << 32 | word.x), (int)word.z, (int)word.w};
}

__device__ int byte_at(Plane plane, int y, int x) {
    return __ldg(plane.origin + (y * plane.row + x * plane.column));
}

// The red, green and blue bytes of the four pixels that two taps name, row by row.
__device__ void corners(const Picture* picture, Format format, Tap v, Tap h, int (&rgb)[4][3]) {
    const Plane planes[] = {load(picture->planes), load(picture->planes + 1),
                            load(picture->planes + 2)};
    const int shift = CHANNELS == 3 && format == YUV420;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
        const int y = i / 2 ? v.second : v.first, x = i % 2 ? h.second : h.first;
        rgb[i][0] = byte_at(planes[0], y, x);
#pragma unroll
        for (int c = 1; c < CHANNELS; ++c) rgb[i][c] = byte_at(planes[c], y >> shift, x >> shift);
    }
    if (!shift) return;
    const int offset = __ldg(&picture->luma_offset), luma = __ldg(&picture->luma);
    const int blue_u = __ldg(&picture->blue_u), green_u = __ldg(&picture->green_u);
    const int green_v = __ldg(&picture->green_v), red_v = __ldg(&picture->red_v);
#pragma unroll
    for (int i = 0; i < 4; ++i) {
        const int y = (8 * rgb[i][0] - offset) * luma >> 16;
        const int u = 8 * rgb[i][1] - 1024, v = 8 * rgb[i][2] - 1024;
        rgb[i][0] = min(max(y + (v * red_v >> 16), 0), 255);
        rgb[i][1] = min(max(y + (u * green_u >> 16) + (v * green_v >> 16), 0), 255);
        rgb[i][2] = min(max(y + (u * blue_u >> 16), 0), 255);
    }
}

__device__ float bilinear(Tap v, Tap h, int top_left, int top_right, int left, int right) {
#if OPENCV_RESIZE  // whole numbers throughout, with OpenCV's shifts
    const int top = (top_left * (int)h.near + top_right * (int)h.far) >> 4;
    const int bottom = (left * (int)h.near + right * (int)h.far) >> 4;
    return level(((top * (int)v.near >> 16) + (bottom * (int)v.far >> 16) + 2) >> 2);
#else
    return blend(v, blend(h, level(top_left), level(top_right)), blend(h, level(left), level(right)));
#endif
}

// One cell of the network's input, which is zero beyond its edges.
__device__ void letterbox(const Picture* picture, int y, int x, float (&value)[CHANNELS]) {
    const bool inside = x >= 0 && x < WIDTH && y >= 0 && y < HEIGHT;
    const Tap* taps = picture->taps;
    const Tap h = load(taps + (inside ? x : 0)), v = load(taps + WIDTH + (inside ? y : 0));
    const Format format = picture->format;
    for (int c = 0; c < CHANNELS; ++c) value[c] = inside ? FILL : 0.f;
    if (!inside || h.first < 0 || v.first < 0) return;
    if (format == TENSOR) {
        const float* tensor = (const float*)picture->planes[0].origin;
        for (int c = 0; c < CHANNELS; ++c) value[c] = __ldg(tensor + (c * HEIGHT + y) * WIDTH + x);
        return;
    }
    int rgb[4][3];
    corners(picture, format, v, h, rgb);
#pragma unroll
    for (int c = 0; c < CHANNELS; ++c)
        value[c] = bilinear(v, h, rgb[0][c], rgb[1][c], rgb[2][c], rgb[3][c]);
}
