/*
 * A long collective of mapped members, by a whole grid. Its threads keep nothing on their stacks,
 * which for so many would cost more than a megabyte of data does. So they call no function, and
 * what has to outlast their loops is in shared memory.
 */
#ifndef OXSHMEM_GPU_GRID_H
#define OXSHMEM_GPU_GRID_H

#include "oxshmem/gpu/collectives.h"

namespace oxshmem_gpu {

OXSHMEM_DEVICE Workers workers_for(u32 block) {
    return {block * blockDim.x + threadIdx.x, gridDim.x * blockDim.x};
}

/* The bytes `from` to `to` of a piece of each member's buffers. It reads all of an aligned one. */
struct GridPieces {
    enum { BATCH = 4, IS_INLINE = true };
    Members members;
    u64 dest, source;
    u32 from, to;

    OXSHMEM_DEVICE void read(u32 first, u32 end, Vector *held) const {
#pragma unroll
        for (u32 i = 0; i < BATCH; i++) {
            const char *at = global_at(source + members.sources[least(first + i, end - 1)]);
            held[i] = {};
            if (first + i < end && source % PIECE == 0)
                held[i] = *(const Vector *)at;
#pragma unroll
            for (u32 word = 0; word < 4; word++)
                if (source % PIECE && 4 * word < to)
                    held[i].words[word] = ((const u32 *)at)[word];
        }
    }

