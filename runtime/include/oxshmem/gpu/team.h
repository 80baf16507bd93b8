/* A team as kernels know it, and its barrier. */
#ifndef OXSHMEM_GPU_TEAM_H
#define OXSHMEM_GPU_TEAM_H

#include "order.h"

namespace oxshmem_gpu {

struct Team {
    const Roster *roster;
    Scratch *own;
    Queue *queue;
    u32 size, rank;
    /* How long each of the roster's lists is. */
    u32 room;

    OXSHMEM_DEVICE const u64 *distances() const { return (const u64 *)(roster + 1); }
    OXSHMEM_DEVICE const u64 *pes() const { return distances() + 2 * (u64)room; }
    OXSHMEM_DEVICE Peer scratch_of(u32 member) const { return {distances()[(u64)room + member]}; }

    /* Where a member has what this one has at `address`, as an offset for `scratch_of`. */
    OXSHMEM_DEVICE u64 offset_of(const void *address) const { return (u64)address - (u64)own; }
};

OXSHMEM_DEVICE Team team_in(Ctx ctx, u64 slot) {
    u64 bytes = sizeof(Roster) + 32 * (u64)ctx._n_pes;
    const Roster *roster = (const Roster *)(ctx._rosters + slot * bytes);
    /* Not by global_at: nvcc 13.0 then never ends, if the kernel has many parameters. */
    Scratch *own = (Scratch *)ctx._scratch + slot;
    return {roster, own, queue_of(ctx), roster->size, roster->rank, ctx._n_pes};
}

/* All the context's PEs. They have the slot after those of the program's teams. */
OXSHMEM_DEVICE Team everyone(Ctx ctx) {
    Team team = team_in(checked(ctx), ctx._team_slots);
    team.size = ctx._n_pes, team.rank = ctx._pe;
    return team;
}

/* A handle has its slot plus 1 in its low bits. */
OXSHMEM_DEVICE Team team_of(Ctx ctx, shmem_team_t handle) {
    u64 slot = ((u64)handle & 0xffffff) - 1;
    require(ctx, slot < ctx._team_slots, BAD_TEAM, (u64)handle);
    Team team = team_in(ctx, slot);
    require(ctx, team.roster->handle == (u64)handle, BAD_TEAM, (u64)handle);
    return team;
}

OXSHMEM_DEVICE int rank_in(Ctx ctx, shmem_team_t team) {
    return team ? (int)team_of(ctx, team).rank : -1;
}

OXSHMEM_DEVICE int size_of(Ctx ctx, shmem_team_t team) {
    return team ? (int)team_of(ctx, team).size : -1;
}

OXSHMEM_DEVICE int translate(Ctx ctx, shmem_team_t source, int member, shmem_team_t dest) {
    if (!source || !dest)
        return -1;
    Team from = team_of(ctx, source), to = team_of(ctx, dest);
    for (u32 rank = 0; rank < to.size && (u32)member < from.size; rank++)
        if (to.pes()[rank] == from.pes()[member])
            return rank;
    return -1;
}

/* A team of up to FLAT members meets in one round. A larger one does so by dissemination. */
enum { FLAT = 16, RADIX = 4 };

/*
 * In a round a member stores the barrier's number at the `count` members that are 1, 2, ... times
 * `distance` after it, and hears from as many. A flag only grows, since a member may be one barrier
 * ahead. One thread or warp does it all.
 */
struct Round {
    u64 *flags;
    u32 distance, count;

    static OXSHMEM_DEVICE Round first(Team team) {
        return {team.own->flags, 1, team.size <= FLAT ? team.size - 1 : RADIX - 1};
    }

    OXSHMEM_DEVICE Round next(Team team) const {
        u32 further = distance * RADIX;
        return {flags + count, further,
                team.size <= FLAT ? 0 : least<u32>(RADIX - 1, (team.size - 1) / further)};
    }

    OXSHMEM_DEVICE u32 target(Team team, u32 index) const {
        u32 member = team.rank + (least(index, count - 1) + 1) * distance;
        return member < team.size ? member : member - team.size;
    }

    OXSHMEM_DEVICE void announce(Ctx ctx, Team team, Group lanes, u64 number) const {
        /* Before the fence, which empties the cache. */
        Peer peer = team.scratch_of(target(team, lanes.rank()));
        /* That keeps this flag behind the last barrier's. */
        if (ctx._has_queue && lanes.rank() == 0)
            order(team.queue);
        lanes.sync();
        fence_stores(ctx);
#pragma unroll 1
        for (u32 index = lanes.rank(); index < count; index += lanes.size()) {
            u64 offset = team.offset_of(flags + index);
            if (index != lanes.rank())
                peer = team.scratch_of(target(team, index));
            if (peer.is_mapped())
                store((u64 *)peer.at(offset), number);
            else
                submit_value(team.queue, team.pes()[target(team, index)], PUT_INLINE,
                             peer.word - 1 + offset, number, sizeof number);
        }
    }

    /* Whether those of this lane have come. */
    OXSHMEM_DEVICE bool has_heard(Group lanes, u64 number) const {
        if (count <= lanes.size())
            return lanes.rank() >= count || load_acquire(flags + lanes.rank()) >= number;
        /* Loads that acquire would wait for each other. */
        u64 lowest = ~0ull;
#pragma unroll 1
        for (u32 index = lanes.rank(); index < count; index += 8 * lanes.size()) {
#pragma unroll
            for (u32 i = 0; i < 8; i++)
                lowest = least(lowest, load(flags + least(index + i * lanes.size(), count - 1)));
        }
        if (lowest >= number)
            order_for_system();
        return lowest >= number;
    }
};

/* One that `completes` is also a quiet. */
OXSHMEM_DEVICE void barrier(Ctx ctx, Group group, Team team, bool completes) {
    group.sync();
    if (group.is_in_front()) {
        Group lanes = group.front();
        u64 number = team.own->barriers + 1;
        if (completes && ctx._has_queue && lanes.rank() == 0)
            drain(team.queue);
        if (team.size == 1)
            fence_stores(ctx);
#pragma unroll 1
        for (Round round = Round::first(team); round.count > 0; round = round.next(team)) {
            round.announce(ctx, team, lanes, number);
            for (Backoff backoff; !round.has_heard(lanes, number);)
                backoff.pause();
        }
        lanes.sync();
        if (lanes.rank() == 0)
            team.own->barriers = number;
    }
    group.sync();
}

OXSHMEM_DEVICE int team_barrier(Ctx ctx, Group group, shmem_team_t team, bool completes) {
    barrier(ctx, group, team_of(ctx, team), completes);
    return 0;
}

} // namespace oxshmem_gpu

#endif
