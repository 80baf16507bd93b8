#include <nvshmem.h>
#include <nvshmemx.h>

#define API(name) nvshmem_##name
#define WARP_PUTMEM nvshmemx_putmem_warp
#define BLOCK_PUTMEM nvshmemx_putmem_block
#include "kernels.h"

Contender start_nvshmem(size_t size, int pe, void (*broadcast)(void *bytes, size_t len)) {
    nvshmemx_uniqueid_t id = NVSHMEMX_UNIQUEID_INITIALIZER;
    nvshmemx_init_attr_t attributes = NVSHMEMX_INIT_ATTR_INITIALIZER;
    if (pe == 0)
        nvshmemx_get_uniqueid(&id);
    broadcast(&id, sizeof id);
    nvshmemx_set_attr_uniqueid_args(pe, 2, &id, &attributes);
    nvshmemx_init_attr(NVSHMEMX_INIT_WITH_UNIQUEID, &attributes);
    char *dest = (char *)nvshmem_malloc(size);
    return {dest, (char *)nvshmem_malloc(size), launch};
}

void stop_nvshmem() { nvshmem_finalize(); }
