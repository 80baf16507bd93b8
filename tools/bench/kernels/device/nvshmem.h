/* NVSHMEM's host library, started with a unique id. */
#include <assert.h>

/* Its header needs these, which CUDA declares for C++ only. No routine on them is called. */
typedef struct {
    short bits;
} half, __nv_bfloat16;

#include <nvshmem_host.h>

#include "fork.h"

static void open_device(unsigned limit_seconds)
{
    nvshmemx_init_attr_t attributes = NVSHMEMX_INIT_ATTR_INITIALIZER;
    nvshmemx_uniqueid_t id = NVSHMEMX_UNIQUEID_INITIALIZER;
    int ends[2];
    require(pipe(ends) == 0, "make a pipe");
    fork_pair(limit_seconds);
    if (me == 0)
        require(nvshmemx_get_uniqueid(&id) == 0 && write(ends[1], &id, sizeof id) > 0, "send an id");
    else
        require(read(ends[0], &id, sizeof id) == sizeof id, "receive an id");
    nvshmemx_set_attr_uniqueid_args(me, pes, &id, &attributes);
    require(nvshmemx_hostlib_init_attr(NVSHMEMX_INIT_WITH_UNIQUEID, &attributes) == 0, "start");
    near = nvshmem_malloc(LARGEST);
    far = nvshmem_malloc(LARGEST);
    require(near && far, "allocate device memory");
}

static void close_device(void)
{
    nvshmemx_hostlib_finalize();
    join_pair();
}

static void put(void *dest, const void *source, size_t bytes, int pe)
{
    nvshmem_putmem(dest, source, bytes, pe);
    nvshmem_quiet();
}

static void get(void *dest, const void *source, size_t bytes, int pe)
{
    nvshmem_getmem(dest, source, bytes, pe);
}

#define NO_ATOMICS
