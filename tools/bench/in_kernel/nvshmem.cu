#include <nvshmem.h>
#include <nvshmemx.h>

#include "contender.h"

#define API(name) nvshmem_##name
#define BY_WARP(name) nvshmemx_##name##_warp
#define BY_BLOCK(name) nvshmemx_##name##_block
#define ON_STREAM(name, ...) nvshmemx_##name##_on_stream(__VA_ARGS__)
#define CONSTANT(name) NVSHMEM_##name
#define SUM_SCATTER_BY_BLOCK nvshmemx_float_sum_reducescatter_block

static void others_on_stream(Call it) {
    nvshmemx_float_sum_reducescatter_on_stream(NVSHMEM_TEAM_WORLD, it.dest, it.source, it.count, 0);
}

#include "kernels.h"

Contender start_nvshmem(size_t size, int pe, int n_pes, void (*broadcast)(void *bytes, size_t len)) {
    nvshmemx_uniqueid_t id = NVSHMEMX_UNIQUEID_INITIALIZER;
    nvshmemx_init_attr_t attributes = NVSHMEMX_INIT_ATTR_INITIALIZER;
    if (pe == 0)
        nvshmemx_get_uniqueid(&id);
    broadcast(&id, sizeof id);
    nvshmemx_set_attr_uniqueid_args(pe, n_pes, &id, &attributes);
    nvshmemx_init_attr(NVSHMEMX_INIT_WITH_UNIQUEID, &attributes);
    char *dest = (char *)nvshmem_malloc(size);
    return {dest, (char *)nvshmem_malloc(size), launch, by_block, on_stream};
}

void stop_nvshmem() { nvshmem_finalize(); }
