/*
 * The way to the PEs that are not mapped. The rest of the headers use only the forms of submit,
 * order and drain, so that another kind of queue can take this one's place.
 */
#ifndef OXSHMEM_GPU_QUEUE_H
#define OXSHMEM_GPU_QUEUE_H

#include "backoff.h"
#include "group.h"
#include "layout.h"

namespace oxshmem_gpu {

/* So many entries take the proxy hundreds of microseconds, and longer while threads look on. */
OXSHMEM_DEVICE void doze_if_far_behind(Queue *queue, u64 seen) {
    if ((u32)queue->depth > 256 && (u32)load(&queue->claimed) - (u32)seen > 256)
        doze();
}

/*
 * Whether the first `count` tickets are complete. One thread at a time looks across the bus, and
 * tells the others: many that did so would slow the very copies that they wait for.
 */
OXSHMEM_DEVICE bool has_completed(Queue *queue, u64 count) {
    u64 is_polled = load(&queue->is_polled), seen = load_acquire(&queue->seen);
    if (seen >= count)
        return true;
    if (is_polled || apply<u64>(COMPARE_SWAP, &queue->is_polled, 1, 0))
        return doze_if_far_behind(queue, seen), false;
    u64 completed = load_acquire(queue->completed);
    if (completed > seen) {
        __threadfence();
        apply(COMPARE_SWAP, &queue->seen, completed, seen);
    } else {
        doze_if_far_behind(queue, seen);
    }
    store<u64>(&queue->is_polled, 0);
    return completed >= count;
}

OXSHMEM_DEVICE void await(Queue *queue, u64 count) {
    for (Backoff backoff; !has_completed(queue, count);)
        backoff.pause();
}

OXSHMEM_DEVICE u64 index_of(const Queue *queue, u64 ticket) { return ticket & (queue->depth - 1); }

OXSHMEM_DEVICE bool is_free(Queue *queue, u64 ticket) {
    u64 depth = queue->depth;
    return ticket < depth ||
           (load_acquire(&queue->released[index_of(queue, ticket)]) + depth > ticket &&
            has_completed(queue, ticket - depth + 1));
}

OXSHMEM_DEVICE char *payload_of(const Queue *queue, u64 ticket) {
    return queue->payloads + index_of(queue, ticket) * PAYLOAD;
}

OXSHMEM_DEVICE void release(Queue *queue, u64 ticket) {
    store(&queue->released[index_of(queue, ticket)], ticket + 1);
}

/* What a call is done with on return: its buffer, or nothing. Or else another entry follows. */
enum Return { AT_ONCE, WHEN_COMPLETE, TO_POST_MORE };

/*
 * One lane's operation. It stays in memory: a kernel is given as many registers as its neediest
 * path, so holding this in them would cost occupancy even where every PE is mapped.
 */
struct Request {
    Queue *queue;
    u32 pe;
    Op op;
    Return when;
    Amo amo;
    u64 offset, len, operand, compare;
    char *local;
    u32 count;
    /* Neighbouring lanes make one message, for the bytes from `start` to `end` of the segment. */
    u64 start, end;
};

/* Sets `start` and `end`, and returns the first lane of the message. */
OXSHMEM_DEVICE u32 find_run(Lanes lanes, volatile Request &it) {
    Lanes below = lanes & lanes_below(lane()), so_far = below | (Lanes)1 << lane();
    u32 previous = below ? last_of(below) : lane();
    u64 kind = (u64)it.pe << 32 | it.op << 1 | (it.count > 1);
    bool joins = below && it.op < ATOMIC && it.count == 1;
    joins &= shuffle(lanes, (u64)it.queue, previous) == (u64)it.queue;
    joins &= shuffle(lanes, kind, previous) == kind;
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

/* Copies this lane's bytes into an entry's payload, or out of its reply. */
OXSHMEM_DEVICE void carry(const volatile Request &it, u64 ticket, bool is_reply) {
    u64 from = it.offset > it.start ? it.offset : it.start;
    u64 to = least<u64>(it.offset + it.len, stop_of(it));
    if (from >= to)
        return;
    char *own = it.local + (from - it.offset);
    char *carried = payload_of(it.queue, ticket) + (from - it.start);
    copy_short(is_reply ? own : carried, is_reply ? carried : own, to - from, 0, 1);
}

OXSHMEM_DEVICE void post(const volatile Request &it, u64 ticket, u64 len) {
    Queue *queue = it.queue;
    Entry *entry = &queue->entries[index_of(queue, ticket)];
    entry->pe = it.pe, entry->op = it.op, entry->amo = it.amo;
    entry->is_followed = it.when == TO_POST_MORE;
    entry->fences = load(&queue->fences), entry->count = it.count;
    entry->offset = it.start, entry->len = len, entry->local = (u64)it.local;
    entry->operand = it.operand, entry->compare = it.compare;
    order_for_system();
    store(&entry->doorbell, ticket + 1);
}

/*
 * Queues one operation. What passes through the payload is copied by the time it returns; a buffer
 * that is given by address is done with by then only if it returns WHEN_COMPLETE.
 *
 * All the lanes go round one loop, and none waits inside it: where lanes run in step, one that
 * waited for room would stop the neighbour whose entry is ahead of it.
 */
OXSHMEM_DEVICE_COLD void submit(Queue *queue, u32 pe, Op op, u64 offset, char *local, u64 len,
                                Return when = AT_ONCE, Amo amo = FETCH, u64 operand = 0,
                                u64 compare = 0, u32 count = 1) {
    Request request = {queue, pe, op, when, amo, offset, len, operand, compare, local, count, 0, 0};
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
            post(it, ticket, stop_of(it) - it.start);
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
    if (it.when == WHEN_COMPLETE)
        await(it.queue, ticket + 1);
}

/*
 * A warp's transfer through the payload, as one entry that takes several tickets. `op` is
 * PUT_INLINE or GET_INLINE. All its lanes wait together, and so for none of their own.
 */
OXSHMEM_DEVICE_COLD void submit_together(Queue *queue, u32 pe, Op op, u64 offset, char *local,
                                         u64 len, Return when) {
    const Group warp = {BY_WARP};
    const u32 rank = warp.rank(), size = warp.size();
    const u64 most = least<u64>(queue->depth, MOST_TICKETS) * PAYLOAD;
    for (u64 done = 0; done < len; done += most) {
        u32 part = least(most, len - done), tickets = (part + PAYLOAD - 1) / PAYLOAD;
        u64 first = rank == 0 ? apply<u64>(ADD, &queue->claimed, tickets) : 0;
        first = shuffle(warp.lanes(), first, 0);
        for (u32 at = rank; at < tickets; at += size)
            for (Backoff backoff; !is_free(queue, first + at);)
                backoff.pause();
        warp.sync();
        if (op == PUT_INLINE)
            copy_short(payload_of(queue, first), local + done, part, rank, size);
        warp.sync();
        Request request = {queue, pe, op, when, FETCH, 0, 0, 0, 0, nullptr, 1, offset + done, 0};
        if (rank == 0)
            post(request, first, part);
        if (op == GET_INLINE) {
            if (rank == 0)
                await(queue, first + tickets);
            warp.sync();
            copy_short(local + done, payload_of(queue, first), part, rank, size);
            warp.sync();
            __threadfence();
        }
        for (u32 at = rank; at < tickets; at += size)
            release(queue, first + at);
    }
}

/* These three keep a value's address, and so its store to the stack, out of the mapped path. */
OXSHMEM_DEVICE_COLD u64 submit_value(Queue *queue, u32 pe, Op op, u64 offset, u64 value, u32 len) {
    submit(queue, pe, op, offset, (char *)&value, len);
    return value;
}

OXSHMEM_DEVICE_COLD void submit_pair(Queue *queue, u32 pe, u64 offset, Pair pair, Return when) {
    submit(queue, pe, PUT_INLINE, offset, (char *)&pair, sizeof pair, when);
}

OXSHMEM_DEVICE_COLD u64 submit_atomic(Queue *queue, u32 pe, Op op, u64 offset, u32 len, Return when,
                                      Amo amo, u64 operand, u64 compare) {
    u64 old = 0;
    submit(queue, pe, op, offset, (char *)&old, len, when, amo, operand, compare);
    return old;
}

/* Puts a fence into the queue. */
OXSHMEM_DEVICE void order(Queue *queue) { apply<u64>(ADD, &queue->fences, 1); }

/* Returns once all that is in the queue is complete. */
OXSHMEM_DEVICE_COLD void drain(Queue *queue) { await(queue, load(&queue->claimed)); }

} // namespace oxshmem_gpu

#endif
