/* PE 0 works on the memory of PE 1, which waits in the closing barrier. */
#include "kernel.h"

static verdict put_word(long *word, long count)
{
    *word = 0;
    start();
    if (me == 0)
        for (long i = 1; i <= count; i++) {
            shmem_long_p(word, i, 1);
            shmem_quiet();
        }
    stop();
    return judge(*word == (me == 1 ? count : 0));
}

static verdict get_word(long *word, long count)
{
    long sum = 0;
    *word = pattern(me, 0);
    start();
    if (me == 0)
        for (long i = 0; i < count; i++)
            sum += shmem_long_g(word, 1);
    stop();
    return judge(me != 0 || sum == count * pattern(1, 0));
}

static verdict fetch_add(long *word, long count)
{
    long difference = 0;
    *word = 0;
    start();
    if (me == 0)
        for (long i = 0; i < count; i++)
            difference |= shmem_long_atomic_fetch_add(word, 1, 1) ^ i;
    stop();
    return judge(me == 1 ? *word == count : difference == 0);
}

static verdict compare_swap(long *word, long count)
{
    long difference = 0;
    *word = 0;
    start();
    if (me == 0)
        for (long i = 0; i < count; i++)
            difference |= shmem_long_atomic_compare_swap(word, i, i + 1, 1) ^ i;
    stop();
    return judge(me == 1 ? *word == count : difference == 0);
}

static verdict put_block(long words, long count, bool quiet_each)
{
    prepare_transfer(words);
    start();
    if (me == 0) {
        for (long i = 0; i < count; i++) {
            shmem_putmem(dests[0], sources[0], words * sizeof(long), 1);
            if (quiet_each)
                shmem_quiet();
        }
        shmem_quiet();
    }
    stop();
    return judge(me != 1 || holds_pattern(dests[0], words, 0, 0));
}

static verdict get_block(long words, long count)
{
    prepare_transfer(words);
    start();
    if (me == 0)
        for (long i = 0; i < count; i++)
            shmem_getmem(dests[0], sources[0], words * sizeof(long), 1);
    stop();
    return judge(me != 0 || holds_pattern(dests[0], words, 1, 0));
}

static verdict message_rate(long count)
{
    enum { WINDOW = 64 };
    long *dest = dests[0], *source = sources[0];
    prepare_transfer(WINDOW);
    start();
    if (me == 0)
        for (long left = count; left > 0; left -= WINDOW) {
            for (long i = 0; i < WINDOW && i < left; i++)
                shmem_putmem_nbi(dest + i, source + i, sizeof(long), 1);
            shmem_quiet();
        }
    stop();
    return judge(me != 1 || holds_pattern(dest, count < WINDOW ? count : WINDOW, 0, 0));
}

static verdict put_strided(long words, long count)
{
    enum { STRIDE = 4 };
    long difference = 0;
    prepare_transfer(words * STRIDE);
    start();
    if (me == 0)
        for (long i = 0; i < count; i++) {
            shmem_long_iput(dests[0], sources[0], STRIDE, 1, words, 1);
            shmem_quiet();
        }
    stop();
    for (long i = 0; i < words * STRIDE; i++)
        difference |= dests[0][i] ^ (me == 1 && i % STRIDE == 0 ? pattern(0, i / STRIDE) : 0);
    return judge(difference == 0);
}

static verdict get_strided(long words, long count)
{
    enum { STRIDE = 4 };
    long difference = 0;
    prepare_transfer(words * STRIDE);
    start();
    if (me == 0)
        for (long i = 0; i < count; i++)
            shmem_long_iget(dests[0], sources[0], 1, STRIDE, words, 1);
    stop();
    for (long i = 0; me == 0 && i < words; i++)
        difference |= dests[0][i] ^ pattern(1, i * STRIDE);
    return judge(difference == 0);
}

enum { TABLE_BITS = 26, TABLE_WORDS = 1 << TABLE_BITS };

static long random_index(uint64_t *state)
{
    *state = *state * 6364136223846793005u + 1;
    return *state >> (64 - TABLE_BITS);
}

/* Zeros that PE 1 has written and PE 0 has mapped, so that no page fault is timed. */
static long *make_table(void)
{
    long *table = allocate(TABLE_WORDS * sizeof(long));
    if (me == 1)
        memset(table, 0, TABLE_WORDS * sizeof(long));
    shmem_barrier_all();
    if (me == 0)
        for (long i = 0; i < TABLE_WORDS; i += PAGE / sizeof(long))
            shmem_long_atomic_add(table + i, 0, 1);
    return table;
}

/* Each run takes new places, which no cache holds. PE 1 then undoes it, and must find zeros. */
static verdict random_atomics(long count)
{
    static long *table;
    static uint64_t next_seed;
    uint64_t adding = next_seed, undoing = next_seed, checking = next_seed;
    long difference = 0;
    if (!table)
        table = make_table();
    start();
    if (me == 0) {
        for (long i = 0; i < count; i++)
            shmem_long_atomic_add(table + random_index(&adding), 1, 1);
        shmem_quiet();
    }
    stop();
    if (me == 1) {
        for (long i = 0; i < count; i++)
            table[random_index(&undoing)]--;
        for (long i = 0; i < count; i++)
            difference |= table[random_index(&checking)];
    }
    next_seed = me == 0 ? adding : checking;
    return judge(difference == 0);
}
