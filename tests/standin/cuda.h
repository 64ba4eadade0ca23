// Lets CUDA kernels run on the CPU. A block's threads are fibers, which switch at barriers.
#include <algorithm>
#include <cmath>
#include <cstring>
using std::isfinite;

#define __global__
#define __device__
#define __forceinline__ inline
#define __constant__ static const
#define __shared__ static
#define __launch_bounds__(...)

struct alignas(8) uint2 { unsigned x, y; };
struct alignas(16) uint4 { unsigned x, y, z, w; };
struct alignas(8) float2 { float x, y; };
struct alignas(16) float4 { float x, y, z, w; };
static struct { unsigned x, y, z; } threadIdx, blockIdx, blockDim, gridDim;
alignas(1024) static char dynamic_shared[256 << 10];

template <class A, class B> static auto min(A a, B b) { return a < b ? a : b; }
template <class A, class B> static auto max(A a, B b) { return a < b ? b : a; }
template <class T> static T __ldg(const T* from) { return *from; }
template <class To, class From> static To bits(From from) { return __builtin_bit_cast(To, from); }
static float __uint_as_float(unsigned x) { return bits<float>(x); }
static unsigned __float_as_uint(float x) { return bits<unsigned>(x); }
static int __float2int_rn(float x) { return lrintf(x); }
static float __fmul_rn(float a, float b) { return a * b; }
static float __fadd_rn(float a, float b) { return a + b; }
static float __fdividef(float a, float b) { return a / b; }
#define __expf expf
#define __ldcg __ldg
static void __threadfence() {}
static unsigned atomicAdd(unsigned* to, unsigned n) { return (*to += n) - n; }
static unsigned atomicInc(unsigned* to, unsigned last) {
    const unsigned before = *to;
    *to = before >= last ? 0 : before + 1;
    return before;
}

constexpr int MOST_THREADS = 1024, STACK_WORDS = 8192;
struct Barrier { int threads, arrived, round; };
static Barrier block_barrier, warp_barriers[MOST_THREADS / 32];
alignas(16) static void* stacks[MOST_THREADS][STACK_WORDS];
static void *fibers[MOST_THREADS], *scheduler;
static int thread_number;

// Saves the x86-64 registers that a callee must keep, and goes on with another stack.
__attribute__((naked)) static void switch_stack(void** from, void* to) {
    asm("push %rbx; push %rbp; push %r12; push %r13; push %r14; push %r15;"
        "mov %rsp, (%rdi); mov %rsi, %rsp;"
        "pop %r15; pop %r14; pop %r13; pop %r12; pop %rbp; pop %rbx; ret");
}
static void (*volatile go)(void**, void*) = switch_stack;  // so that memory is read again after it

static void release_if_full(Barrier& barrier) {
    if (barrier.arrived == barrier.threads) barrier.arrived = 0, ++barrier.round;
}

static void wait_at(Barrier& barrier) {
    const int round = barrier.round;
    ++barrier.arrived;
    release_if_full(barrier);
    while (barrier.round == round) go(fibers + thread_number, scheduler);
}

static void __syncthreads() { wait_at(block_barrier); }
static void __syncwarp() { wait_at(warp_barriers[thread_number / 32]); }

template <class T> static T __shfl_sync(unsigned, T value, int lane) {
    static T values[MOST_THREADS];
    values[thread_number] = value;
    __syncwarp();
    value = values[thread_number / 32 * 32 + lane];
    __syncwarp();
    return value;
}

template <class T> static T __shfl_xor_sync(unsigned all, T value, int mask) {
    return __shfl_sync(all, value, thread_number % 32 ^ mask);
}

static bool __any_sync(unsigned all, bool mine) {
    for (int mask = 1; mask < 32; mask *= 2) mine |= __shfl_xor_sync(all, mine, mask);
    return mine;
}

typedef unsigned long long Word;
typedef void (*Kernel)(Word, Word, Word, Word, Word, Word, Word, Word);
static Kernel running;
static const Word* words;

static void run_thread() {
    running(words[0], words[1], words[2], words[3], words[4], words[5], words[6], words[7]);
    for (Barrier* barrier : {&block_barrier, warp_barriers + thread_number / 32}) {
        --barrier->threads;
        release_if_full(*barrier);
    }
    fibers[thread_number] = nullptr;
    void* finished;
    go(&finished, scheduler);
}

static void run_block(int threads) {
    block_barrier = {threads};
    for (int t = 0; t < threads; ++t) {
        warp_barriers[t / 32] = {min(32, threads - t / 32 * 32)};
        stacks[t][STACK_WORDS - 2] = (void*)run_thread;
        fibers[t] = stacks[t] + STACK_WORDS - 8;
    }
    while (block_barrier.threads)
        for (thread_number = 0; thread_number < threads; ++thread_number) {
            threadIdx = {thread_number % blockDim.x, thread_number / blockDim.x, 0};
            if (fibers[thread_number]) go(&scheduler, fibers[thread_number]);
        }
}

// A kernel takes up to eight pointers or whole numbers, or one struct by reference.
extern "C" void launch(Kernel kernel, const unsigned* shape, const Word* arguments) {
    running = kernel, words = arguments;
    gridDim = {shape[0], shape[1], shape[2]}, blockDim = {shape[3], shape[4], 1};
    for (blockIdx.z = 0; blockIdx.z < gridDim.z; ++blockIdx.z)
        for (blockIdx.y = 0; blockIdx.y < gridDim.y; ++blockIdx.y)
            for (blockIdx.x = 0; blockIdx.x < gridDim.x; ++blockIdx.x)
                run_block(blockDim.x * blockDim.y);
}
