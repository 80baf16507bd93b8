/* Collectives, back to back.
 *
 * A PE writes the whole of its source before each call, since one that never changed would stay in
 * its readers' caches. Call i has the pattern from place i on. The receiver checks the first word
 * of each block at once, and every word after the last call or, if `reads_results`, after each.
 *
 * No barrier separates the calls, so they alternate between two sets of buffers: a PE that has
 * left call i - 1 knows that every PE has left call i - 2. A broadcast proves less, as its root
 * need not wait. Its root therefore goes round the PEs: a root knows that every PE has left the
 * call a lap ago. So there is a destination for each call of a lap, and pSyncs for two laps. */
#include "kernel.h"

enum {
    PAGE_WORDS = PAGE / sizeof(long),
    PSYNC_WORDS = (SHMEM_SYNC_SIZE + PAGE_WORDS - 1) / PAGE_WORDS * PAGE_WORDS,
};
static long *psyncs, psync_count, *work_arrays[2];
static bool reads_results;

static long *psync_for(long call) { return psyncs + (call & (psync_count - 1)) * PSYNC_WORDS; }

/* Calls the team routine if there is one and it is wanted, and otherwise the active-set routine. */
#if HAS_1_5
#define EITHER(on_team, team_call, set_call)                                                       \
    ((on_team) ? require((team_call) == 0, "complete a collective") : (set_call))
#else
#define EITHER(on_team, team_call, set_call) ((void)(on_team), (set_call))
#endif

static void allocate_collective_state(void)
{
    reads_results = getenv("OSHBENCH_READ") != NULL;
    for (psync_count = 4; psync_count < 2 * pes;)
        psync_count *= 2;
    psyncs = allocate(psync_count * PSYNC_WORDS * sizeof(long));
    for (long i = 0; i < psync_count; i++)
        for (int j = 0; j < SHMEM_SYNC_SIZE; j++)
            psync_for(i)[j] = SHMEM_SYNC_VALUE;
    for (int i = 0; i < 2; i++)
        work_arrays[i] =
            allocate(LARGEST_PAYLOAD / 2 + (1 + SHMEM_REDUCE_MIN_WRKDATA_SIZE) * sizeof(long));
}

static void clear_dests(long words)
{
    for (int i = 0; i < 2; i++)
        memset(dests[i], 0, words * sizeof(long));
}

/* Each PE's last barrier must deliver a put that its neighbour issued just before. MPI's barrier
 * delivers nothing. */
static verdict barrier(long count, bool on_all)
{
    *heap_word = 0;
    start();
    for (long i = 1; i <= count; i++) {
#ifndef OVER_MPI
        if (i == count)
            shmem_long_p(heap_word, count, (me + 1) % pes);
#endif
        if (on_all)
            shmem_barrier_all();
        else
            shmem_barrier(0, 0, pes, psync_for(i));
    }
#ifdef OVER_MPI
    bool right = true;
#else
    bool right = *heap_word == count;
#endif
    stop();
    return judge(right);
}

static inline bool has_arrived(const long *block, long words, int pe, long first)
{
    return reads_results ? holds_pattern(block, words, pe, first) : *block == pattern(pe, first);
}

static verdict broadcast(long words, long count, bool on_team)
{
    long spacing = words > PAGE_WORDS ? words : PAGE_WORDS, *source = sources[0], *dest = NULL;
    int slots = least(pes, buffer_words / spacing), slot = -1, root = -1;
    bool right = true;
    for (int i = 0; i < least(slots, count); i++)
        memset(dests[0] + i * spacing, 0, words * sizeof(long));
    start();
    for (long i = 1; i <= count; i++) {
        if (++root == pes)
            root = 0;
        if (++slot == slots) {
            slot = 0;
            if (slots < pes)
                shmem_barrier_all();
        }
        dest = dests[0] + slot * spacing;
        if (me == root)
            fill(source, words, i);
        EITHER(on_team, shmem_long_broadcast(SHMEM_TEAM_WORLD, dest, source, words, root),
               shmem_broadcast64(dest, source, words, root, 0, 0, pes, psync_for(i)));
        right &= me == root || has_arrived(dest, words, root, i);
    }
    stop();
    return judge(right && (me == root || holds_pattern(dest, words, root, count)));
}

/* Whether `words` holds the sum of all PEs' patterns from place `first` on. */
static inline bool holds_sum(const long *words, long length, long first)
{
    long difference = 0, sum = pes * pattern(0, first) + pes * (pes - 1) / 2;
    for (long i = 0; i < length; i++, sum += pes * MOST_PES)
        difference |= words[i] ^ sum;
    return difference == 0;
}

static verdict sum_reduce(long words, long count, bool on_team)
{
    bool right = true;
    clear_dests(words);
    start();
    for (long i = 1; i <= count; i++) {
        long *source = sources[i % 2], *dest = dests[i % 2];
        fill(source, words, i);
        EITHER(on_team, shmem_long_sum_reduce(SHMEM_TEAM_WORLD, dest, source, words),
               shmem_long_sum_to_all(dest, source, words, 0, 0, pes, work_arrays[i % 2],
                                     psync_for(i)));
        right &= reads_results ? holds_sum(dest, words, i) : holds_sum(dest, 1, i);
    }
    stop();
    return judge(right && holds_sum(dests[count % 2], words, count));
}

typedef enum { FCOLLECT, COLLECT, ALLTOALL } exchange;

/* Where `pe`'s block starts in a destination. In a collect, odd PEs give a word more. */
static long block_start(exchange kind, long words, int pe)
{
    return pe * words + (kind == COLLECT ? pe / 2 : 0);
}

static long block_length(exchange kind, long words, int pe)
{
    return block_start(kind, words, pe + 1) - block_start(kind, words, pe);
}

static verdict exchange_blocks(exchange kind, long words, long count)
{
    long total = block_start(kind, words, pes), first = kind == ALLTOALL ? me * words : 0;
    long given = kind == ALLTOALL ? total : block_length(kind, words, me);
    bool right = true;
    if (total > buffer_words)
        return ABSENT;
    clear_dests(total);
    start();
    for (long i = 1; i <= count; i++) {
        long *source = sources[i % 2], *dest = dests[i % 2];
        fill(source, given, i);
        if (kind == ALLTOALL)
            EITHER(true, shmem_long_alltoall(SHMEM_TEAM_WORLD, dest, source, words),
                   shmem_alltoall64(dest, source, words, 0, 0, pes, psync_for(i)));
        else if (kind == FCOLLECT)
            EITHER(true, shmem_long_fcollect(SHMEM_TEAM_WORLD, dest, source, words),
                   shmem_fcollect64(dest, source, words, 0, 0, pes, psync_for(i)));
        else
            EITHER(true, shmem_long_collect(SHMEM_TEAM_WORLD, dest, source, given),
                   shmem_collect64(dest, source, given, 0, 0, pes, psync_for(i)));
        for (int pe = 0; pe < pes; pe++)
            right &= has_arrived(dest + block_start(kind, words, pe), block_length(kind, words, pe),
                                 pe, first + i);
    }
    stop();
    for (int pe = 0; pe < pes; pe++)
        right &= holds_pattern(dests[count % 2] + block_start(kind, words, pe),
                               block_length(kind, words, pe), pe, first + count);
    return judge(right);
}

#ifndef OVER_MPI
static verdict malloc_free(long words, long count)
{
    bool right = true;
    start();
    for (long i = 0; i < count; i++) {
        void *block = shmem_malloc(words * sizeof(long));
        right &= block != NULL;
        shmem_free(block);
    }
    stop();
    return judge(right);
}
#endif
