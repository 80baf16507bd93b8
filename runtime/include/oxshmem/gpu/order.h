/* Fence, quiet, signals, waiting and the barrier. */
#ifndef OXSHMEM_GPU_ORDER_H
#define OXSHMEM_GPU_ORDER_H

#include "rma.h"

namespace oxshmem_gpu {

OXSHMEM_DEVICE void fence_stores(Ctx ctx) {
    order_for_system();
    flush_host_path(ctx._flush);
}

OXSHMEM_DEVICE void fence(Ctx ctx) {
    if (checked(ctx)._n_queues)
        order(&ctx._state->fences);
    fence_stores(ctx);
}

/* An entry is ordered after the thread's stores as it is posted. */
OXSHMEM_DEVICE void fence_pe(Ctx ctx, int pe) {
    Peer peer = peer_of(ctx, pe);
    if (peer.is_mapped())
        fence_stores(ctx);
    else
        order(&peer.queue()->fences);
}

OXSHMEM_DEVICE void fence_system(Ctx ctx) {
    __threadfence_system();
    flush_host_path(checked(ctx)._flush);
}

OXSHMEM_DEVICE void quiet(Ctx ctx) {
    if (checked(ctx)._n_queues)
        drain(ctx._state->queues, ctx._n_queues);
    fence_system(ctx);
}

/* Setting is a plain store at the target, so the proxy there needs no kernel for it. */
OXSHMEM_DEVICE void send_signal(Ctx ctx, uint64_t *word, u64 value, int how, int pe, bool waits) {
    require(ctx, how == SHMEM_SIGNAL_SET || how == SHMEM_SIGNAL_ADD, BAD_SIGNAL_OP, how);
    Amo amo = how == SHMEM_SIGNAL_SET ? SWAP : ADD;
    update<u64>(peer_of(ctx, pe), ATOMIC, offset_of_word(ctx, word), amo, value, 0, waits);
}

/* A queue completes in order, so waiting for the signal is waiting for the data too. */
template <class Group, class T>
OXSHMEM_DEVICE void put_signal(Ctx ctx, T *dest, const T *source, u64 count, uint64_t *word,
                               u64 value, int how, int pe, bool waits) {
    put<Group>(ctx, dest, source, count, pe, false);
    if (Group::rank() == 0) {
        fence_pe(ctx, pe);
        send_signal(ctx, word, value, how, pe, waits && is_by_address(source, bytes_in<T>(count)));
    }
    Group::sync();
}

template <class T> OXSHMEM_DEVICE bool compares(T found, int comparison, T value) {
    switch (comparison) {
    case SHMEM_CMP_EQ:
        return found == value;
    case SHMEM_CMP_NE:
        return found != value;
    case SHMEM_CMP_GT:
        return found > value;
    case SHMEM_CMP_GE:
        return found >= value;
    case SHMEM_CMP_LT:
        return found < value;
    default:
        return found <= value;
    }
}

template <class T> OXSHMEM_DEVICE T watch(Ctx ctx, const T *word, int comparison = SHMEM_CMP_EQ) {
    require(ctx, comparison >= SHMEM_CMP_EQ && comparison <= SHMEM_CMP_LE, BAD_COMPARISON,
            comparison);
    offset_of_word(ctx, word);
    return same_bits<T>(load_acquire((const Bits<T> *)word));
}

template <class T> OXSHMEM_DEVICE bool test(Ctx ctx, const T *word, int comparison, T value) {
    return compares(watch(ctx, word, comparison), comparison, value);
}

template <class T> OXSHMEM_DEVICE T wait_until(Ctx ctx, const T *word, int comparison, T value) {
    for (;; nap()) {
        T found = watch(ctx, word, comparison);
        if (compares(found, comparison, value))
            return found;
    }
}

/*
 * By dissemination, with stores alone. A flag only grows, since a neighbour may be one barrier
 * ahead; the fence keeps that store behind the last barrier's.
 */
OXSHMEM_DEVICE void meet(Ctx ctx) {
    u64 number = apply<u64>(ADD, &checked(ctx)._state->barriers, 1) + 1, *flag = ctx._state->flags;
#pragma unroll 1
    for (u32 distance = 1; distance < ctx._n_pes; distance *= 2, flag++) {
        fence(ctx);
        put_value(ctx, flag, number, (ctx._pe + distance) % ctx._n_pes);
        wait_until(ctx, flag, SHMEM_CMP_GE, number);
    }
}

template <class Group> OXSHMEM_DEVICE void barrier(Ctx ctx, bool completes) {
    Group::sync();
    if (Group::rank() == 0) {
        if (completes)
            quiet(ctx);
        meet(ctx);
    }
    Group::sync();
}

} // namespace oxshmem_gpu

#endif
