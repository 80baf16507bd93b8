/*
 * Host calls that take effect in a stream's order. Each is complete, at its target too, before the
 * stream goes on. They are templates so that only a file that calls one compiles their kernel.
 */
#ifndef OXSHMEM_GPU_STREAM_H
#define OXSHMEM_GPU_STREAM_H

#include "host.h"
#include "order.h"

namespace oxshmem_gpu {

enum Step { STEP_PUT, STEP_GET, STEP_SIGNAL, STEP_WAIT, STEP_QUIET, STEP_BARRIER };

struct Task {
    shmemg_ctx_t ctx;
    Step step;
    const void *symmetric, *local;
    /* A transfer's length, or a signal's value. */
    u64 value;
    int how, pe;
};

enum { TASK_THREADS = 512, TASK_SHARE = 32 << 10, MOST_TASK_BLOCKS = 1 << 20 };

/* One kernel for all: loading another could wait for one of these that is itself waiting. */
template <int> __global__ void perform(Task task) {
    Ctx ctx = task.ctx;
    uint64_t *word = (uint64_t *)task.symmetric;
    if (task.step == STEP_PUT || task.step == STEP_GET) {
        /* A queue takes it as one message. */
        u64 share = peer_of(ctx, task.pe).is_mapped() ? (u64)TASK_SHARE : task.value;
        offset_of(ctx, task.symmetric, task.value);
        for (u64 at = blockIdx.x * share; at < task.value; at += gridDim.x * share)
            transfer<Block>(ctx, task.step == STEP_PUT ? PUT : GET,
                            (const char *)task.symmetric + at, (const char *)task.local + at,
                            least(share, task.value - at), task.pe, true);
        /* The kernel's end completes its stores, and the queue has the rest. */
        if (blockIdx.x > 0 || threadIdx.x > 0)
            return;
    } else if (task.step == STEP_SIGNAL) {
        fence_pe(ctx, task.pe);
        send_signal(ctx, word, task.value, task.how, task.pe, false);
    } else if (task.step == STEP_WAIT) {
        wait_until<uint64_t>(ctx, word, task.how, task.value);
        return;
    } else if (task.step == STEP_BARRIER) {
        barrier<Thread>(ctx, true);
    }
    quiet(ctx);
}

template <int N> void enqueue(Stream stream, Task task) {
    bool is_transfer = task.step == STEP_PUT || task.step == STEP_GET;
    if (is_transfer && task.value == 0)
        return;
    u64 blocks = is_transfer ? (task.value - 1) / TASK_SHARE + 1 : 1;
    const char *error =
        launch(perform<N>, blocks < MOST_TASK_BLOCKS ? blocks : (u64)MOST_TASK_BLOCKS,
               is_transfer ? TASK_THREADS : 1, stream, task);
    if (error)
        oxshmem_gpu_launch_failed(error);
}

} // namespace oxshmem_gpu

/* A cudaStream_t or a hipStream_t. */
typedef oxshmem_gpu::Stream shmemg_stream_t;

template <int N = 0>
void shmemg_putmem_on_stream(shmemg_ctx_t _ctx, void *_dest, const void *_source, size_t _nelems,
                             int _pe, shmemg_stream_t _stream) {
    oxshmem_gpu::enqueue<N>(_stream,
                            {_ctx, oxshmem_gpu::STEP_PUT, _dest, _source, _nelems, 0, _pe});
}

template <int N = 0>
void shmemg_getmem_on_stream(shmemg_ctx_t _ctx, void *_dest, const void *_source, size_t _nelems,
                             int _pe, shmemg_stream_t _stream) {
    oxshmem_gpu::enqueue<N>(_stream,
                            {_ctx, oxshmem_gpu::STEP_GET, _source, _dest, _nelems, 0, _pe});
}

template <int N = 0>
void shmemg_signal_on_stream(shmemg_ctx_t _ctx, uint64_t *_sig_addr, uint64_t _signal, int _sig_op,
                             int _pe, shmemg_stream_t _stream) {
    oxshmem_gpu::enqueue<N>(
        _stream, {_ctx, oxshmem_gpu::STEP_SIGNAL, _sig_addr, nullptr, _signal, _sig_op, _pe});
}

template <int N = 0>
void shmemg_putmem_signal_on_stream(shmemg_ctx_t _ctx, void *_dest, const void *_source,
                                    size_t _nelems, uint64_t *_sig_addr, uint64_t _signal,
                                    int _sig_op, int _pe, shmemg_stream_t _stream) {
    shmemg_putmem_on_stream<N>(_ctx, _dest, _source, _nelems, _pe, _stream);
    shmemg_signal_on_stream<N>(_ctx, _sig_addr, _signal, _sig_op, _pe, _stream);
}

template <int N = 0>
void shmemg_signal_wait_until_on_stream(shmemg_ctx_t _ctx, uint64_t *_sig_addr, int _cmp,
                                        uint64_t _cmp_value, shmemg_stream_t _stream) {
    oxshmem_gpu::enqueue<N>(
        _stream, {_ctx, oxshmem_gpu::STEP_WAIT, _sig_addr, nullptr, _cmp_value, _cmp, 0});
}

template <int N = 0> void shmemg_quiet_on_stream(shmemg_ctx_t _ctx, shmemg_stream_t _stream) {
    oxshmem_gpu::enqueue<N>(_stream, {_ctx, oxshmem_gpu::STEP_QUIET, nullptr, nullptr, 0, 0, 0});
}

template <int N = 0> void shmemg_barrier_all_on_stream(shmemg_ctx_t _ctx, shmemg_stream_t _stream) {
    oxshmem_gpu::enqueue<N>(_stream, {_ctx, oxshmem_gpu::STEP_BARRIER, nullptr, nullptr, 0, 0, 0});
}

#endif
