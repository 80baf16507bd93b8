/* What the kernels share: the job's buffers, the clock and test patterns.
 *
 * A kernel is called by every PE. It prepares its data, does its operation `count` times between
 * start() and stop(), and says whether this PE then sees the right result. */
#ifndef KERNEL_H
#define KERNEL_H

#include <sched.h>
#ifdef OVER_MPI
#include "over_mpi.h"
#else
#include <shmem.h>
#endif

#include "serve.h"

#define HAS_1_5 (SHMEM_MAJOR_VERSION * 100 + SHMEM_MINOR_VERSION >= 105)

enum {
    PAGE = 4096,
    MOST_PES = 4096,
    LARGEST_PAYLOAD = 1 << 20,
    /* A block from every PE at every PE is memory that grows with the square of their number. */
    LARGEST_BUFFER = 16 * LARGEST_PAYLOAD,
};

static int cpus[MOST_PES], cpu_count;
static long buffer_words;
static long *sources[2], *dests[2], *heap_word, *static_word;

static long least(long left, long right) { return left < right ? left : right; }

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

/* Places go round the CPUs. */
static void pin_thread(int place)
{
    cpu_set_t set;
    CPU_ZERO(&set);
    CPU_SET(cpus[place % cpu_count], &set);
    require(sched_setaffinity(0, sizeof set, &set) == 0, "bind to its CPU");
}

static void *allocate(size_t bytes)
{
    void *block = shmem_align(PAGE, bytes);
    require(block != NULL, "allocate symmetric memory");
    return block;
}

/* Never zero, and different for each PE and place. */
static long pattern(int pe, long index) { return MOST_PES * index + pe + 1; }

/* Writes this PE's pattern from place `first` on. */
static void fill(long *words, long length, long first)
{
    long value = pattern(me, first);
    for (long i = 0; i < length; i++, value += MOST_PES)
        words[i] = value;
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
static inline void prepare_transfer(long words)
{
    fill(sources[0], words, 0);
    memset(dests[0], 0, words * sizeof(long));
}

#endif
