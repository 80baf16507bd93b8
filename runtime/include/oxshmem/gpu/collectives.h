/* The collectives of a thread, a warp or a block. All members take the same steps. */
#ifndef OXSHMEM_GPU_COLLECTIVES_H
#define OXSHMEM_GPU_COLLECTIVES_H

#include "inbox.h"
#include "strided.h"

namespace oxshmem_gpu {

OXSHMEM_DEVICE Members members_of(Team team) {
    return {team.distances(), team.distances(), team.size, team.rank};
}

OXSHMEM_DEVICE_COLD void meet(Ctx ctx, Group group, Team team, bool completes) {
    barrier(ctx, group, team, completes);
}

OXSHMEM_DEVICE Workers workers_of(Group group) { return {group.rank(), group.size()}; }

/* Starts a transfer with each member that is not mapped, whose local buffers lie `apart`. */
OXSHMEM_DEVICE_COLD void submit_to_each(Ctx ctx, Group group, Team team, Op op, const char *symmetric,
                                        const char *local, u64 apart, u64 len) {
    group.sync();
    for (u32 member = group.rank(); member < team.size && len > 0; member += group.size())
        if (team.distances()[member] % 2)
            submit(team.queue, team.pes()[member], op, (u64)symmetric - ctx._base,
                   (char *)local + member * apart, len);
}

OXSHMEM_DEVICE void drain_together(Group group, Queue *queue) {
    group.sync();
    if (group.rank() == 0)
        drain(queue);
    group.sync();
}

/* Whoever has the landing buffer waits for the proxy alone, so waiting for that is safe. */
OXSHMEM_DEVICE void reduce_through_queue(Ctx ctx, Group group, Team team, Call share) {
    oxshmem_gpu_state *state = ctx._state;
    const u32 column = LANDING / team.size / PIECE * PIECE;
    if (group.rank() == 0) {
        for (Backoff backoff; apply<u64>(SWAP, &state->is_landing_taken, 1);)
            backoff.pause();
        __threadfence();
    }
    for (u64 done = 0; done < share.len; done += column) {
        Call part = share;
        part.dest += done, part.source += done, part.len = least<u64>(column, share.len - done);
        submit_to_each(ctx, group, team, GET, part.source, state->landing, column, part.len);
        drain_together(group, team.queue);
        do_share(part, members_of(team), workers_of(group), state->landing, column);
        if (share.step != OXSHMEM_GPU_REDUCE_SCATTER)
            submit_to_each(ctx, group, team, PUT, part.dest, state->landing, column, part.len);
        drain_together(group, team.queue);
    }
    if (group.rank() == 0) {
        __threadfence();
        store<u64>(&state->is_landing_taken, 0);
    }
}

OXSHMEM_DEVICE void move_through_queue(Ctx ctx, Group group, Team team, Call share) {
    if (share.step == OXSHMEM_GPU_BROADCAST && share.root != team.rank) {
        /* This member fetches its share once, and hands it on. */
        u64 distance = team.distances()[share.root];
        if (distance % 2 == 0)
            copy_part(share.dest, moved(share.source, distance), share.len, workers_of(group));
        else if (group.rank() == 0 && share.len > 0)
            submit(team.queue, team.pes()[share.root], GET, (u64)share.source - ctx._base,
                   share.dest, share.len, WHEN_COMPLETE);
        share.source = share.dest, share.root = team.rank;
    }
    bool differs = share.step == OXSHMEM_GPU_ALLTOALL;
    submit_to_each(ctx, group, team, PUT, share.dest + (differs ? team.rank * share.len : 0),
                   share.source, differs ? share.len : 0, share.len);
    do_share(share, members_of(team), workers_of(group));
}

/* The members have met since they entered the call. */
OXSHMEM_DEVICE_COLD void finish_long(Ctx ctx, Group group, Team team, Call call) {
    Call share = share_of(call, members_of(team));
    if (team.roster->is_all_mapped)
        do_share(share, members_of(team), workers_of(group));
    else if (call.reduces())
        reduce_through_queue(ctx, group, team, share);
    else
        move_through_queue(ctx, group, team, share);
    meet(ctx, group, team, true);
}

OXSHMEM_DEVICE_COLD void run_long(Ctx ctx, Group group, Team team, Call call) {
    meet(ctx, group, team, false);
    finish_long(ctx, group, team, call);
}

template <bool IS_INLINE> OXSHMEM_DEVICE void run_call(Ctx ctx, Group group, Team team, Call call) {
    if (is_short(team, call.len))
        return run_short<IS_INLINE>(ctx, group, team, call);
    if (!team.roster->is_all_mapped)
        return run_long(in_memory(ctx), group, team, call);
    /* A loop, so that the barrier's code is here once. */
#pragma unroll 1
    for (bool is_done = false;; is_done = true) {
        barrier(ctx, group, team, false);
        if (is_done)
            return;
        const Members members = members_of(team);
        work_on_share<IS_INLINE>(share_of(call, members), members, workers_of(group), nullptr, 0);
    }
}

/* Checks the arguments. `offset` is from enter_collect, and counts only in a collect. */
OXSHMEM_DEVICE Call call_of(Ctx ctx, Team team, u32 step, void *dest, const void *source, u64 len,
                            int root, Reduction how, u64 offset = 0) {
    require(ctx, (u32)root < team.size, BAD_ROOT, root, team.size);
    u64 whole = len > ctx._size ? ~0ull : len * team.size;
    bool exchanges = step == OXSHMEM_GPU_ALLTOALL;
    if (len > 0) {
        offset_of(ctx, source, exchanges || step == OXSHMEM_GPU_REDUCE_SCATTER ? whole : len);
        offset_of(ctx, dest, exchanges || step == OXSHMEM_GPU_FCOLLECT ? whole : offset + len);
    }
    offset = step == OXSHMEM_GPU_COLLECT ? offset : team.rank * len;
    return {(char *)dest, (const char *)source, len, offset, (u32)root, step, how};
}

/* Meets the members, and finds where this one's block goes in a collect. */
OXSHMEM_DEVICE_COLD u64 enter_collect(Ctx ctx, Group group, Team team, u64 len) {
    if (group.rank() == 0)
        team.own->len = len, team.own->offset = 0;
    meet(ctx, group, team, false);
    u64 offset = team.offset_of(&team.own->len);
    for (u32 member = group.rank(); member < team.rank; member += group.size()) {
        Peer peer = team.scratch_of(member);
        apply(ADD, &team.own->offset,
              peer.is_mapped() ? load((const u64 *)peer.at(offset))
                               : submit_value(team.queue, team.pes()[member], GET_INLINE,
                                              peer.word - 1 + offset, 0, sizeof len));
    }
    group.sync();
    return load(&team.own->offset);
}

/* Any call. A function for all of them is several times as slow for short ones, but quick to compile. */
OXSHMEM_DEVICE_COLD void run_checked(Ctx ctx, Group group, shmem_team_t handle, u32 step, void *dest,
                                     const void *source, u64 len, int root, Reduction how) {
    const Team team = team_of(ctx, handle);
    const bool collects = step == OXSHMEM_GPU_COLLECT;
    const u64 offset = collects ? enter_collect(ctx, group, team, len) : 0;
    const Call call = call_of(ctx, team, step, dest, source, len, root, how, offset);
    if (collects)
        finish_long(ctx, group, team, call);
    else if (len > 0)
        run_call<false>(ctx, group, team, call);
}

OXSHMEM_DEVICE int collective(Ctx ctx, Group group, shmem_team_t handle, u32 step, void *dest,
                              const void *source, u64 len, int root = 0, Reduction how = {}) {
    compiler_barrier();
#ifndef OXSHMEM_NO_INLINE
    if (step != OXSHMEM_GPU_COLLECT) {
        const Team team = team_of(ctx, handle);
        const Call call = call_of(ctx, team, step, dest, source, len, root, how);
        if (len > 0)
            run_call<true>(ctx, group, team, call);
    } else
#endif
        run_checked(in_memory(checked(ctx)), group, handle, step, dest, source, len, root, how);
    compiler_barrier();
    return 0;
}

/* `shape` is what goes to one member. The blocks of the next follow on. */
OXSHMEM_DEVICE_COLD void run_strided(Ctx ctx, Group group, shmem_team_t handle, void *dest,
                                     const void *source, Shape shape) {
    const Team team = team_of(ctx, handle);
    if (shape.count == 0)
        return;
    u64 whole = bytes_in(shape.count, team.size);
    offset_of_blocks(ctx, (const char *)dest, shape.len, whole, shape.dest_stride);
    offset_of_blocks(ctx, (const char *)source, shape.len, whole, shape.source_stride);
    meet(ctx, group, team, false);
    for (u32 turn = 0; turn < team.size; turn++) {
        u32 member = (team.rank + turn) % team.size;
        move_blocks(ctx, group, PUT, moved(dest, team.rank * shape.count * shape.dest_stride),
                    moved(source, member * shape.count * shape.source_stride), shape,
                    team.pes()[member], AT_ONCE);
    }
    meet(ctx, group, team, true);
}

OXSHMEM_DEVICE int exchange_strided(Ctx ctx, Group group, shmem_team_t team, void *dest,
                                    const void *source, Shape shape) {
    compiler_barrier();
    run_strided(in_memory(checked(ctx)), group, team, dest, source, shape);
    compiler_barrier();
    return 0;
}

} // namespace oxshmem_gpu

#endif
