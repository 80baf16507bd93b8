/*
 * The way to a PE that is not mapped. The rest of the headers use only submit, its two forms for
 * values, order and drain, so that another kind of queue can take this one's place.
 */
#ifndef OXSHMEM_GPU_QUEUE_H
#define OXSHMEM_GPU_QUEUE_H

#include "group.h"
#include "layout.h"

namespace oxshmem_gpu {

/* Whether the first `count` tickets are complete. */
OXSHMEM_DEVICE bool has_completed(Queue *queue, u64 count) {
    u64 seen = load_acquire(&queue->seen);
    if (seen >= count)
        return true;
    u64 completed = load_acquire(queue->completed);
    if (completed > seen) {
        __threadfence();
        apply(COMPARE_SWAP, &queue->seen, completed, seen);
    }
    return completed >= count;
}

OXSHMEM_DEVICE void await(Queue *queue, u64 count) {
    while (!has_completed(queue, count))
        nap();
}

/* Device memory is asked first, so that at most `depth` threads poll across the bus. */
OXSHMEM_DEVICE bool is_free(Queue *queue, u64 ticket) {
    u64 depth = queue->depth;
    return ticket < depth ||
           (load_acquire(&queue->released[ticket & (depth - 1)]) + depth > ticket &&
            has_completed(queue, ticket - depth + 1));
}

/*
 * One lane's operation. It stays in memory: a kernel is given as many registers as its neediest
 * path, so holding this in them would cost occupancy even where every PE is mapped.
 */
struct Request {
    Queue *queue;
    Op op;
    Amo amo;
    u64 offset, len, operand, compare;
    char *local;
    /* Neighbouring lanes make one message, for the bytes from `start` to `end` of the segment. */
    u64 start, end;
};

/* Sets `start` and `end`, and returns the first lane of the message. */
OXSHMEM_DEVICE u32 find_run(Lanes lanes, volatile Request &it) {
    Lanes below = lanes & lanes_below(lane()), so_far = below | (Lanes)1 << lane();
    u32 previous = below ? last_of(below) : lane();
    bool joins = below && it.op < ATOMIC;
    joins &= shuffle(lanes, (u64)it.queue + it.op, previous) == (u64)it.queue + it.op;
    joins &= shuffle(lanes, it.offset + it.len, previous) == it.offset;
    joins &= shuffle(lanes, (u64)it.local + it.len, previous) == (u64)it.local ||
             it.op >= PUT_INLINE;
    Lanes heads = ballot(lanes, !joins), later = heads & ~so_far;
    u32 head = last_of(heads & so_far);
    u32 tail = last_of(later ? lanes & lanes_below(first_of(later)) : lanes);
    it.start = shuffle(lanes, it.offset, head);
    it.end = shuffle(lanes, it.offset + it.len, tail);
    return head;
}

/* Where the entry that starts at `start` ends. */
OXSHMEM_DEVICE u64 stop_of(const volatile Request &it) {
    return it.op < PUT_INLINE ? it.end : least<u64>(it.end, it.start + PAYLOAD);
}

OXSHMEM_DEVICE Entry *entry_of(Queue *queue, u64 ticket) {
    return &queue->entries[ticket & (queue->depth - 1)];
}

/* Copies this lane's bytes into an entry's payload, or out of its reply. */
OXSHMEM_DEVICE void carry(const volatile Request &it, u64 ticket, bool is_reply) {
    u64 from = it.offset > it.start ? it.offset : it.start;
    u64 to = least<u64>(it.offset + it.len, stop_of(it));
    if (from >= to)
        return;
    char *own = it.local + (from - it.offset);
    char *carried = entry_of(it.queue, ticket)->payload + (from - it.start);
    copy_short(is_reply ? own : carried, is_reply ? carried : own, to - from, 0, 1);
}

OXSHMEM_DEVICE void post(const volatile Request &it, u64 ticket) {
    Queue *queue = it.queue;
    Entry *entry = entry_of(queue, ticket);
    entry->op = it.op, entry->amo = it.amo;
    entry->fences = load(queue->context_fences) + load(&queue->fences);
    entry->offset = it.start, entry->len = stop_of(it) - it.start, entry->local = (u64)it.local;
    entry->operand = it.operand, entry->compare = it.compare;
    order_for_system();
    store(&entry->doorbell, ticket + 1);
}

OXSHMEM_DEVICE void release(Queue *queue, u64 ticket) {
    store(&queue->released[ticket & (queue->depth - 1)], ticket + 1);
}

/*
 * Queues one operation. What passes through the payload is copied by the time it returns; a buffer
 * that is given by address is done with by then only if it `waits`.
 *
 * All the lanes go round one loop, and none waits inside it: where lanes run in step, one that
 * waited for room would stop the neighbour whose entry is ahead of it.
 */
OXSHMEM_DEVICE_COLD void submit(Queue *queue, Op op, u64 offset, char *local, u64 len, bool waits,
                                Amo amo = FETCH, u64 operand = 0, u64 compare = 0) {
    Request request = {queue, op, amo, offset, len, operand, compare, local, 0, 0};
    volatile Request &it = request;
    Lanes lanes = active_lanes();
    u32 head = find_run(lanes, it);
    bool is_head = lane() == head, has_ticket = false, is_posted = false;
    u64 ticket = 0;
    while (ballot(lanes, it.start < it.end)) {
        bool is_ready = false;
        if (is_head && it.start < it.end) {
            if (!has_ticket)
                ticket = apply<u64>(ADD, &it.queue->claimed, 1);
            has_ticket = true;
            is_ready = is_posted ? has_completed(it.queue, ticket + 1) : is_free(it.queue, ticket);
        }
        Lanes ready = ballot(lanes, is_ready);
        if (!ready) {
            nap();
            continue;
        }
        is_ready = ready >> head & 1;
        ticket = shuffle(lanes, ticket, head);

        sync_lanes(lanes);
        if (is_ready && (is_posted || it.op == PUT_INLINE))
            carry(it, ticket, is_posted);
        sync_lanes(lanes);
        if (!is_ready)
            continue;

        if (is_head && !is_posted)
            post(it, ticket);
        else if (is_head)
            __threadfence();
        is_posted = !is_posted && (it.op == GET_INLINE || it.op == FETCHING_ATOMIC);
        if (!is_posted) {
            if (is_head)
                release(it.queue, ticket);
            it.start = stop_of(it), has_ticket = false;
        }
    }
    /* A lane's later quiet or fence must find the ticket that its head took. */
    sync_lanes(lanes);
    if (waits)
        await(it.queue, ticket + 1);
}

/* These two keep a value's address, and so its store to the stack, out of the mapped path. */
OXSHMEM_DEVICE_COLD u64 submit_value(Queue *queue, Op op, u64 offset, u64 value, u32 len) {
    submit(queue, op, offset, (char *)&value, len, false);
    return value;
}

OXSHMEM_DEVICE_COLD u64 submit_atomic(Queue *queue, Op op, u64 offset, u32 len, bool waits, Amo amo,
                                      u64 operand, u64 compare) {
    u64 old = 0;
    submit(queue, op, offset, (char *)&old, len, waits, amo, operand, compare);
    return old;
}

/* Puts a fence into one queue, or into all of a context's, by its count of fences. */
OXSHMEM_DEVICE void order(u64 *fences) { apply<u64>(ADD, fences, 1); }

/* Returns once all that is in the queues is complete. */
OXSHMEM_DEVICE_COLD void drain(Queue *queues, u32 count) {
    for (Queue *queue = queues; queue < queues + count; queue++)
        await(queue, load(&queue->claimed));
}

} // namespace oxshmem_gpu

#endif
