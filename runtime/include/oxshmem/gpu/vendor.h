/*
 * All that differs between NVIDIA and AMD. Atomics are relaxed and, like the loads and stores
 * here, of system scope. A function that takes lanes is called by exactly those lanes.
 */
#ifndef OXSHMEM_GPU_VENDOR_H
#define OXSHMEM_GPU_VENDOR_H

#include "handle.h"

#if defined(OXSHMEM_GPU_VENDOR)
/* The tests' simulator. */
#include OXSHMEM_GPU_VENDOR
#elif defined(__HIP__) && !defined(__HIPCC_RTC__)
#include <hip/hip_runtime.h>
#endif

#define OXSHMEM_DEVICE __device__ __forceinline__

/*
 * With -rdc, a function that is not inlined takes registers freely, and a kernel gets as many as its
 * neediest callee. Then a block of 1,024 threads cannot start. Older compilers have no limit to set.
 */
#if !defined(__CUDACC_RDC__)
#define OXSHMEM_DEVICE_COLD inline __device__ __attribute__((noinline))
#elif defined(__local_maxnreg__)
#define OXSHMEM_DEVICE_COLD inline __device__ __attribute__((noinline)) __local_maxnreg__(32)
#else
#define OXSHMEM_DEVICE_COLD OXSHMEM_DEVICE
#endif

