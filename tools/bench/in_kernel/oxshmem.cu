#include <shmemg.h>

#define API(name) shmemg_##name
#define WARP_PUTMEM shmemg_putmem_htg
#define BLOCK_PUTMEM shmemg_putmem_tg
#include "kernels.h"

Contender start_oxshmem(size_t size) {
    shmemx_kind_args_t device = {};
    shmemx_kind_t kind;
    shmemx_space_t space;
    shmemg_ctx_t ctx;
    if (shmemx_kind_create(SHMEMX_CLASS_CUDA, &device, 0, &kind) ||
        shmemx_space_create(SHMEM_TEAM_WORLD, kind, 2 * size + (1 << 20), &space) ||
        shmemg_ctx_create(space, &ctx) || shmemg_ctx_set_default(ctx)) {
        fprintf(stderr, "%s\n", shmemx_last_error());
        shmem_global_exit(1);
    }
    char *dest = (char *)shmemx_space_align(space, 512, size);
    return {dest, (char *)shmemx_space_align(space, 512, size), launch};
}
