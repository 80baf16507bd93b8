/* oxshmem: a space on device 0 of the class in OSHBENCH_CLASS. */
#include <shmemx.h>

static void open_device(unsigned limit_seconds)
{
    shmemx_kind_args_t first = {0};
    shmemx_kind_t kind;
    shmemx_space_t space;
    alarm(limit_seconds);
    shmem_init();
    me = shmem_my_pe();
    if (shmemx_kind_create(getenv("OSHBENCH_CLASS"), &first, 0, &kind) ||
        shmemx_space_create(SHMEM_TEAM_WORLD, kind, DEVICE_HEAP, &space)) {
        fprintf(stderr, "%s\n", shmemx_last_error());
        exit(1);
    }
    near = shmemx_space_malloc(space, LARGEST);
    far = shmemx_space_malloc(space, LARGEST);
    require(near && far, "allocate device memory");
}

static void close_device(void) { shmem_finalize(); }

static void *allocate_heap(size_t bytes) { return shmem_malloc(bytes); }

static void put(void *dest, const void *source, size_t bytes, int pe)
{
    shmem_putmem(dest, source, bytes, pe);
    shmem_quiet();
}

static void get(void *dest, const void *source, size_t bytes, int pe)
{
    shmem_getmem(dest, source, bytes, pe);
}

static long fetch_add(long *word) { return shmem_long_atomic_fetch_add(word, 1, 1); }
