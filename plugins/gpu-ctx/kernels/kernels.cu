/*
 * The library's own kernels, for CUDA and HIP. src/kernels.rs has their arguments too.
 * `cargo xtask kernels` makes kernels.ptx.z from this file and the headers.
 */
#define OXSHMEM_GPU_LIBRARY
#include "grid.h"
#include "oxshmem/gpu/watch.h"

namespace oxshmem_gpu {

#ifdef __HIP__
/* More of either would not have the registers that AMD's compiler takes. */
enum { MOST_THREADS = 512, RESIDENT = 1 };
#else
enum { MOST_THREADS = 1024, RESIDENT = 3 };
#endif
enum { GRID_THREADS = 256, TRANSFER_SHARE = 32 << 10, MOST_MEMBERS = 64 };

/* A collective is two launches where a full GPU should not wait for other members. */
enum Launch { WHOLE, ENTRY, REST };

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

/*
 * A device may start a kernel of one block while the stream's previous one runs, which saves most of
 * the gap between them. program.rs makes instructions of these comments for such a device.
 */
OXSHMEM_DEVICE void await_turn() {
#ifdef __NVCC__
    asm volatile("//90 griddepcontrol.wait;" ::: "memory");
    asm volatile("//90 griddepcontrol.launch_dependents;");
#endif
}

OXSHMEM_DEVICE Call call_in(Ctx ctx, Team team, const oxshmem_gpu_task &task) {
    return call_of(ctx, team, task._step, task._dest, task._source, task._count * task._size, task._pe,
                   {task._element, task._operator}, task._step == OXSHMEM_GPU_COLLECT ? team.own->offset : 0);
}

/* By one block. The ENTRY of a team that is not all mapped is the whole of it. */
OXSHMEM_DEVICE void run_collective(Ctx ctx, const oxshmem_gpu_task &task, u64 part) {
    const Group block = {BY_BLOCK};
    const Team team = team_of(ctx, task._team);
    Ctx shared = in_memory(ctx);
    if (task._dest_stride != 1 || task._source_stride != 1)
        return run_strided(shared, block, task._team, task._dest, task._source,
                           shape_of(task._size, 1, task._count, task._dest_stride, task._source_stride));

    const bool collects = task._step == OXSHMEM_GPU_COLLECT;
    if (collects)
        enter_collect(shared, block, team, task._count * task._size);
    const Call call = call_in(ctx, team, task);
    if (!collects && is_short(team, call.len))
        return run_short<false>(shared, block, team, call);
    if (!collects)
        meet(shared, block, team, false);
    if (part == WHOLE || !team.roster->is_all_mapped)
        finish_long(shared, block, team, call);
}

/* Only one block has a signal to send. */
OXSHMEM_DEVICE void run_transfer(Ctx ctx, const oxshmem_gpu_task &task) {
    const Op op = task._step == OXSHMEM_GPU_GET ? GET : PUT;
    const u64 len = bytes_in(task._count, task._size);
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
    if (!is_mapped)
        quiet(ctx);
}

/* Each block takes some of the rows, unless a queue takes them all. */
OXSHMEM_DEVICE void run_column(Ctx ctx, const oxshmem_gpu_task &task) {
    Shape shape = shape_of(task._size, 1, task._count, task._dest_stride, task._source_stride);
    const u64 each = peer_of(ctx, task._pe).is_mapped() ? (shape.count - 1) / gridDim.x + 1 : shape.count;
    const u64 first = least(blockIdx.x * each, shape.count);
    shape.count = least(each, shape.count - first);
    transfer_strided(ctx, {BY_BLOCK}, task._step == OXSHMEM_GPU_STRIDED_GET ? GET : PUT,
                     moved(task._dest, first * shape.dest_stride), moved(task._source, first * shape.source_stride),
                     shape, task._pe);
}

OXSHMEM_DEVICE void run_put_value(Ctx ctx, const oxshmem_gpu_task &task) {
    if (task._size == 1)
        put_value<unsigned char>(ctx, (unsigned char *)task._dest, task._value, task._pe);
    else if (task._size == 2)
        put_value<unsigned short>(ctx, (unsigned short *)task._dest, task._value, task._pe);
    else if (task._size == 4)
        put_value<u32>(ctx, (u32 *)task._dest, task._value, task._pe);
    else
        put_value<u64>(ctx, (u64 *)task._dest, task._value, task._pe);
    if (!peer_of(ctx, task._pe).is_mapped())
        quiet(ctx);
}

/* Words are compared at the top of a signed 64 bits, where an unsigned one has its first bit flipped. */
template <class W> OXSHMEM_DEVICE void wait_for_all(Ctx ctx, const oxshmem_gpu_task &task) {
    const W *words = (const W *)task._signal, *values = (const W *)task._source;
    const int *status = (const int *)task._dest;
    const u64 flip = u64(task._element >= OXSHMEM_GPU_UNSIGNED) << 63;
    auto widened = [&](W word) { return (long long)((u64)word << (64 - 8 * sizeof(W)) ^ flip); };
    check_watch(ctx, words, task._count, task._how);
    for (u64 at = threadIdx.x; at < task._count; at += blockDim.x) {
        const long long value = widened(values ? values[at] : (W)task._value);
        for (Backoff backoff; !(status && status[at]) && !compares(widened(load_acquire(words + at)), task._how, value);)
            backoff.pause();
    }
}

} // namespace oxshmem_gpu

