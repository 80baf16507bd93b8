/* The rows for device memory. It takes the arguments of kernels.c, or of empty.c.
 *
 * PE 0 does all the work, checks included, while PE 1 sleeps. Processes take turns on a shared GPU,
 * so a PE that waited in a kernel would be most of what is measured. */
#define _GNU_SOURCE
#include "serve.h"

enum { LARGEST = 256 << 20, LARGEST_FROM_HOST = 64 << 20, DEVICE_HEAP = 2 * LARGEST + (8 << 20) };

/* On the device: this PE's buffer, and what stands for the other PE's. */
static char *near, *far;

/* Each of these defines open_device, close_device, allocate_heap, put and get, and
 * fetch_add or NO_ATOMICS. */
#if defined FLOOR
#include "device/cuda.h"
#elif __has_include(<nvshmem_host.h>)
#include "device/nvshmem.h"
#else
#include "device/spaces.h"
#endif

static char *heap, *ordinary;

/* Only the first and the last word are set and checked, to keep a turn short. */
static void mark(char *buffer, size_t bytes, long value, void (*store)(void *, long))
{
    store(buffer, value);
    store(buffer + bytes - sizeof value, value);
}

static bool is_marked(char *buffer, size_t bytes, long value, long (*load)(void *))
{
    return load(buffer) == value && load(buffer + bytes - sizeof value) == value;
}

static void store_host(void *word, long value) { *(long *)word = value; }
static void store_near(void *word, long value) { put(word, &value, sizeof value, 0); }
static void store_far(void *word, long value) { put(word, &value, sizeof value, 1); }

static long load_from(void *word, int pe)
{
    long value;
    get(&value, word, sizeof value, pe);
    return value;
}

static long load_near(void *word) { return load_from(word, 0); }
static long load_far(void *word) { return load_from(word, 1); }

#define TIME(count, operation)                                                                     \
    do {                                                                                           \
        started_ns = now_ns();                                                                     \
        for (long i = 0; i < (count); i++)                                                         \
            operation;                                                                             \
        elapsed_ns = now_ns() - started_ns;                                                        \
    } while (0)

static verdict time_puts(char *source, size_t bytes, long count)
{
    long value = now_ns();
    mark(source, bytes, value, source == near ? store_near : store_host);
    TIME(count, put(far, source, bytes, 1));
    return judge(is_marked(far, bytes, value, load_far));
}

static verdict time_gets(char *dest, size_t bytes, long count)
{
    long value = now_ns();
    mark(far, bytes, value, store_far);
    TIME(count, get(dest, far, bytes, 1));
    return judge(is_marked(dest, bytes, value, load_near));
}

static verdict time_fetch_adds(long count)
{
#ifdef NO_ATOMICS
    (void)count;
    return ABSENT;
#else
    long last = 0;
    store_far(far, 1);
    TIME(count, last = fetch_add((long *)far));
    return judge(last == count);
#endif
}

static verdict run(const char *name, long words, long count)
{
    size_t bytes = words * sizeof(long);
    if (me != 0)
        return RIGHT;
#ifdef FLOOR
    /* Whatever starts in or passes through the host is held against one pinned copy. */
    char *staged = ordinary = heap;
#else
    char *staged = near;
#endif
#define KERNEL(known, call)                                                                        \
    if (strcmp(name, known) == 0)                                                                  \
    return call
    KERNEL("put", time_puts(near, bytes, count));
    KERNEL("get", time_gets(near, bytes, count));
    KERNEL("fetch_add", time_fetch_adds(count));
    KERNEL("from_heap", time_puts(heap, bytes, count));
    KERNEL("from_malloc", time_puts(ordinary, bytes, count));
    KERNEL("staged_put", time_puts(staged, bytes, count));
    KERNEL("staged_get", time_gets(staged, bytes, count));
    return ABSENT;
}

int main(int argc, char **argv)
{
    require(argc == 3 || argc == 6, "understand its arguments");
    unsigned limit_seconds = atoi(argv[argc - 1]);
    pes = atoi(argv[1]);
    open_device(limit_seconds);
    if (argc == 6) {
        heap = allocate_heap(LARGEST_FROM_HOST);
        ordinary = malloc(LARGEST_FROM_HOST);
        require(heap && ordinary, "allocate host memory");
        memset(heap, 1, LARGEST_FROM_HOST);
        memset(ordinary, 1, LARGEST_FROM_HOST);
        serve(connect_to(argv[2]), limit_seconds);
    }
    close_device();
    return 0;
}
