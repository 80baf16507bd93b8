/* What the kernels share: the job's buffers, the clock and test patterns.
 *
 * A kernel is called by every PE. It prepares its data, does its operation `count` times between
 * start() and stop(), and says whether this PE then sees the right result. */
#ifndef KERNEL_H
#define KERNEL_H

#include <sched.h>
#include <shmem.h>

#include "serve.h"

#define HAS_1_5 (SHMEM_MAJOR_VERSION * 100 + SHMEM_MINOR_VERSION >= 105)

enum {
    PAGE = 4096,
    LARGEST_PAYLOAD = 1 << 20,
    /* Room for a block from each PE of a pair. */
    BUFFER_BYTES = 2 * LARGEST_PAYLOAD,
};

static int cpus[2];
static long *sources[2], *dests[2], *heap_word, *static_word;

static void start(void)
{
    shmem_barrier_all();
    started_ns = now_ns();
}

static void stop(void)
{
    elapsed_ns = now_ns() - started_ns;
    shmem_barrier_all();
}

static void pin_thread(int cpu)
{
    cpu_set_t set;
    CPU_ZERO(&set);
    CPU_SET(cpu, &set);
    require(sched_setaffinity(0, sizeof set, &set) == 0, "bind to its CPU");
}

static void *allocate(size_t bytes)
{
    void *block = shmem_align(PAGE, bytes);
    require(block != NULL, "allocate symmetric memory");
    return block;
}

/* Never zero, and different for each PE and place. */
static long pattern(int pe, long index) { return 2 * index + pe + 1; }

static void fill(long *words, long length)
{
    for (long i = 0; i < length; i++)
        words[i] = pattern(me, i);
}

/* Whether `words` holds `pe`'s pattern from place `first` on. */
static bool holds_pattern(const long *words, long length, int pe, long first)
{
    long difference = 0;
    for (long i = 0; i < length; i++)
        difference |= words[i] ^ pattern(pe, first + i);
    return difference == 0;
}

/* Fills the first source and clears the first destination. */
static void prepare_transfer(long words)
{
    fill(sources[0], words);
    memset(dests[0], 0, words * sizeof(long));
}

#endif
