/* Put, get and atomics, by whichever way a PE is reached. */
#ifndef OXSHMEM_GPU_RMA_H
#define OXSHMEM_GPU_RMA_H

#include "peers.h"
#include "queue.h"

namespace oxshmem_gpu {

/* So many bytes from each lane fill a payload. */
enum { SLICE = PAYLOAD / WARP };

/* A count that overflows is left to fail the test of its range. */
template <class T> OXSHMEM_DEVICE u64 bytes_in(u64 count) {
    return count > ~0ull / sizeof(T) ? ~0ull : count * sizeof(T);
}
template <> OXSHMEM_DEVICE u64 bytes_in<void>(u64 count) { return count; }

/* The proxy reaches global memory only, and a few bytes are quicker in the payload. */
OXSHMEM_DEVICE bool is_by_address(const void *local, u64 len) {
    return len > SLICE && is_global(local);
}

/* `op` is PUT or GET. A get through the payload has to wait, so one that need not avoids it. */
template <class Group>
OXSHMEM_DEVICE void queue_transfer(Queue *queue, Op op, u64 offset, char *local, u64 len,
                                   bool waits) {
    Op carried = op == PUT ? PUT_INLINE : GET_INLINE;
    if (is_by_address(local, len) || (op == GET && !waits && is_global(local))) {
        if (Group::rank() == 0)
            submit(queue, op, offset, local, len, waits);
    } else if (Group::IS_ALONE) {
        submit(queue, carried, offset, local, len, false);
    } else {
        for (u64 at = Group::rank() * SLICE; at < len; at += Group::size() * SLICE)
            submit(queue, carried, offset + at, local + at, least<u64>(len - at, SLICE), false);
    }
}

template <class Group>
OXSHMEM_DEVICE void transfer(Ctx ctx, Op op, const void *symmetric, const void *buffer, u64 len,
                             int pe, bool waits) {
    Peer peer = peer_of(ctx, pe);
    Group::sync();
    if (len > 0) {
        u64 offset = offset_of(ctx, symmetric, len);
        char *local = (char *)buffer;
        if (!peer.is_mapped())
            queue_transfer<Group>(peer.queue(), op, offset, local, len, waits);
        else if (op == PUT)
            copy<Group>(peer.at(offset), local, len);
        else
            copy<Group>(local, peer.at(offset), len);
    }
    Group::sync();
}

template <class Group, class T>
OXSHMEM_DEVICE void put(Ctx ctx, T *dest, const T *source, u64 count, int pe, bool waits) {
    transfer<Group>(ctx, PUT, dest, source, bytes_in<T>(count), pe, waits);
}

template <class Group, class T>
OXSHMEM_DEVICE void get(Ctx ctx, T *dest, const T *source, u64 count, int pe, bool waits) {
    transfer<Group>(ctx, GET, source, dest, bytes_in<T>(count), pe, waits);
}

template <class T> OXSHMEM_DEVICE void put_value(Ctx ctx, T *dest, T value, int pe) {
    Peer peer = peer_of(ctx, pe);
    u64 offset = offset_of_word(ctx, dest);
    if (peer.is_mapped())
        store((Bits<T> *)peer.at(offset), same_bits<Bits<T>>(value));
    else
        submit_value(peer.queue(), PUT_INLINE, offset, same_bits<Bits<T>>(value), sizeof(T));
    compiler_barrier();
}

template <class T> OXSHMEM_DEVICE T get_value(Ctx ctx, const T *source, int pe) {
    Peer peer = peer_of(ctx, pe);
    u64 offset = offset_of_word(ctx, source);
    compiler_barrier();
    if (peer.is_mapped())
        return same_bits<T>(load((const Bits<T> *)peer.at(offset)));
    return same_bits<T>((Bits<T>)submit_value(peer.queue(), GET_INLINE, offset, 0, sizeof(T)));
}

/* `op` is ATOMIC or FETCHING_ATOMIC. One that `waits` is complete on return. */
template <class W>
OXSHMEM_DEVICE W update(Peer peer, Op op, u64 offset, Amo amo, W operand, W compare, bool waits) {
    if (peer.is_mapped())
        return apply(amo, (W *)peer.at(offset), operand, compare);
    return submit_atomic(peer.queue(), op, offset, sizeof(W), waits, amo, operand, compare);
}

/* Lanes that all add the same to one word make one addition, and each gets its own old value. */
template <class W> OXSHMEM_DEVICE W add(Peer peer, Op op, u64 offset, W operand) {
    Lanes lanes = active_lanes();
    bool is_alike = agrees(lanes, peer.word);
    is_alike &= agrees(lanes, offset);
    is_alike &= agrees(lanes, operand);
    bool is_merged = ballot(lanes, is_alike) == lanes;
    u32 place = is_merged ? count_of(lanes & lanes_below(lane())) : 0;
    W old = 0;
    /* Each lane's fences must hold for the addition that the first makes for it. */
    sync_lanes(lanes);
    if (place == 0)
        old = update<W>(peer, op, offset, ADD, is_merged ? operand * count_of(lanes) : operand, 0,
                        false);
    sync_lanes(lanes);
    if (is_merged && op == FETCHING_ATOMIC)
        old = shuffle(lanes, old, first_of(lanes)) + place * operand;
    return old;
}

template <class T>
OXSHMEM_DEVICE T atomic(Ctx ctx, Op op, Amo amo, const T *target, T operand, T compare, int pe) {
    typedef Bits<T> W;
    Peer peer = peer_of(ctx, pe);
    u64 offset = offset_of_word(ctx, target);
    W bits = same_bits<W>(operand);
    compiler_barrier();
    W old = amo == ADD ? add(peer, op, offset, bits)
                       : update(peer, op, offset, amo, bits, same_bits<W>(compare), false);
    compiler_barrier();
    return same_bits<T>(old);
}

} // namespace oxshmem_gpu

#endif
