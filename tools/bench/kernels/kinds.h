/* Moves the kernels' buffers as OSHBENCH_MEMORY asks, which only oxshmem can do. */
#include "kernel.h"

#ifdef OXSHMEM_SHMEM_H
#include <shmemx.h>

static bool use_memory(const char *memory)
{
    shmemx_kind_args_t first = {0};
    shmemx_kind_t kind = SHMEMX_KIND_HOST;
    shmemx_space_t space;
    bool in_space = strcmp(memory, "space") == 0;
    /* The floor has a small buffer from malloc too. */
    sources[0] = aligned_alloc(PAGE, PAGE);
    if (strcmp(memory, "heap") == 0)
        return true;
    require(in_space || !shmemx_kind_create(getenv("OSHBENCH_CLASS"), &first, 0, &kind),
            "open the device");
    require(!shmemx_space_create(SHMEM_TEAM_WORLD, kind, 2 * LARGEST_PAYLOAD, &space),
            "make a space");
    if (in_space) {
        heap_word = shmemx_space_align(space, PAGE, PAGE);
        dests[0] = shmemx_space_align(space, PAGE, PAGE);
    }
    return true;
}
#else
static bool use_memory(const char *memory) { return strcmp(memory, "heap") == 0; }
#endif
