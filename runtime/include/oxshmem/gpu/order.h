/* Fence, quiet and signals. */
#ifndef OXSHMEM_GPU_ORDER_H
#define OXSHMEM_GPU_ORDER_H

#include "rma.h"

namespace oxshmem_gpu {

OXSHMEM_DEVICE void fence_stores(Ctx ctx) {
    order_for_system();
    flush_host_path(ctx._flush);
}

OXSHMEM_DEVICE void fence(Ctx ctx) {
    if (checked(ctx)._has_queue)
        order(queue_of(ctx));
    fence_stores(ctx);
}

/* An entry is ordered after the thread's stores as it is posted. */
OXSHMEM_DEVICE void fence_pe(Ctx ctx, int pe) {
    if (peer_of(ctx, pe).is_mapped())
        fence_stores(ctx);
    else
        order(queue_of(ctx));
}

OXSHMEM_DEVICE void fence_system(Ctx ctx) {
    __threadfence_system();
    flush_host_path(checked(ctx)._flush);
}

OXSHMEM_DEVICE void quiet(Ctx ctx) {
    if (checked(ctx)._has_queue)
        drain(queue_of(ctx));
    fence_system(ctx);
}

/*
 * Setting is a plain store at the target, so the proxy there needs no kernel for it. One that
 * `follows` comes after this thread's earlier puts to the PE.
 */
OXSHMEM_DEVICE void send_signal(Ctx ctx, uint64_t *word, u64 value, int how, int pe,
                                bool follows = false, Return when = AT_ONCE) {
    require(ctx, how == SHMEM_SIGNAL_SET || how == SHMEM_SIGNAL_ADD, BAD_SIGNAL_OP, how);
    Peer peer = peer_of(ctx, pe);
    u64 offset = offset_of_word(ctx, word);
    if (!peer.is_mapped()) {
        if (follows)
            order(queue_of(ctx));
        submit_atomic(queue_of(ctx), pe, ATOMIC, offset, sizeof value, when,
                      how == SHMEM_SIGNAL_SET ? SWAP : ADD, value, 0);
    } else if (follows) {
        release_word(ctx._flush, (u64 *)peer.at(offset), value, how == SHMEM_SIGNAL_ADD);
    } else if (how == SHMEM_SIGNAL_SET) {
        store((u64 *)peer.at(offset), value);
    } else {
        apply(ADD, (u64 *)peer.at(offset), value);
    }
}

/* A queue completes in order, so waiting for the signal is waiting for the data too. */
OXSHMEM_DEVICE void put_signal(Ctx ctx, Group group, void *dest, const void *source, u64 len,
                               uint64_t *word, u64 value, int how, int pe, Return when) {
    transfer(ctx, group, PUT, dest, source, len, pe, TO_POST_MORE);
    if (group.rank() == 0)
        send_signal(ctx, word, value, how, pe, true,
                    is_by_address(group, PUT, source, len, when) ? when : AT_ONCE);
    group.sync();
}

} // namespace oxshmem_gpu

#endif
