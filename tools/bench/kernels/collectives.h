/* Collectives, back to back.
 *
 * No barrier separates the calls, so they alternate between two sets of buffers: a PE that has
 * left call i - 1 knows that every PE has left call i - 2. A broadcast proves less, as its root
 * need not wait. Its root therefore alternates too, and a pSync rests for three calls.
 *
 * Each call carries its number in the first word of each block, which the receiver checks at once.
 * The other words are checked after the last call. */
#include "kernel.h"

enum { PSYNCS = 4 };
static long *psyncs[PSYNCS], *work_arrays[2];

/* Calls the team routine if there is one and it is wanted, and otherwise the active-set routine. */
#if HAS_1_5
#define EITHER(on_team, team_call, set_call)                                                       \
    ((on_team) ? require((team_call) == 0, "complete a collective") : (set_call))
#else
#define EITHER(on_team, team_call, set_call) ((void)(on_team), (set_call))
#endif

static void allocate_collective_state(void)
{
    for (int i = 0; i < PSYNCS; i++) {
        psyncs[i] = allocate(SHMEM_SYNC_SIZE * sizeof(long));
        for (int j = 0; j < SHMEM_SYNC_SIZE; j++)
            psyncs[i][j] = SHMEM_SYNC_VALUE;
    }
    for (int i = 0; i < 2; i++)
        work_arrays[i] =
            allocate(LARGEST_PAYLOAD / 2 + (1 + SHMEM_REDUCE_MIN_WRKDATA_SIZE) * sizeof(long));
}

static void prepare_collective(long words)
{
    for (int i = 0; i < 2; i++) {
        fill(sources[i], words);
        memset(dests[i], 0, words * sizeof(long));
    }
}

/* Each PE's last barrier must deliver a put that its neighbour issued just before. */
static verdict barrier(long count, bool on_all)
{
    *heap_word = 0;
    start();
    for (long i = 1; i <= count; i++) {
        if (i == count)
            shmem_long_p(heap_word, count, (me + 1) % pes);
        if (on_all)
            shmem_barrier_all();
        else
            shmem_barrier(0, 0, pes, psyncs[i % PSYNCS]);
    }
    bool right = *heap_word == count;
    stop();
    return judge(right);
}

static verdict broadcast(long words, long count, bool on_team)
{
    bool right = true;
    prepare_collective(words);
    start();
    for (long i = 1; i <= count; i++) {
        int root = i % 2;
        long *source = sources[root], *dest = dests[root];
        if (me == root)
            source[0] = i;
        EITHER(on_team, shmem_long_broadcast(SHMEM_TEAM_WORLD, dest, source, words, root),
               shmem_broadcast64(dest, source, words, root, 0, 0, 2, psyncs[i % PSYNCS]));
        right &= me == root || dest[0] == i;
    }
    stop();
    int root = count % 2;
    return judge(right && (me == root || holds_pattern(dests[root] + 1, words - 1, root, 1)));
}

static verdict sum_reduce(long words, long count, bool on_team)
{
    long difference = 0;
    prepare_collective(words);
    start();
    for (long i = 1; i <= count; i++) {
        long *source = sources[i % 2], *dest = dests[i % 2];
        source[0] = i + me;
        EITHER(on_team, shmem_long_sum_reduce(SHMEM_TEAM_WORLD, dest, source, words),
               shmem_long_sum_to_all(dest, source, words, 0, 0, 2, work_arrays[i % 2],
                                     psyncs[i % PSYNCS]));
        difference |= dest[0] ^ (2 * i + 1);
    }
    stop();
    for (long i = 1; i < words; i++)
        difference |= dests[count % 2][i] ^ (pattern(0, i) + pattern(1, i));
    return judge(difference == 0);
}

/* An alltoall if each PE is sent a block of its own, and otherwise an fcollect. */
static verdict exchange_blocks(long words, long count, bool own_blocks, bool on_team)
{
    bool right = true;
    prepare_collective(2 * words);
    start();
    for (long i = 1; i <= count; i++) {
        long *source = sources[i % 2], *dest = dests[i % 2], *psync = psyncs[i % PSYNCS];
        source[0] = source[words] = i + me;
        if (own_blocks)
            EITHER(on_team, shmem_long_alltoall(SHMEM_TEAM_WORLD, dest, source, words),
                   shmem_alltoall64(dest, source, words, 0, 0, 2, psync));
        else
            EITHER(on_team, shmem_long_fcollect(SHMEM_TEAM_WORLD, dest, source, words),
                   shmem_fcollect64(dest, source, words, 0, 0, 2, psync));
        right &= dest[0] == i && dest[words] == i + 1;
    }
    stop();
    long first = own_blocks ? me * words : 0;
    for (int pe = 0; pe < 2; pe++)
        right &= holds_pattern(dests[count % 2] + pe * words + 1, words - 1, pe, first + 1);
    return judge(right);
}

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
