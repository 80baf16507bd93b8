/*
 * The library's own kernels, for CUDA and HIP. src/kernels.rs has their arguments too.
 * `cargo xtask kernels` makes kernels.ptx.z from this file and the headers.
 */
#define OXSHMEM_GPU_LIBRARY
#include "oxshmem/gpu/collectives.h"
#include "oxshmem/gpu/watch.h"

namespace oxshmem_gpu {

enum { MOST_THREADS = 1024, TRANSFER_SHARE = 32 << 10, MOST_MEMBERS = 64 };

/* A large collective is two launches, so that a full GPU does not wait for other members. */
enum Part { WHOLE, ENTRY, REST };

struct StreamCall {
    shmemg_ctx_t ctx;
    oxshmem_gpu_task task;
    u64 part;
};

/* The members have met on the host, and do so again once every one's kernel has ended. */
struct HostCall {
    Call call;
    u32 size, rank;
    u64 dests[MOST_MEMBERS], sources[MOST_MEMBERS];
};

OXSHMEM_DEVICE Workers workers_for(u32 block) {
    return {block * blockDim.x + threadIdx.x, gridDim.x * blockDim.x};
}

/* Whether all members were heard from within about a millisecond, or if it `insists` at all. */
OXSHMEM_DEVICE bool hears_all(Team team, u64 number, bool insists) {
    __shared__ bool has_heard_all;
    const Group block = {BY_BLOCK}, warp = {BY_WARP};
    block.sync();
    if (block.is_in_front()) {
        bool has_heard;
        for (Backoff backoff; !(has_heard = Round::first(team).has_heard(warp, number));) {
            if (!insists && backoff.looks > LONG_WAIT)
                break;
            backoff.pause(team.queue);
        }
        has_heard = ballot(warp.lanes(), has_heard) == warp.lanes();
        if (warp.rank() == 0)
            has_heard_all = has_heard;
    }
    block.sync();
    return has_heard_all;
}

/*
 * A long collective of mapped members. Unless they have met, they are few enough for one round, and
 * every block waits for that. But the kernel that they wait for may need the room that they take.
 * So a block that has waited long leaves its share to the one that ends last.
 */
OXSHMEM_DEVICE void run_on_grid(Ctx ctx, Team team, Call call, bool has_met) {
    __shared__ bool is_last;
    const Group block = {BY_BLOCK};
    const Call share = share_of(call, members_of(team));
    const u64 number = team.own->barriers + 1;
    if (!has_met && blockIdx.x == 0 && block.is_in_front() && team.size > 1)
        Round::first(team).announce(ctx, team, block.front(), number);
    const bool works = has_met || hears_all(team, number, false);
    if (works)
        do_share(share, members_of(team), workers_for(blockIdx.x));
    block.sync();
    if (block.rank() == 0) {
        if (!works)
            team.own->shares[apply<u32>(ADD, &team.own->given_up, 1)] = blockIdx.x;
        __threadfence();
        is_last = apply<u32>(ADD, &team.own->ended, 1) == gridDim.x - 1;
        if (is_last)
            __threadfence();
    }
    block.sync();
    if (!is_last)
        return;

    const u32 given_up = load(&team.own->given_up);
    if (given_up > 0)
        hears_all(team, number, true);
    for (u32 at = 0; at < given_up; at++)
        do_share(share, members_of(team), workers_for(team.own->shares[at]));
    block.sync();
    if (block.rank() == 0)
        team.own->ended = team.own->given_up = 0, team.own->barriers = number - has_met;
    meet(in_memory(ctx), block, team, true);
}

OXSHMEM_DEVICE void run_collective(Ctx ctx, const oxshmem_gpu_task &task, u64 part) {
    const Group block = {BY_BLOCK};
    const Team team = team_of(ctx, task._team);
    const u64 len = task._count * task._size;
    Ctx shared = in_memory(ctx);
    if (task._dest_stride != 1 || task._source_stride != 1)
        return run_strided(shared, block, task._team, task._dest, task._source,
                           shape_of(task._size, 1, task._count, task._dest_stride, task._source_stride));

    const bool collects = task._step == OXSHMEM_GPU_COLLECT, has_met = collects || part == REST;
    if (collects && part != REST)
        enter_collect(shared, block, team, len);
    else if (part == ENTRY)
        meet(shared, block, team, false);
    if (part == ENTRY)
        return;
    const Call call = call_of(ctx, team, task._step, task._dest, task._source, len, task._pe,
                              {task._element, task._operator}, collects ? team.own->offset : 0);
    if (gridDim.x > 1 && team.roster->is_all_mapped)
        run_on_grid(ctx, team, call, has_met);
    else if (blockIdx.x == 0 && has_met)
        finish_long(shared, block, team, call);
    else if (blockIdx.x == 0)
        run_call(shared, block, team, call);
}

/* Only one block has a signal to send. */
OXSHMEM_DEVICE void run_transfer(Ctx ctx, const oxshmem_gpu_task &task) {
    const Op op = task._step == OXSHMEM_GPU_GET ? GET : PUT;
    const u64 len = task._count;
    /* A queue takes it as one message. */
    const bool is_mapped = peer_of(ctx, task._pe).is_mapped();
    const u64 share = is_mapped ? (u64)TRANSFER_SHARE : len;
    const bool signals = task._step == OXSHMEM_GPU_PUT_SIGNAL;
    if (len > 0)
        offset_of(ctx, op == PUT ? task._dest : task._source, len);
    for (u64 at = blockIdx.x * share; at < len; at += gridDim.x * share)
        transfer(ctx, {BY_BLOCK}, op, moved(task._dest, at), moved(task._source, at),
                 least(share, len - at), task._pe, signals ? TO_POST_MORE : AT_ONCE);
    /* The kernel's end completes its stores, and the queue has the rest. */
    if (blockIdx.x > 0 || threadIdx.x > 0)
        return;
    if (signals)
        send_signal(ctx, task._signal, task._value, task._how, task._pe, true);
    quiet(ctx);
}

} // namespace oxshmem_gpu

