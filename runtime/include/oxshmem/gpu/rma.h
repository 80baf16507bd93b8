/* Put, get and atomics, by whichever way a PE is reached. */
#ifndef OXSHMEM_GPU_RMA_H
#define OXSHMEM_GPU_RMA_H

#include "peers.h"
#include "queue.h"

namespace oxshmem_gpu {

/* Up to so many bytes are quicker in the payload than by a copy of the proxy's. */
enum { CARRIED_BY_THREAD = PAYLOAD / WARP, CARRIED_BY_WARP = 4 * PAYLOAD };

OXSHMEM_DEVICE Op carried(Op op) { return op == PUT ? PUT_INLINE : GET_INLINE; }

/* The proxy reaches global memory only. A get through the payload has to wait for its reply. */
OXSHMEM_DEVICE bool is_by_address(Group group, Op op, const void *local, u64 len, Return when) {
    u64 most = group.scope == BY_THREAD ? CARRIED_BY_THREAD : CARRIED_BY_WARP;
    return (len > most || (op == GET && when != WHEN_COMPLETE)) && is_global(local);
}

/* A group's transfer is one entry. */
OXSHMEM_DEVICE void queue_transfer(Queue *queue, u32 pe, Group group, Op op, u64 offset, char *local,
                                   u64 len, Return when) {
    Return if_carried = when == WHEN_COMPLETE ? AT_ONCE : when;
    if (is_by_address(group, op, local, len, when)) {
        if (group.rank() == 0)
            submit(queue, pe, op, offset, local, len, when);
    } else if (group.scope == BY_THREAD) {
        submit(queue, pe, carried(op), offset, local, len, if_carried);
    } else if (group.is_in_front()) {
        submit_together(queue, pe, carried(op), offset, local, len, if_carried);
    }
}

/* `op` is PUT or GET. */
OXSHMEM_DEVICE void transfer(Ctx ctx, Group group, Op op, void *dest, const void *source, u64 len,
                             int pe, Return when, bool is_own = false) {
    Peer peer = peer_of(ctx, pe);
    group.sync();
    if (len > 0) {
        u64 offset = offset_of(ctx, op == PUT ? dest : source, len, is_own);
        char *local = (char *)(op == PUT ? source : dest);
        if (!peer.is_mapped())
            queue_transfer(queue_of(ctx), pe, group, op, offset, local, len, when);
        else if (op == PUT)
            copy(group, peer.at(offset), local, len);
        else
            copy(group, local, peer.at(offset), len);
    }
    group.sync();
}

template <class T> OXSHMEM_DEVICE void put_value(Ctx ctx, T *dest, T value, int pe, bool is_own = false) {
    Peer peer = peer_of(ctx, pe);
    u64 offset = offset_of_word(ctx, dest, is_own);
    if (peer.is_mapped())
        store((Bits<T> *)peer.at(offset), same_bits<Bits<T>>(value));
    else
        submit_value(queue_of(ctx), pe, PUT_INLINE, offset, same_bits<Bits<T>>(value), sizeof(T));
    compiler_barrier();
}

template <class T> OXSHMEM_DEVICE T get_value(Ctx ctx, const T *source, int pe, bool is_own = false) {
    Peer peer = peer_of(ctx, pe);
    u64 offset = offset_of_word(ctx, source, is_own);
    compiler_barrier();
    if (peer.is_mapped())
        return same_bits<T>(load((const Bits<T> *)peer.at(offset)));
    return same_bits<T>((Bits<T>)submit_value(queue_of(ctx), pe, GET_INLINE, offset, 0, sizeof(T)));
}

/* `op` is ATOMIC or FETCHING_ATOMIC. */
template <class W>
OXSHMEM_DEVICE W update(Ctx ctx, int pe, Op op, u64 offset, Amo amo, W operand, W compare) {
    Peer peer = peer_of(ctx, pe);
    if (peer.is_mapped())
        return apply(amo, (W *)peer.at(offset), operand, compare);
    return submit_atomic(queue_of(ctx), pe, op, offset, sizeof(W), AT_ONCE, amo, operand, compare);
}

/* Lanes that all add the same to one word make one addition, and each gets its own old value. */
template <class W> OXSHMEM_DEVICE W add(Ctx ctx, int pe, Op op, u64 offset, W operand) {
    /* Votes of a whole warp are the cheap ones, and a mapped peer is worth no others. */
    const Lanes all = ~(Lanes)0 >> (8 * sizeof(Lanes) - warp_size());
    Peer peer = peer_of(ctx, pe);
    if (peer.is_mapped() && (active_lanes() != all || ballot(all, !agrees(all, offset))))
        return op == ATOMIC ? add_to((W *)peer.at(offset), operand), 0 : apply(ADD, (W *)peer.at(offset), operand);
    Lanes lanes = active_lanes();
    bool is_alike = agrees(lanes, (u64)(ctx._peers + pe));
    is_alike &= agrees(lanes, offset);
    is_alike &= agrees(lanes, operand);
    bool is_merged = ballot(lanes, is_alike) == lanes;
    u32 place = is_merged ? count_of(lanes & lanes_below(lane())) : 0;
    W old = 0;
    /* Each lane's fences must hold for the addition that the first makes for it. */
    sync_lanes(lanes);
    if (place == 0)
        old = update<W>(ctx, pe, op, offset, ADD, is_merged ? operand * count_of(lanes) : operand, 0);
    sync_lanes(lanes);
    if (is_merged && op == FETCHING_ATOMIC)
        old = shuffle(lanes, old, first_of(lanes)) + place * operand;
    return old;
}

template <class T>
OXSHMEM_DEVICE T atomic(Ctx ctx, Op op, Amo amo, const T *target, T operand, T compare, int pe) {
    typedef Bits<T> W;
    u64 offset = offset_of_word(ctx, target);
    W bits = same_bits<W>(operand);
    compiler_barrier();
    W old = amo == ADD ? add(ctx, pe, op, offset, bits)
                       : update(ctx, pe, op, offset, amo, bits, same_bits<W>(compare));
    compiler_barrier();
    return same_bits<T>(old);
}

} // namespace oxshmem_gpu

#endif