    OXSHMEM_DEVICE void write(u32 member, Vector piece) const {
        char *at = global_at(dest + members.dests[member]);
        const u32 bits = (u32)dest | from | to;
        if (bits % PIECE == 0) {
            *(Vector *)at = piece;
            return;
        }
#pragma unroll 1
        for (u32 byte = from; byte < to; byte += bits % 4 ? 1 : 4) {
            const u32 *all = piece.words;
            u32 word = byte < 4 ? all[0] : byte < 8 ? all[1] : byte < 12 ? all[2] : all[3];
            if (bits % 4)
                at[byte] = word >> byte % 4 * 8;
            else
                *(u32 *)(at + byte) = word;
        }
    }
};

/* A member's share, of which each block does its work. */
struct Work {
    Call share;
    Members members;
};

/* What `fold` does for aligned sums, with nothing left to decide and more loads in flight. */
template <u32 ELEMENT> OXSHMEM_DEVICE void add_up(const Work &work, u64 len) {
    enum { MEMBERS = 2, PIECES = 2 };
    const Reduction how = {ELEMENT, OXSHMEM_GPU_SUM};
    const Members &members = work.members;
    const Workers workers = workers_for(blockIdx.x);
    const u32 stride = workers.size * PIECE, step = work.share.step;
#pragma unroll 1
    for (u64 at = (u64)workers.rank * PIECE; at < len; at += PIECES * stride) {
        Partial sums[PIECES] = {};
        auto has = [&](u32 piece) { return at + piece * stride < len; };
        auto write = [&](u32 member) {
            char *to = global_at((u64)work.share.dest + at + members.dests[member]);
#pragma unroll
            for (u32 piece = 0; piece < PIECES; piece++)
                if (has(piece))
                    *(Vector *)(to + piece * stride) = narrowed(sums[piece], how);
        };
#pragma unroll 1
        for (u32 first = 0; first < members.size; first += MEMBERS) {
            Vector held[MEMBERS][PIECES] = {};
#pragma unroll
            for (u32 i = 0; i < MEMBERS; i++) {
                const u64 distance = members.sources[least(first + i, members.size - 1)];
                const char *from = global_at((u64)work.share.source + at + distance);
#pragma unroll
                for (u32 piece = 0; piece < PIECES; piece++)
                    if (first + i < members.size && has(piece))
                        held[i][piece] = *(const Vector *)(from + piece * stride);
            }
#pragma unroll
            for (u32 i = 0; i < MEMBERS; i++) {
                const u32 member = first + i;
                if (step == OXSHMEM_GPU_EXSCAN && member < members.size)
                    write(member);
#pragma unroll
                for (u32 piece = 0; piece < PIECES; piece++) {
                    const Partial next = widened(held[i][piece], how);
                    if (member < members.size)
                        sums[piece] = member ? combined<true>(sums[piece], next, how) : next;
                }
                if (step == OXSHMEM_GPU_INSCAN && member < members.size)
                    write(member);
            }
        }
        if (step == OXSHMEM_GPU_REDUCE_SCATTER)
            write(members.rank);
#pragma unroll 1
        for (u32 member = 0; member < members.size && step == OXSHMEM_GPU_REDUCE; member++)
            write(member);
    }
}

/* Returns how many of the first bytes it has dealt with. */
OXSHMEM_DEVICE u64 try_adding_up(const Work &work) {
    const Call &call = work.share;
    const u64 len = call.len / PIECE * PIECE;
    if (call.how.op != OXSHMEM_GPU_SUM || ((u64)call.dest | (u64)call.source) % PIECE)
        return 0;
    switch (call.how.element) {
    case OXSHMEM_GPU_SIGNED + 2:
    case OXSHMEM_GPU_UNSIGNED + 2:
        return add_up<OXSHMEM_GPU_UNSIGNED + 2>(work, len), len;
    case OXSHMEM_GPU_SIGNED + 3:
    case OXSHMEM_GPU_UNSIGNED + 3:
        return add_up<OXSHMEM_GPU_UNSIGNED + 3>(work, len), len;
    case OXSHMEM_GPU_HALF:
        return add_up<OXSHMEM_GPU_HALF>(work, len), len;
    case OXSHMEM_GPU_BFLOAT16:
        return add_up<OXSHMEM_GPU_BFLOAT16>(work, len), len;
    case OXSHMEM_GPU_FLOAT:
    case OXSHMEM_GPU_COMPLEXF:
        return add_up<OXSHMEM_GPU_FLOAT>(work, len), len;
    case OXSHMEM_GPU_DOUBLE:
    case OXSHMEM_GPU_COMPLEXD:
        return add_up<OXSHMEM_GPU_DOUBLE>(work, len), len;
    default:
        return 0;
    }
}

/* The part of `block`. Its own threads have the quick loops, and a stand-in must take the same bytes. */
OXSHMEM_DEVICE void work_on(const Work &work, u32 block, bool is_own = true) {
    const Call &call = work.share;
    if (!call.reduces())
        return move_share(call, work.members, workers_for(block));
    const u64 done = is_own ? try_adding_up(work) : 0;
    const Workers workers = workers_for(block);
    if (done == call.len)
        return;
    const u32 turn = done ? (workers.rank + workers.size - done / PIECE % workers.size) % workers.size : workers.rank;
    /* Pieces are aligned in the source, unless that could cut a complex number in two. */
    const u32 skew = call.how.element >= OXSHMEM_GPU_COMPLEXF ? 0 : (u64)call.source % PIECE;
#pragma unroll 1
    for (u64 at = done + (u64)turn * PIECE; at < call.len + skew; at += (u64)workers.size * PIECE)
        reduce_piece(call, work.members,
                     GridPieces{work.members, (u64)call.dest + at - skew, (u64)call.source + at - skew,
                                at ? 0 : skew, (u32)least<u64>(PIECE, call.len + skew - at)});
}

OXSHMEM_DEVICE_COLD void stand_in(const Work &work, u32 block) { work_on(work, block, false); }

/* Whether all members were heard from within about a millisecond, or if it `insists` at all. */
OXSHMEM_DEVICE bool hears_all(Team team, u64 number, bool insists) {
    const Group warp = {BY_WARP};
    bool has_heard;
    for (Backoff backoff; !(has_heard = Round::first(team).has_heard(warp, number));) {
        if (!insists && backoff.looks > LONG_WAIT)
            break;
        backoff.pause();
    }
    return ballot(warp.lanes(), has_heard) == warp.lanes();
}

/* By one thread of a block. Returns whether that is the last to get here. */
OXSHMEM_DEVICE bool end_block(Scratch *own, bool gives_up) {
    if (gives_up)
        own->shares[apply<u32>(ADD, &own->given_up, 1)] = blockIdx.x;
    __threadfence();
    if (apply<u32>(ADD, &own->ended, 1) < gridDim.x - 1)
        return false;
    __threadfence();
    return true;
}

/* What a block's threads have in common. */
struct Crew {
    Team team;
    Work work;
    /* Of the team's last barrier, once its members have met. */
    u64 number;
    bool works, is_last;
};

/* By the first warp. Unless the members have met, they are few enough for one round. */
OXSHMEM_DEVICE void enter(Ctx ctx, Team team, Call call, bool has_met, Crew &crew) {
    const u64 number = team.own->barriers + !has_met;
    const Round round = Round::first(team);
    if (!has_met && blockIdx.x == 0 && threadIdx.x < round.count) {
        const Peer peer = team.scratch_of(round.target(team, threadIdx.x));
        release_word(ctx._flush, (u64 *)peer.at(team.offset_of(round.flags + threadIdx.x)), number, false);
    }
    const Call share = share_of(call, members_of(team));
    const bool works = has_met || hears_all(team, number, false);
    if (threadIdx.x == 0)
        crew = {team, {share, members_of(team)}, number, works, false};
}

/*
 * The kernel that the members wait for may need the room that this grid takes. So a block that has
 * waited long leaves its part to the last one, which alone waits for the other members' shares.
 */
OXSHMEM_DEVICE void run_on_grid(Ctx ctx, Crew &crew) {
    if (crew.works)
        work_on(crew.work, blockIdx.x);
    __syncthreads();
    if (threadIdx.x == 0)
        crew.is_last = end_block(crew.team.own, !crew.works);
    __syncthreads();
    if (!crew.is_last)
        return;

    const u32 given_up = load(&crew.team.own->given_up);
    if (given_up > 0 && threadIdx.x < warp_size())
        hears_all(crew.team, crew.number, true);
    __syncthreads();
#pragma unroll 1
    for (u32 at = 0; at < given_up; at++)
        stand_in(crew.work, crew.team.own->shares[at]);
    if (threadIdx.x == 0) {
        Scratch *own = crew.team.own;
        own->ended = own->given_up = 0, own->barriers = crew.number;
    }
    /* As a member does that maps fewer of the others, or has only one block. */
    meet(in_memory(ctx), {BY_BLOCK}, crew.team, false);
}

} // namespace oxshmem_gpu

#endif
