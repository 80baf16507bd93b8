/* The floor's processes, their shared mapping, and the flags they exchange.
 *
 * Which layout of flags is quickest depends on the CPU, so oshbench builds and runs each. */
#include <sched.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define OWN_LINES 1 /* each process writes a cache line of its own */
#define ONE_LINE 2  /* both write the same line */
#define COUNTER 3   /* a barrier adds to one word; the rest is as OWN_LINES */
#define PUSH 4      /* as OWN_LINES, but senders copy the data, not receivers */

#define LOAD(place) __atomic_load_n(place, __ATOMIC_ACQUIRE)
#define STORE(place, value) __atomic_store_n(place, value, __ATOMIC_RELEASE)
#define ADD(place, value) __atomic_fetch_add(place, value, __ATOMIC_ACQ_REL)
/* Keeps the compiler from merging or dropping the accesses of successive operations. */
#define KEEP_ACCESSES() __asm__ volatile("" ::: "memory")

/* Twice the usual line, because lines are prefetched in pairs. */
enum { FLOOR_APART = 128, FLOOR_MOST_PES = 4096, FLOOR_HEAP_BYTES = 1 << 30 };

typedef struct {
    _Alignas(FLOOR == ONE_LINE ? 32 : FLOOR_APART) long step;
    long payload[2];
} floor_flag;

static struct {
    long arrivals;
    _Alignas(FLOOR_APART) floor_flag flags[FLOOR_MOST_PES];
} *floor_shared;

static int floor_me, floor_pes;
static bool floor_is_crowded;
static long floor_step, floor_arrivals;
static char *floor_heap_top;
static intptr_t floor_offsets[FLOOR_MOST_PES];

#define AT(pe, address) ((__typeof__(&*(address)))((intptr_t)(address) + floor_offsets[pe]))

static inline void *floor_map(size_t bytes)
{
    int file = memfd_create("floor", 0);
    void *mapping = MAP_FAILED;
    if (file >= 0 && ftruncate(file, bytes) == 0)
        mapping = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (mapping == MAP_FAILED) {
        perror("shared mapping");
        exit(1);
    }
    return mapping;
}

static inline void floor_fork(int pes, bool is_crowded)
{
    char *heaps = floor_map((size_t)pes * FLOOR_HEAP_BYTES);
    floor_shared = floor_map(sizeof *floor_shared);
    floor_pes = pes;
    floor_is_crowded = is_crowded;
    for (int pe = 1; pe < pes && floor_me == 0; pe++)
        if (fork() == 0)
            floor_me = pe;
    floor_heap_top = heaps + (size_t)floor_me * FLOOR_HEAP_BYTES;
    for (int pe = 0; pe < pes; pe++)
        floor_offsets[pe] = (intptr_t)(pe - floor_me) * FLOOR_HEAP_BYTES;
}

static inline void floor_full_fence(void)
{
#ifdef __x86_64__
    /* Cheaper than mfence; below the stack pointer, so that nothing waits for the word. */
    __asm__ volatile("lock addl $0, -64(%%rsp)" ::: "memory", "cc");
#else
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
#endif
}

static inline void floor_relax(void)
{
    if (floor_is_crowded)
        sched_yield();
}

/* Begins a step, and shows the others a word in the flag's own cache line. */
static inline void floor_post(long payload)
{
    floor_flag *mine = &floor_shared->flags[floor_me];
    mine->payload[++floor_step & 1] = payload;
    STORE(&mine->step, floor_step);
}

static inline long floor_await(int pe)
{
    floor_flag *theirs = &floor_shared->flags[pe];
    while (LOAD(&theirs->step) < floor_step)
        floor_relax();
    return theirs->payload[floor_step & 1];
}

/* The process after `pe`, in a ring. */
static inline int floor_next(int pe) { return pe + 1 == floor_pes ? 0 : pe + 1; }

#define FOR_OTHERS(pe) for (int pe = floor_next(floor_me); pe != floor_me; pe = floor_next(pe))

static inline void floor_barrier(void)
{
    if (floor_pes > 2 || FLOOR == COUNTER) {
        long all = floor_arrivals += floor_pes;
        if (ADD(&floor_shared->arrivals, 1) + 1 < all)
            while (LOAD(&floor_shared->arrivals) < all)
                floor_relax();
    } else {
        floor_flag *flags = floor_shared->flags;
        long step = ++floor_step;
        STORE(&flags[floor_me].step, step);
        while (LOAD(&flags[1 - floor_me].step) < step)
            floor_relax();
    }
}
