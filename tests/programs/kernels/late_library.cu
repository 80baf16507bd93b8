/* A shared library with device code, for late_loader.c. */
#include <shmemg.h>
#include <string.h>

extern "C" bool has_default_context(const shmemg_ctx_t *expected) {
    shmemg_ctx_t found;
    return OXSHMEM_GPU_API(MemcpyFromSymbol)(&found, shmemg_default_ctx, sizeof found) == 0 &&
           memcmp(&found, expected, sizeof found) == 0;
}
