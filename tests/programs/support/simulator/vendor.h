/*
 * A third vendor for shmemg.h, so that its real code runs on the CPU. A block is a thread of the
 * process and its lanes are coroutines, which change over only where a GPU's lanes would meet.
 */
#ifndef SIMULATOR_VENDOR_H
#define SIMULATOR_VENDOR_H

#include <stdlib.h>
#include <string.h>

#include <functional>

#define __device__
#define __global__
#define __constant__
#define __launch_bounds__(...)
#define __shared__ static thread_local
/* Left to the compiler, which is much quicker for it. */
#define __forceinline__ inline

#define __popcll __builtin_popcountll
#define __ffsll __builtin_ffsll
#define __clzll __builtin_clzll
#define __threadfence() __atomic_thread_fence(__ATOMIC_SEQ_CST)
#define __threadfence_system __threadfence

struct dim3 {
    unsigned x, y, z;
    dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
};
const dim3 &simulated(int which);
#define threadIdx simulated(0)
#define blockIdx simulated(1)
#define blockDim simulated(2)
#define gridDim simulated(3)

void __syncthreads();
/* Returns when the kernel has ended. */
void simulate(dim3 blocks, dim3 threads, std::function<void()> kernel);

namespace oxshmem_gpu {

typedef unsigned long long Lanes;
enum { WARP = SIMULATOR_WARP };
inline unsigned warp_size() { return WARP; }

Lanes active_lanes();
Lanes ballot(Lanes lanes, bool vote);
unsigned long long shuffle(Lanes lanes, unsigned long long value, unsigned lane);
inline void sync_lanes(Lanes lanes) { ballot(lanes, true); }

inline void order_for_system() { __atomic_thread_fence(__ATOMIC_ACQ_REL); }
inline void flush_host_path(uint32_t *flush) {
    if (flush)
        __atomic_store_n(flush, 1, __ATOMIC_SEQ_CST);
}

/* A lane that did not nap would keep the others from running. */
enum { EAGER_LOOKS = 0, LONG_WAIT = 20 };
void nap();
inline void doze() { nap(); }
inline unsigned ticks() { return rand(); }
inline void trap() { abort(); }

bool is_in_a_kernel();
bool is_private(const void *address);
bool is_global(const void *address);
inline char *global_at(unsigned long long address) { return (char *)address; }
inline unsigned long long load_constant(const uint64_t *word) { return *word; }

typedef void *Stream;

inline const char *write_symbol(shmemg_ctx_t &symbol, const void *value) {
    memcpy(&symbol, value, sizeof symbol);
    return nullptr;
}

} // namespace oxshmem_gpu

#endif
