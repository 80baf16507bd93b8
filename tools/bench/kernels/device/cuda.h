/* The floor: the driver's own copy within one process, and a wait for it. */
#include "fork.h"

static void *stream;

static void open_device(unsigned limit_seconds)
{
    enum { NON_BLOCKING = 1 };
    fork_pair(limit_seconds);
    CUDA(cuStreamCreate, (void **, unsigned), &stream, NON_BLOCKING);
    CUDA(cuMemAlloc_v2, (char **, size_t), &near, DEVICE_HEAP);
    far = near + LARGEST;
}

static void close_device(void) { join_pair(); }

static void put(void *dest, const void *source, size_t bytes, int pe)
{
    (void)pe;
    CUDA(cuMemcpyAsync, (void *, const void *, size_t, void *), dest, source, bytes, stream);
    CUDA(cuStreamSynchronize, (void *), stream);
}

#define get put
#define NO_ATOMICS
