/* From a symmetric address and a PE to the way there, and what becomes of a wrong one. */
#ifndef OXSHMEM_GPU_PEERS_H
#define OXSHMEM_GPU_PEERS_H

#if !defined(__CUDACC_RTC__) && !defined(__HIP__)
#include <stdio.h>
#endif

#include "group.h"
#include "layout.h"

namespace oxshmem_gpu {

typedef const shmemg_ctx_t &Ctx;

/* Has the proxy end the job. The trap comes late, or the program might exit before the message,
 * and MPS would fail its other clients too. */
OXSHMEM_DEVICE_COLD void report(oxshmem_gpu_state *state, Mistake mistake, u64 value, u64 len) {
    if (!state) {
        /* Without atomics on PCIe, AMD's runtime launches no kernel that has a printf. */
#if !defined(__HIP__) && !defined(OXSHMEM_GPU_LIBRARY)
        printf("oxshmem: a kernel's context is not set, or is of another version than its "
               "shmemg.h: see shmemg_ctx_set_default\n");
#endif
    } else {
        if (apply<u64>(SWAP, &state->has_failed, 1) == 0) {
            Fault *fault = state->fault;
            fault->value = value, fault->len = len, fault->thread = thread_rank();
            fault->block = blockIdx.x + (u64)gridDim.x * (blockIdx.y + gridDim.y * blockIdx.z);
            order_for_system();
            store<u64>(&fault->mistake, mistake);
        }
        for (u32 naps = 0; naps < 1 << 21; naps++)
            doze();
    }
    trap();
}

OXSHMEM_DEVICE void require(Ctx ctx, bool holds, Mistake mistake, u64 value, u64 len = 0) {
    bool is_ours = ctx._layout == OXSHMEM_GPU_LAYOUT;
    if (__builtin_expect(!(holds && is_ours), 0)) {
        report(is_ours ? ctx._state : nullptr, mistake, value, len);
        __builtin_unreachable();
    }
}

/* For a call that has no argument to check. */
OXSHMEM_DEVICE Ctx checked(Ctx ctx) {
    require(ctx, true, BAD_PE, 0);
    return ctx;
}

OXSHMEM_DEVICE void end_job(Ctx ctx, int status) { require(ctx, false, GLOBAL_EXIT, status); }

/* A count that overflows is left to fail the test of its range. */
OXSHMEM_DEVICE u64 bytes_in(u64 count, u64 size) {
    return count > ~0ull / size ? ~0ull : count * size;
}

/* Where `is_own` says that the PE is this one, any address will do. */
OXSHMEM_DEVICE u64 offset_of(Ctx ctx, const void *address, u64 len, bool is_own = false) {
    u64 offset = (u64)address - ctx._base;
    require(ctx, is_own || (offset < ctx._size && len <= ctx._size - offset), BAD_ADDRESS, (u64)address, len);
    return offset;
}

template <class T> OXSHMEM_DEVICE u64 offset_of_word(Ctx ctx, const T *word, bool is_own = false) {
    /* One branch, since a loop of these is bound by its instructions. */
    const u64 offset = (u64)word - ctx._base, end = ctx._size - least<u64>(ctx._size, sizeof(T) - 1);
    const bool is_aligned = (u64)word % sizeof(T) == 0;
    require(ctx, is_aligned & (is_own | (offset < end)), is_aligned ? BAD_ADDRESS : MISALIGNED, (u64)word, sizeof(T));
    return offset;
}

struct Peer {
    u64 word;
    OXSHMEM_DEVICE bool is_mapped() const { return word % 2 == 0; }
    OXSHMEM_DEVICE char *at(u64 offset) const { return global_at(word + offset); }
};

OXSHMEM_DEVICE Queue *queue_of(Ctx ctx) { return &ctx._state->queue; }

/* The copy for functions that are not inlined: a kernel's own has no address. */
OXSHMEM_DEVICE Ctx in_memory(Ctx ctx) { return ctx._state->ctx; }

OXSHMEM_DEVICE Peer peer_of(Ctx ctx, int pe) {
    require(ctx, (u32)pe < ctx._n_pes, BAD_PE, pe);
    return Peer{load_constant(&ctx._peers[pe])};
}

OXSHMEM_DEVICE void *pointer_to(Ctx ctx, const void *address, int pe) {
    Peer peer = peer_of(ctx, pe);
    u64 offset = (u64)address - ctx._base;
    return peer.is_mapped() && offset < ctx._size ? peer.at(offset) : nullptr;
}

/* The unsigned type of each width, and conversions that keep the bits. */
template <int WIDTH> struct Unsigned;
template <> struct Unsigned<1> { typedef unsigned char Type; };
template <> struct Unsigned<2> { typedef unsigned short Type; };
template <> struct Unsigned<4> { typedef u32 Type; };
template <> struct Unsigned<8> { typedef u64 Type; };
template <class T> using Bits = typename Unsigned<sizeof(T)>::Type;

template <class To, class From> OXSHMEM_DEVICE To same_bits(From from) {
    static_assert(sizeof(To) == sizeof(From), "the sizes differ");
    To to;
#ifdef __CUDACC_RTC__
    memcpy((void *)&to, (const void *)&from, sizeof to);
#else
    __builtin_memcpy((void *)&to, (const void *)&from, sizeof to);
#endif
    return to;
}

} // namespace oxshmem_gpu

#endif