extern "C" __global__ void __launch_bounds__(oxshmem_gpu::MOST_THREADS)
    oxshmem_on_stream(const oxshmem_gpu::StreamCall it) {
    using namespace oxshmem_gpu;
    const u32 step = it.task._step;
    if (step < OXSHMEM_GPU_SYNC)
        run_collective(it.ctx, it.task, it.part);
    else if (step <= OXSHMEM_GPU_BARRIER_ALL)
        barrier(it.ctx, {BY_WARP},
                step >= OXSHMEM_GPU_SYNC_ALL ? everyone(it.ctx) : team_of(it.ctx, it.task._team),
                step == OXSHMEM_GPU_BARRIER || step == OXSHMEM_GPU_BARRIER_ALL);
    else if (step == OXSHMEM_GPU_QUIET)
        quiet(it.ctx);
    else if (step == OXSHMEM_GPU_WAIT)
        wait_until<uint64_t>(it.ctx, it.task._signal, it.task._how, it.task._value);
    else
        run_transfer(it.ctx, it.task);
}

extern "C" __global__ void __launch_bounds__(oxshmem_gpu::MOST_THREADS)
    oxshmem_for_host(const oxshmem_gpu::HostCall it) {
    using namespace oxshmem_gpu;
    /* An argument has no address. */
    __shared__ u64 dests[MOST_MEMBERS], sources[MOST_MEMBERS];
    if (threadIdx.x < it.size)
        dests[threadIdx.x] = it.dests[threadIdx.x], sources[threadIdx.x] = it.sources[threadIdx.x];
    __syncthreads();
    const Members members = {dests, sources, it.size, it.rank};
    do_share(share_of(it.call, members), members, workers_for(blockIdx.x));
}
