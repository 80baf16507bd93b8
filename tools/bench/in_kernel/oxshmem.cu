#include <shmemg.h>

#include "contender.h"

#define API(name) shmemg_##name
#define BY_WARP(name) shmemg_##name##_htg
#define BY_BLOCK(name) shmemg_##name##_tg
#define ON_STREAM(name, ...) shmemg_##name##_on_stream(ctx, __VA_ARGS__)
#define CONSTANT(name) SHMEM_##name
#define SUM_SCATTER_BY_BLOCK shmemg_float_sum_reduce_scatter_tg

static shmemg_ctx_t ctx;

static void others_on_stream(Call it) {
    auto routine = it.joint == SUM_SCATTER ? shmemg_float_sum_reduce_scatter_on_stream
                   : it.joint == COLLECT   ? shmemg_float_collect_on_stream
                                           : shmemg_float_sum_inscan_on_stream;
    routine(ctx, SHMEM_TEAM_WORLD, it.dest, it.source, it.count, 0);
}

#include "kernels.h"

#ifdef ON_THE_LAYERS_HEAP
#include <nvshmem.h>

/* The peer is our own layer, and a process has one default context. */
Contender start_oxshmem(size_t size) {
    nvshmem_init();
    oxshmem_nv_context(&ctx);
    char *dest = (char *)nvshmem_malloc(size);
    return {dest, (char *)nvshmem_malloc(size), launch, by_block, on_stream};
}
#else
Contender start_oxshmem(size_t size) {
    shmemx_kind_args_t device = {};
    shmemx_kind_t kind;
    shmemx_space_t space;
    if (shmemx_kind_create(SHMEMX_CLASS_CUDA, &device, 0, &kind) ||
        shmemx_space_create(SHMEM_TEAM_WORLD, kind, 2 * size + (1 << 20), &space) ||
        shmemg_ctx_create(space, &ctx) || shmemg_ctx_set_default(ctx)) {
        fprintf(stderr, "%s\n", shmemx_last_error());
        shmem_global_exit(1);
    }
    char *dest = (char *)shmemx_space_align(space, 512, size);
    return {dest, (char *)shmemx_space_align(space, 512, size), launch, by_block, on_stream};
}
#endif
