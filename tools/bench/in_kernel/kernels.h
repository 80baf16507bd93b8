/* The kernels, the same for each library. API(name) and the two group puts are defined first. */
#include "contender.h"

template <Work WORK>
static __global__ __launch_bounds__(WORK == BLOCK_PUT ? 1024
                                                      : 256) void kernel(Load load, char *dest,
                                                                         const char *source) {
    size_t rank = blockIdx.x * (size_t)blockDim.x + threadIdx.x, len = load.len;
    unsigned long long *words = (unsigned long long *)dest, sum = 0;
    for (int i = 0; i < (WORK == THREAD_PUT ? 1 : load.repeats); i++) {
        if (WORK == WARP_PUT)
            WARP_PUTMEM(dest, source, len, 1);
        if (WORK == BLOCK_PUT)
            BLOCK_PUTMEM(dest + blockIdx.x * len, source + blockIdx.x * len, len, 1);
        if (WORK == THREAD_PUT)
            API(putmem)(dest + rank * len, source + rank * len, len, 1);
        if (WORK == FETCH_ADD || WORK == INDEXED_ADD)
            sum +=
                API(ulonglong_atomic_fetch_add)(words + (WORK == FETCH_ADD ? 0 : rank * len), 1, 1);
        if (WORK == P_QUIET || WORK == P_APART || WORK == P_TOGETHER)
            API(ulonglong_p)(words + (WORK == P_APART ? 2 * rank : rank), i, 1);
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
