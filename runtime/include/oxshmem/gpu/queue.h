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

/* Neighbouring lanes that make one message, for the bytes from `start` to `end` of the segment. */
struct Run {
    u32 head;
    u64 start, end;
};

OXSHMEM_DEVICE Run find_run(Lanes lanes, Queue *queue, Op op, u64 offset, char *local, u64 len) {
    Lanes below = lanes & lanes_below(lane()), so_far = below | (Lanes)1 << lane();
    u32 previous = below ? last_of(below) : lane();
    bool joins = below && op < ATOMIC;
    joins &= shuffle(lanes, (u64)queue + op, previous) == (u64)queue + op;
    joins &= shuffle(lanes, offset + len, previous) == offset;
    joins &= shuffle(lanes, (u64)local + len, previous) == (u64)local || op >= PUT_INLINE;
    Lanes heads = ballot(lanes, !joins), later = heads & ~so_far;
    u32 head = last_of(heads & so_far);
    u32 tail = last_of(later ? lanes & lanes_below(first_of(later)) : lanes);
    return Run{head, shuffle(lanes, offset, head), shuffle(lanes, offset + len, tail)};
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
    Lanes lanes = active_lanes();
    Run run = find_run(lanes, queue, op, offset, local, len);
    bool is_head = lane() == run.head, has_reply = op == GET_INLINE || op == FETCHING_ATOMIC;
    bool has_ticket = false, is_posted = false;
    u64 ticket = 0;
    while (ballot(lanes, run.start < run.end)) {
        bool is_ready = false;
        if (is_head && run.start < run.end) {
            if (!has_ticket)
                ticket = apply<u64>(ADD, &queue->claimed, 1);
            has_ticket = true;
            is_ready = is_posted ? has_completed(queue, ticket + 1) : is_free(queue, ticket);
        }
        Lanes ready = ballot(lanes, is_ready);
        if (!ready) {
            nap();
            continue;
        }
        is_ready = ready >> run.head & 1;
        ticket = shuffle(lanes, ticket, run.head);
        u64 slot = ticket & (queue->depth - 1);
        Entry *entry = &queue->entries[slot];
        u64 stop = op < PUT_INLINE ? run.end : least<u64>(run.end, run.start + PAYLOAD);
        u64 from = offset > run.start ? offset : run.start, to = least(offset + len, stop);

        sync_lanes(lanes);
        if (is_ready && from < to && (is_posted || op == PUT_INLINE)) {
            char *own = local + (from - offset), *carried = entry->payload + (from - run.start);
            copy_short(is_posted ? own : carried, is_posted ? carried : own, to - from, 0, 1);
        }
        sync_lanes(lanes);
        if (!is_ready)
            continue;

        if (is_head && !is_posted) {
            entry->op = op, entry->amo = amo;
            entry->fences = load(queue->context_fences) + load(&queue->fences);
            entry->offset = run.start, entry->len = stop - run.start, entry->local = (u64)local;
            entry->operand = operand, entry->compare = compare;
            order_for_system();
            store(&entry->doorbell, ticket + 1);
        } else if (is_head) {
            __threadfence();
        }
        is_posted = has_reply && !is_posted;
        if (!is_posted) {
            if (is_head)
                store(&queue->released[slot], ticket + 1);
            run.start = stop, has_ticket = false;
        }
    }
    /* A lane's later quiet or fence must find the ticket that its head took. */
    sync_lanes(lanes);
    if (waits)
        await(queue, ticket + 1);
}

/* These two keep a value's address, and so a stack frame, out of the mapped path. */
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
