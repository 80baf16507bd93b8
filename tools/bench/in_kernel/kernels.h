/* The kernels, the same for each library. The macros for its names are defined first. */
#include "contender.h"

template <Work WORK>
static __global__ __launch_bounds__(WORK == BLOCK_PUT ? 1024
                                                      : 256) void kernel(Load load, char *dest,
                                                                         const char *source) {
    size_t rank = blockIdx.x * (size_t)blockDim.x + threadIdx.x, len = load.len;
    unsigned long long *words = (unsigned long long *)dest, sum = 0;
    for (int i = 0; i < (WORK == THREAD_PUT ? 1 : load.repeats); i++) {
        if (WORK == WARP_PUT)
            BY_WARP(putmem)(dest, source, len, 1);
        if (WORK == BLOCK_PUT)
            BY_BLOCK(putmem)(dest + blockIdx.x * len, source + blockIdx.x * len, len, 1);
        if (WORK == THREAD_PUT)
            API(putmem)(dest + rank * len, source + rank * len, len, 1);
        if (WORK == FETCH_ADD || WORK == INDEXED_ADD)
            sum +=
                API(ulonglong_atomic_fetch_add)(words + (WORK == FETCH_ADD ? 0 : rank * len), 1, 1);
        if (WORK == P_QUIET || WORK == P_APART || WORK == P_TOGETHER)
            API(ulonglong_p)(words + (WORK == P_APART ? rank * rank * 2 % 4000037 : rank), i, 1);
        if (WORK == P_QUIET)
            API(quiet)();
        if (WORK == G)
            sum += API(ulonglong_g)(words + 2 * rank, 1);
    }
    if (WORK == P_APART || WORK == P_TOGETHER)
        API(quiet)();
    /* Keeps the results in use. */
    if (sum == 1)
        words[1] = sum;
}

static void launch(Load load, char *dest, const char *source) {
    void (*const kernels[])(Load, char *, const char *) = {
        kernel<WARP_PUT>,  kernel<BLOCK_PUT>,   kernel<THREAD_PUT>,
        kernel<FETCH_ADD>, kernel<INDEXED_ADD>, kernel<P_QUIET>,
        kernel<P_APART>,   kernel<P_TOGETHER>,  kernel<G>};
    kernels[load.work]<<<load.blocks, load.threads>>>(load, dest, source);
}

/* PEs 0 and 1 play. The signal is the word before `dest`, and only grows. */
static __device__ void play(Call it, int repeats) {
    uint64_t *signal = (uint64_t *)it.dest - 1;
    int pe = API(my_pe)();
    for (uint64_t turn = signal[-1] + 1, end = turn + repeats; turn < end && pe < 2; turn++) {
        if (pe == 1)
            API(signal_wait_until)(signal, CONSTANT(CMP_GE), turn);
        API(float_put_signal)(it.dest, it.source, it.count, signal, turn, CONSTANT(SIGNAL_SET), 1 - pe);
        if (pe == 0)
            API(signal_wait_until)(signal, CONSTANT(CMP_GE), turn);
    }
    signal[-1] += repeats;
}

template <Joint JOINT> static __global__ __launch_bounds__(1024) void together(Call it, int repeats) {
    if (JOINT == PING_PONG && threadIdx.x == 0)
        play(it, repeats);
    for (int i = 0; i < repeats; i++) {
        if (JOINT == BARRIER && blockDim.x == 1)
            API(barrier_all)();
        else if (JOINT == BARRIER)
            BY_BLOCK(barrier_all)();
        if (JOINT == BROADCAST)
            BY_BLOCK(float_broadcast)(CONSTANT(TEAM_WORLD), it.dest, it.source, it.count, 0);
        if (JOINT == GATHER)
            BY_BLOCK(float_fcollect)(CONSTANT(TEAM_WORLD), it.dest, it.source, it.count);
        if (JOINT == EXCHANGE)
            BY_BLOCK(float_alltoall)(CONSTANT(TEAM_WORLD), it.dest, it.source, it.count);
        if (JOINT == SUM)
            BY_BLOCK(float_sum_reduce)(CONSTANT(TEAM_WORLD), it.dest, it.source, it.count);
        if (JOINT == SUM_SCATTER)
            SUM_SCATTER_BY_BLOCK(CONSTANT(TEAM_WORLD), it.dest, it.source, it.count);
    }
}

static void by_block(Call call, int threads, int repeats) {
    void (*const kernels[])(Call, int) = {
        together<BARRIER>,  together<PING_PONG>, together<BROADCAST>,  together<GATHER>,
        together<EXCHANGE>, together<SUM>,       together<SUM_SCATTER>};
    kernels[call.joint]<<<1, threads>>>(call, repeats);
}

static void on_stream(Call it) {
#define BUFFERS CONSTANT(TEAM_WORLD), it.dest, it.source, it.count
    switch (it.joint) {
    case BARRIER:
        return ON_STREAM(barrier_all, 0);
    case BROADCAST:
        return (void)ON_STREAM(float_broadcast, BUFFERS, 0, 0);
    case GATHER:
        return (void)ON_STREAM(float_fcollect, BUFFERS, 0);
    case EXCHANGE:
        return (void)ON_STREAM(float_alltoall, BUFFERS, 0);
    case SUM:
        return (void)ON_STREAM(float_sum_reduce, BUFFERS, 0);
    default:
        return others_on_stream(it);
    }
}
