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

/* Each ticket has so many bytes of payload, and an entry takes at most so many tickets. */
enum { PAYLOAD = 512, MOST_TICKETS = 128 };

/* PUT and GET give the local buffer's address; the others use the entry's payload. */
enum Op { PUT, GET, PUT_INLINE, GET_INLINE, ATOMIC, FETCHING_ATOMIC };

/* In an entry's offset: it counts from the base of the context's scratch memory, not the space's. */
constexpr u64 IN_SCRATCH = 1ull << 62;

/* A work entry, in host memory. */
struct alignas(16) Entry {
    /* Its first ticket plus 1, written last. */
    u64 doorbell;
    u32 pe;
    unsigned char op, amo;
    /* Its thread is about to post another, so the proxy does well to wait for that. */
    unsigned short is_followed;
    /* It differs from that of the PE's previous entry if a fence lies between them. */
    u32 fences;
    /* If it is more than 1, PUT and GET move so many blocks. `operand` and `compare` are then the
     * strides, at the target and here. */
    u32 count;
    u64 offset, len, local, operand, compare;
};

/* The device's end of a context's queue. Tickets count from 0; ticket t uses entry t % depth. */
struct Queue {
    u64 claimed;
    /* A recent value of *completed, which is a bus crossing away. */
    u64 seen;
    /* Not zero while a thread makes that crossing. */
    u64 is_polled;
    u64 fences;
    /* A power of two. */
    u64 depth;
    Entry *entries;
    /* They go on past the last entry's, so that none wraps. */
    char *payloads;
    /* In host memory: all tickets below it are complete. */
    const u64 *completed;
    /* For each entry: 1 more than the last ticket whose owner has finished with it. */
    u64 *released;
};

/* The last is none, but travels as they do. */
enum Mistake { BAD_PE = 1, BAD_ADDRESS, MISALIGNED, BAD_COMPARISON, BAD_SIGNAL_OP, BAD_TEAM, BAD_ROOT, GLOBAL_EXIT };

/* A kernel's mistake, in host memory. The first field is written last. */
struct Fault {
    u64 mistake, value, len, block, thread;
};

/*
 * A team's members, at the index of its slot. Three lists by rank follow, in room for four that
 * have all the context's PEs: how far a member's space is from this PE's, where its Scratch is, and its
 * number. The first two are odd if they are not mapped, and the second is then its offset plus 1.
 */
struct alignas(16) Roster {
    /* Zero if the slot has no team. */
    u32 size;
    u32 rank;
    u64 handle;
    /* Every space and Scratch. */
    u64 is_all_mapped, unused;
};

enum { FLAGS = 48, MOST_SHARES = 768, INBOX = 64 << 10 };

/* A team's memory on one member, which is zero at first. Others write `flags` and `inboxes`. */
struct Scratch {
    /* How many of each it has been through. */
    u64 barriers, exchanges;
    /* In a collect: what this member gives, and what those before it do. */
    u64 len, offset;
    /* Of a grid: its blocks that have ended, and those that have left their share to the last. */
    u32 ended, given_up;
    u64 unused[11];
    u64 flags[FLAGS];
    unsigned short shares[MOST_SHARES];
    /* Exchanges use them in turn. */
    char inboxes[2][INBOX];
};

static_assert(sizeof(Scratch) == (2 << 10) + 2 * INBOX, "as in layout.rs");

/* Device memory through which reductions fetch and send what is not mapped. */
enum { LANDING = 4 << 20 };

} // namespace oxshmem_gpu

struct oxshmem_gpu_state {
    shmemg_ctx_t ctx;
    oxshmem_gpu::Queue queue;
    oxshmem_gpu::u64 has_failed;
    oxshmem_gpu::Fault *fault;
    char *landing;
    oxshmem_gpu::u64 is_landing_taken;
};

#endif
