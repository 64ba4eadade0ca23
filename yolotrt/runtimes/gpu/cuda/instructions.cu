// The PTX that layers.cu uses. Compute capability 9.0 has wgmma and bulk copies; the others from
// 8.0 on have mma.sync and cp.async, which take the same registers and shared memory.
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
#define HOPPER 1
#define WAIT "try_wait"
#else
#define HOPPER 0
#define WAIT "test_wait"
#endif

__device__ unsigned to_halves(float x, float y) {
    unsigned pair;
    asm("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(pair) : "f"(x), "f"(y));
    return pair;
}

__device__ float2 to_floats(unsigned pair) {
    float2 v;
    asm("{.reg .f16 x, y; mov.b32 {x, y}, %2; cvt.f32.f16 %0, x; cvt.f32.f16 %1, y;}"
        : "=f"(v.x), "=f"(v.y) : "r"(pair));
    return v;
}

__device__ void keep_in_registers(const float*& pointer) { asm("" : "+l"(pointer)); }

__device__ void barrier_init(unsigned barrier, int arrivals) {
    asm volatile("mbarrier.init.shared.b64 [%0], %1;" :: "r"(barrier), "r"(arrivals) : "memory");
#if HOPPER
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
#endif
}

__device__ void barrier_arrive(unsigned barrier) {  // once for the warp
    __syncwarp();
    asm volatile("{.reg .pred one; setp.eq.u32 one, %1, 0; @one mbarrier.arrive.shared.b64 _, [%0];}"
                 :: "r"(barrier), "r"(threadIdx.x % 32) : "memory");
}

__device__ void barrier_wait(unsigned barrier, int phase) {
    asm volatile("{.reg .pred done; again: mbarrier." WAIT ".parity.shared.b64 done, [%0], %1;"
                 "@!done bra again;}" :: "r"(barrier), "r"(phase & 1) : "memory");
}

// Starts a copy to shared memory, whose end arrives at the barrier. On Hopper one warp calls it,
// for one arrival. Elsewhere all threads do, for one each.
__device__ void start_copy(unsigned to, const char* from, int bytes, unsigned barrier) {
#if HOPPER
    asm volatile("{.reg .pred one; elect.sync _|one, -1;"
                 "@one mbarrier.arrive.expect_tx.shared.b64 _, [%3], %2;"
                 "@one cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes"
                 " [%0], [%1], %2, [%3];}" :: "r"(to), "l"(from), "r"(bytes), "r"(barrier) : "memory");
#else
    for (int i = threadIdx.x * 16; i < bytes; i += blockDim.x * 16)
        asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" :: "r"(to + i), "l"(from + i) : "memory");
    asm volatile("cp.async.mbarrier.arrive.noinc.shared.b64 [%0];" :: "r"(barrier) : "memory");
#endif
}

#define FOUR(d, i) "+f"(d[i]), "+f"(d[i + 1]), "+f"(d[i + 2]), "+f"(d[i + 3])
#define SIXTEEN(d, i) FOUR(d, i), FOUR(d, i + 4), FOUR(d, i + 8), FOUR(d, i + 12)

// Starts d = a b, or d += a b. The warp's 16 x 16 matrix `a` is in registers. The 64 filters of `b`
// are rows of 128 swizzled bytes in shared memory, and the given quarter of each is used.
__device__ void multiply(float (&d)[32], const unsigned (&a)[4], unsigned b, int quarter, bool add) {
#if HOPPER
    const unsigned long long descriptor = 1ull << 62 | 64ull << 32 | (b >> 4) + 2 * quarter;
    if (!add) asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
    asm volatile(
        "{.reg .pred add; setp.ne.b32 add, %37, 0; wgmma.mma_async.sync.aligned.m64n64k16.f32.f16.f16"
        "{%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, %17, %18, %19,"
        " %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31},"
        "{%32, %33, %34, %35}, %36, add, 1, 1, 0;}"
        : SIXTEEN(d, 0), SIXTEEN(d, 16)
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(descriptor), "r"((int)add));
#else
    b += threadIdx.x % 8 * 128 + ((2 * quarter + threadIdx.x / 8 % 2) ^ threadIdx.x % 8) * 16;
#pragma unroll
    for (int i = 0; i < 32; i += 4) {
        if (!add) d[i] = d[i + 1] = d[i + 2] = d[i + 3] = 0;
        asm volatile("{.reg .b32 x, y; ldmatrix.sync.aligned.m8n8.x2.shared.b16 {x, y}, [%8];"
                     "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32"
                     "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {x, y}, {%0, %1, %2, %3};}"
                     : FOUR(d, i) : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b + i * 256));
    }
#endif
}

__device__ void finish_products(float (&d)[32]) {
#if HOPPER
    asm volatile("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;"
                 : SIXTEEN(d, 0), SIXTEEN(d, 16) :: "memory");
#endif
}