extern "C" __global__ void __launch_bounds__(oxshmem_gpu::MOST_THREADS)
    oxshmem_on_stream(const oxshmem_gpu::StreamCall it) {
    using namespace oxshmem_gpu;
    const u32 step = it.task._step;
    await_turn();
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
    else if (step == OXSHMEM_GPU_WAIT_ALL)
        it.task._size == 2   ? wait_for_all<unsigned short>(it.ctx, it.task)
        : it.task._size == 4 ? wait_for_all<u32>(it.ctx, it.task)
                             : wait_for_all<u64>(it.ctx, it.task);
    else if (step == OXSHMEM_GPU_PUT_VALUE)
        run_put_value(it.ctx, it.task);
    else if (step >= OXSHMEM_GPU_STRIDED_PUT)
        run_column(it.ctx, it.task);
    else
        run_transfer(it.ctx, it.task);
}

extern "C" __global__ void __launch_bounds__(oxshmem_gpu::GRID_THREADS, oxshmem_gpu::RESIDENT)
    oxshmem_on_grid(const oxshmem_gpu::StreamCall it) {
    using namespace oxshmem_gpu;
    __shared__ Crew crew;
    await_turn();
    if (Group{BY_BLOCK}.is_in_front()) {
        const Team team = team_of(it.ctx, it.task._team);
        if (team.roster->is_all_mapped)
            enter(it.ctx, team, call_in(it.ctx, team, it.task), it.part == REST, crew);
        else
            crew.team.size = 0;
    }
    __syncthreads();
    if (crew.team.size > 0)
        run_on_grid(it.ctx, crew);
}

extern "C" __global__ void __launch_bounds__(oxshmem_gpu::GRID_THREADS, oxshmem_gpu::RESIDENT)
    oxshmem_for_host(const oxshmem_gpu::HostCall it) {
    using namespace oxshmem_gpu;
    /* An argument has no address. */
    __shared__ u64 dests[MOST_MEMBERS], sources[MOST_MEMBERS];
    __shared__ Work work;
    await_turn();
    if (threadIdx.x < it.size)
        dests[threadIdx.x] = it.dests[threadIdx.x], sources[threadIdx.x] = it.sources[threadIdx.x];
    const Members members = {dests, sources, it.size, it.rank};
    if (threadIdx.x == 0)
        work = {share_of(it.call, members), members};
    __syncthreads();
    work_on(work, blockIdx.x);
}
