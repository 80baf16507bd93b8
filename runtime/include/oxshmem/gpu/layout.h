/*
 * What kernels share with the gpu-ctx plugin, whose layout.rs has the same structures. Any change
 * raises OXSHMEM_GPU_LAYOUT.
 *
 * A word in host memory has one writer at a time: CPU and GPU atomics are not atomic against each
 * other. Whatever kernels count together is in device memory.
 */
#ifndef OXSHMEM_GPU_LAYOUT_H
#define OXSHMEM_GPU_LAYOUT_H

#include "vendor.h"

namespace oxshmem_gpu {

enum { PAYLOAD = 512 };

/* PUT and GET give the local buffer's address; the others use the entry's payload. */
enum Op { PUT, GET, PUT_INLINE, GET_INLINE, ATOMIC, FETCHING_ATOMIC };

/* A work entry, in host memory. */
struct Entry {
    /* Its ticket plus 1, written last. */
    u64 doorbell;
    u32 op, amo;
    /* It differs from the previous entry's if a fence lies between them. */
    u64 fences;
    u64 offset, len, local, operand, compare;
    char payload[PAYLOAD];
};

/* The device's end of a queue pair. Tickets count from 0, and ticket t uses entry t % depth. */
struct Queue {
    u64 claimed;
    /* A recent value of *completed, which is a bus crossing away. */
    u64 seen;
    u64 fences;
    /* A power of two. */
    u64 depth;
    Entry *entries;
    /* In host memory: all tickets below it are complete. */
    const u64 *completed;
    /* For each entry: 1 more than the last ticket whose owner has finished with it. */
    u64 *released;
    const u64 *context_fences;
};

enum Mistake { BAD_PE = 1, BAD_ADDRESS, MISALIGNED, BAD_COMPARISON, BAD_SIGNAL_OP };

/* A kernel's mistake, in host memory. The first field is written last. */
struct Fault {
    u64 mistake, value, len, block, thread;
};

} // namespace oxshmem_gpu

struct oxshmem_gpu_state {
    oxshmem_gpu::u64 fences, barriers, has_failed;
    oxshmem_gpu::Fault *fault;
    /* Symmetric: one for each round of a barrier. */
    oxshmem_gpu::u64 *flags;
    oxshmem_gpu::Queue *queues;
};

#endif
