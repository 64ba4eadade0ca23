// Stands in for the PTX in cuda/instructions.cu and tensorrt/fused_stem.cu. A copy of weights lands
// only when it is waited for, and its target is NaN until then. Sums are truncated, as on a GPU.
#include <map>
#include <vector>

static unsigned __cvta_generic_to_shared(const char* p) { return p - dynamic_shared; }

static unsigned to_halves(float x, float y) {
    return bits<unsigned short>((_Float16)x) | bits<unsigned short>((_Float16)y) << 16;
}

static float to_float(unsigned short half) {
    static const auto table = [] {
        std::vector<float> all(1 << 16);
        for (int i = 0; i < 1 << 16; ++i) all[i] = bits<_Float16>((unsigned short)i);
        return all;
    }();
    return table[half];
}

static float2 to_floats(unsigned pair) { return {to_float(pair), to_float(pair >> 16)}; }

static void keep_in_registers(const float*&) {}

struct Copy { unsigned to; const char* from; int bytes; };
struct SharedBarrier { Barrier state; std::vector<Copy> copies; };
static std::map<unsigned, SharedBarrier> barriers;

static void barrier_init(unsigned barrier, int arrivals) { barriers[barrier] = {{arrivals}}; }

static void arrive(unsigned barrier) {
    ++barriers.at(barrier).state.arrived;
    release_if_full(barriers.at(barrier).state);
}

static void barrier_arrive(unsigned barrier) {
    __syncwarp();
    if (thread_number % 32 == 0) arrive(barrier);
}

static void barrier_wait(unsigned barrier, int phase) {
    auto& [state, copies] = barriers.at(barrier);
    while (state.round % 2 == phase % 2) go(fibers + thread_number, scheduler);
    for (const Copy& copy : copies) memcpy(dynamic_shared + copy.to, copy.from, copy.bytes);
    copies.clear();
}

static void start_copy(unsigned to, const char* from, int bytes, unsigned barrier) {
    if (HOPPER) __syncwarp();
    if (thread_number == 0) {
        memset(dynamic_shared + to, 0xFF, bytes);
        barriers.at(barrier).copies.push_back({to, from, bytes});
    }
    if (!HOPPER || thread_number == 0) arrive(barrier);
}

// d = a b, or d += a b, for a warp. `b(filter, k)` gives the bits of a weight.
template <int N, class B> static void product(float (&d)[N], const unsigned (&a)[4], bool add, B b) {
    static float matrices[MOST_THREADS / 32][16][16];
    auto& rows = matrices[thread_number / 32];
    const int row = thread_number % 32 / 4, column = thread_number % 4 * 2;
    for (int i = 0; i < 8; ++i)
        rows[row + i / 2 % 2 * 8][column + i / 4 * 8 + i % 2] = to_float(a[i / 2] >> i % 2 * 16);
    __syncwarp();
    for (int i = 0; i < N; ++i) {
        double sum = add ? d[i] : 0;
        for (int k = 0; k < 16; ++k)
            sum += rows[row + i / 2 % 2 * 8][k] * to_float(b(i / 4 * 8 + column + i % 2, k));
        d[i] = bits<double>(bits<Word>(sum) >> 29 << 29);
    }
    __syncwarp();
}

template <int N>
static void multiply(float (&d)[N], const unsigned (&a)[4], unsigned b, int quarter, bool add) {
    const auto* weights = (const unsigned short*)(dynamic_shared + b);
    product(d, a, add, [=](int f, int k) { return weights[64 * f + (16 * quarter + k ^ f % 8 * 8)]; });
}

template <int N> static void finish_products(float (&)[N]) {}

// The rest is the fused stem's.

static void multiply(float (&d)[4], const unsigned (&a)[4], unsigned b0, unsigned b1) {
    static unsigned words[MOST_THREADS][2];
    words[thread_number][0] = b0, words[thread_number][1] = b1;
    const auto* warp = words + thread_number / 32 * 32;
    product(d, a, true, [=](int f, int k) { return warp[4 * f + k % 8 / 2][k / 8] >> k % 2 * 16; });
}

static void load_matrix(unsigned (&a)[4], const uint4* row) {
    static const uint4* rows[MOST_THREADS];
    rows[thread_number] = row;
    __syncwarp();
    const auto* mine = rows + thread_number / 32 * 32 + thread_number % 32 / 4;
    for (int i = 0; i < 4; ++i) a[i] = (&mine[8 * i]->x)[thread_number % 4];
    __syncwarp();
}

static void start_copy(uint4* to, const uint4* from, bool inside) { *to = inside ? *from : uint4{}; }
static void finish_copies() {}
static constexpr auto halves = to_halves;