namespace oxshmem_gpu {

typedef unsigned int u32;
typedef unsigned long long u64;

/* In the order of the library's own list. */
enum Amo { FETCH, SWAP, COMPARE_SWAP, ADD, AND, OR, XOR };

/* Two words that one instruction moves. Each arrives whole, but not both at once. */
struct alignas(16) Pair {
    u64 first, second;
};

#if defined(OXSHMEM_GPU_VENDOR)
#elif defined(__HIP__)

#define OXSHMEM_GPU_API(name) hip##name

typedef u64 Lanes;
/* The most lanes. Some devices have 32, and from ROCm 7 their number is no constant. */
enum { WARP = 64 };
OXSHMEM_DEVICE u32 warp_size() { return warpSize; }

/* A wavefront's lanes run in step, so a mask says nothing new. */
OXSHMEM_DEVICE Lanes active_lanes() { return __ballot(1); }
OXSHMEM_DEVICE Lanes ballot(Lanes, bool vote) { return __ballot(vote); }
OXSHMEM_DEVICE u64 shuffle(Lanes, u64 value, u32 lane) { return __shfl(value, lane); }
OXSHMEM_DEVICE void sync_lanes(Lanes) {
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
    __builtin_amdgcn_wave_barrier();
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}

OXSHMEM_DEVICE void order_for_system() { __builtin_amdgcn_fence(__ATOMIC_ACQ_REL, ""); }
OXSHMEM_DEVICE void flush_host_path(uint32_t *flush) {
    if (flush)
        __atomic_store_n(flush, 1u, __ATOMIC_SEQ_CST);
}

/* How often a waiting thread looks before it starts to nap, and in about a millisecond. */
enum { EAGER_LOOKS = 16, LONG_WAIT = 2000 };
OXSHMEM_DEVICE void nap() { __builtin_amdgcn_s_sleep(2); }
/* For some microseconds. */
OXSHMEM_DEVICE void doze() { __builtin_amdgcn_s_sleep(127); }
OXSHMEM_DEVICE u32 ticks() { return clock64(); }
OXSHMEM_DEVICE void trap() { __builtin_trap(); }

#ifdef __HIP_DEVICE_COMPILE__
#define OXSHMEM_GPU_IS(space, address) \
    __builtin_amdgcn_is_##space((const __attribute__((address_space(0))) void *)address)
#else
#define OXSHMEM_GPU_IS(space, address) !address
#endif
OXSHMEM_DEVICE bool is_private(const void *address) { return OXSHMEM_GPU_IS(private, address); }
OXSHMEM_DEVICE bool is_global(const void *address) {
    return !is_private(address) && !OXSHMEM_GPU_IS(shared, address);
}
OXSHMEM_DEVICE char *global_at(u64 address) { return (char *)address; }
OXSHMEM_DEVICE u64 load_constant(const uint64_t *word) { return *word; }

#else

#define OXSHMEM_GPU_API(name) cuda##name

typedef u32 Lanes;
enum { WARP = 32 };
OXSHMEM_DEVICE u32 warp_size() { return WARP; }

OXSHMEM_DEVICE Lanes active_lanes() { return __activemask(); }
OXSHMEM_DEVICE Lanes ballot(Lanes lanes, bool vote) { return __ballot_sync(lanes, vote); }
OXSHMEM_DEVICE u64 shuffle(Lanes lanes, u64 value, u32 lane) {
    return __shfl_sync(lanes, value, lane);
}
OXSHMEM_DEVICE void sync_lanes(Lanes lanes) { __syncwarp(lanes); }

OXSHMEM_DEVICE void order_for_system() { asm volatile("fence.acq_rel.sys;" ::: "memory"); }
OXSHMEM_DEVICE void flush_host_path(uint32_t *) {}

enum { EAGER_LOOKS = 16, LONG_WAIT = 2000 };
OXSHMEM_DEVICE void nap() { __nanosleep(64); }
OXSHMEM_DEVICE void doze() { __nanosleep(24000); }
OXSHMEM_DEVICE u32 ticks() { return clock64(); }
OXSHMEM_DEVICE void trap() { __trap(); }

OXSHMEM_DEVICE bool is_private(const void *address) { return __isLocal(address); }
OXSHMEM_DEVICE bool is_global(const void *address) { return __isGlobal(address); }
OXSHMEM_DEVICE char *global_at(u64 address) { return (char *)__cvta_global_to_generic(address); }
/* Unlike __ldg, this may be moved out of a loop. */
OXSHMEM_DEVICE u64 load_constant(const uint64_t *word) {
    u64 value;
    asm("ld.global.nc.u64 %0, [%1];" : "=l"(value) : "l"(word));
    return value;
}

#endif

#if defined(OXSHMEM_GPU_VENDOR) || defined(__HIP__)

template <class W> OXSHMEM_DEVICE W load(const W *word) {
    return __atomic_load_n(word, __ATOMIC_RELAXED);
}
template <class W> OXSHMEM_DEVICE W load_acquire(const W *word) {
    return __atomic_load_n(word, __ATOMIC_ACQUIRE);
}
template <class W> OXSHMEM_DEVICE void store(W *word, W value) {
    __atomic_store_n(word, value, __ATOMIC_RELAXED);
}
OXSHMEM_DEVICE Pair load_pair(const Pair *pair) { return {load(&pair->first), load(&pair->second)}; }
OXSHMEM_DEVICE void store_pair(Pair *pair, Pair value) {
    store(&pair->first, value.first), store(&pair->second, value.second);
}
/* Stores or adds `value`, after all that this thread has stored or seen. */
OXSHMEM_DEVICE void release_word(uint32_t *flush, u64 *word, u64 value, bool adds) {
    order_for_system();
    flush_host_path(flush);
    if (adds)
        __atomic_fetch_add(word, value, __ATOMIC_RELAXED);
    else
        store(word, value);
}
template <class W> OXSHMEM_DEVICE void add_to(W *word, W value) {
    __atomic_fetch_add(word, value, __ATOMIC_RELAXED);
}
template <class W> OXSHMEM_DEVICE W compare_swap(W *word, W expected, W value) {
    __atomic_compare_exchange_n(word, &expected, value, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
    return expected;
}
#define OXSHMEM_GPU_RMW(nvidia, gnu, word, value) __atomic_##gnu(word, value, __ATOMIC_RELAXED)
/* AMD's peers may be on PCIe, which has no atomics for and, or and xor, and drops them. */
template <class W> OXSHMEM_DEVICE W bitwise(Amo amo, W *word, W operand) {
    for (W old = load(word);;) {
        W value = amo == AND ? old & operand : amo == OR ? old | operand : old ^ operand;
        W found = compare_swap(word, old, value);
        if (found == old)
            return old;
        old = found;
    }
}

union Half {
    unsigned short bits;
    _Float16 value;
};
OXSHMEM_DEVICE float from_half(unsigned short bits) { return Half{bits}.value; }
OXSHMEM_DEVICE unsigned short to_half(float value) {
    Half half;
    half.value = value;
    return half.bits;
}

#else

template <class W> OXSHMEM_DEVICE W load(const W *word) { return *(const volatile W *)word; }
#define OXSHMEM_GPU_ACQUIRE(W, type, constraint)         \
    OXSHMEM_DEVICE W load_acquire(const W *word) {       \
        W value;                                         \
        asm volatile("ld.acquire.sys." type " %0, [%1];" \
                     : constraint(value)                 \
                     : "l"(word)                         \
                     : "memory");                        \
        return value;                                    \
    }
OXSHMEM_GPU_ACQUIRE(unsigned short, "u16", "=h")
OXSHMEM_GPU_ACQUIRE(u32, "u32", "=r")
OXSHMEM_GPU_ACQUIRE(u64, "u64", "=l")
template <class W> OXSHMEM_DEVICE void store(W *word, W value) { *(volatile W *)word = value; }
OXSHMEM_DEVICE Pair load_pair(const Pair *pair) {
    Pair value;
    asm volatile("ld.volatile.global.v2.u64 {%0, %1}, [%2];"
                 : "=l"(value.first), "=l"(value.second)
                 : "l"(pair));
    return value;
}
OXSHMEM_DEVICE void store_pair(Pair *pair, Pair value) {
    asm volatile("st.volatile.global.v2.u64 [%0], {%1, %2};" ::"l"(pair), "l"(value.first),
                 "l"(value.second));
}
OXSHMEM_DEVICE void release_word(uint32_t *, u64 *word, u64 value, bool adds) {
    if (adds)
        asm volatile("red.release.sys.global.add.u64 [%0], %1;" ::"l"(word), "l"(value) : "memory");
    else
        asm volatile("st.release.sys.global.u64 [%0], %1;" ::"l"(word), "l"(value) : "memory");
}
/* Unlike an atomic whose result is dropped, these get no reply. */
OXSHMEM_DEVICE void add_to(u32 *word, u32 value) {
    asm volatile("red.relaxed.sys.global.add.u32 [%0], %1;" ::"l"(word), "r"(value) : "memory");
}
OXSHMEM_DEVICE void add_to(u64 *word, u64 value) {
    asm volatile("red.relaxed.sys.global.add.u64 [%0], %1;" ::"l"(word), "l"(value) : "memory");
}
template <class W> OXSHMEM_DEVICE W compare_swap(W *word, W expected, W value) {
    return atomicCAS_system(word, expected, value);
}
#define OXSHMEM_GPU_RMW(nvidia, gnu, word, value) atomic##nvidia##_system(word, value)
template <class W> OXSHMEM_DEVICE W bitwise(Amo amo, W *word, W operand) {
    return amo == AND  ? atomicAnd_system(word, operand)
           : amo == OR ? atomicOr_system(word, operand)
                       : atomicXor_system(word, operand);
}

OXSHMEM_DEVICE float from_half(unsigned short bits) {
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
    return value;
}
OXSHMEM_DEVICE unsigned short to_half(float value) {
    unsigned short bits;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
    return bits;
}

#endif

/* Returns the old value. W is u32 or u64. */
template <class W> OXSHMEM_DEVICE W apply(Amo amo, W *word, W operand, W compare = 0) {
    switch (amo) {
    case SWAP:
        return OXSHMEM_GPU_RMW(Exch, exchange_n, word, operand);
    case COMPARE_SWAP:
        return compare_swap(word, compare, operand);
    case ADD:
        return OXSHMEM_GPU_RMW(Add, fetch_add, word, operand);
    case AND:
    case OR:
    case XOR:
        return bitwise(amo, word, operand);
    default:
        return load(word);
    }
}

#if !defined(OXSHMEM_GPU_VENDOR) && !defined(__CUDACC_RTC__) && !defined(__HIPCC_RTC__)

typedef OXSHMEM_GPU_API(Stream_t) Stream;

static inline const char *error_text(OXSHMEM_GPU_API(Error_t) status) {
    return status == OXSHMEM_GPU_API(Success) ? nullptr : OXSHMEM_GPU_API(GetErrorString)(status);
}

/* Returns NULL, or the vendor's error. These are static, since each library may have its own runtime. */
static inline const char *write_symbol(const shmemg_ctx_t &symbol, const void *value) {
    const char *error = error_text(OXSHMEM_GPU_API(MemcpyToSymbol)(symbol, value, sizeof symbol));
    return error ? error : error_text(OXSHMEM_GPU_API(StreamSynchronize)(0));
}

#if !defined(__HIP__) && CUDART_VERSION >= 12050
#define OXSHMEM_GPU_LOADS_LAZILY

template <class... A> static bool driver_does(const char *name, A... arguments) {
    void *function = nullptr;
    cudaGetDriverEntryPointByVersion(name, &function, 12040, cudaEnableDefault, nullptr);
    return function && ((int (*)(A...))function)(arguments...) == 0;
}

/* Loads all the kernels of the module that has this one. Where it fails they are loaded later. */
static inline void load_module_of(const void *kernel) {
    cudaFunction_t own;
    void *module;
    unsigned count;
    if (cudaGetFuncBySymbol(&own, kernel) == cudaSuccess && driver_does("cuFuncGetModule", &module, own) &&
        driver_does("cuModuleGetFunctionCount", &count, module)) {
        void **all = new void *[count];
        for (bool goes_on = driver_does("cuModuleEnumerateFunctions", all, count, module); goes_on && count;)
            goes_on = driver_does("cuFuncLoad", all[--count]);
        delete[] all;
    }
}
#endif

#endif

} // namespace oxshmem_gpu

#endif
