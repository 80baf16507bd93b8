/* PEs that wait for each other: signals, polls and locks. */
#include "kernel.h"

typedef struct {
    long payload;
#if HAS_1_5
    uint64_t signal;
#else
    long signal;
#endif
} letter;

static inline void send_letter(letter *box, long number)
{
#if HAS_1_5
    shmem_putmem_signal(&box->payload, &number, sizeof number, &box->signal, number,
                        SHMEM_SIGNAL_SET, 1 - me);
#else
    shmem_long_p(&box->payload, number, 1 - me);
    shmem_fence();
    shmem_long_p(&box->signal, number, 1 - me);
#endif
}

static inline bool receive_letter(letter *box, long number)
{
#if HAS_1_5
    shmem_signal_wait_until(&box->signal, SHMEM_CMP_EQ, number);
#else
    shmem_long_wait_until(&box->signal, SHMEM_CMP_EQ, number);
#endif
    return box->payload == number;
}

static verdict ping_pong(long count)
{
    letter *box = (letter *)dests[0];
    bool right = true;
    memset(box, 0, sizeof *box);
    start();
    for (long i = 1; i <= count; i++) {
        if (me == 0)
            send_letter(box, i);
        right &= receive_letter(box, i);
        if (me == 1)
            send_letter(box, i);
    }
    stop();
    return judge(right);
}

/* A token goes round the PEs, and each polls its own word for it with an atomic fetch. */
static verdict fetch_poll(long count)
{
    long *token = dests[0], seen = 0, laps = 0;
    *token = 0;
    start();
    for (long hop = 0; hop < count; hop++) {
        if (hop % pes == me)
            shmem_long_atomic_inc(token, (me + 1) % pes);
        if ((hop + 1) % pes == me)
            for (laps++; seen < laps;)
                seen = shmem_long_atomic_fetch(token, me);
    }
    stop();
    return judge(*token == laps);
}

static long *lock;

/* The first `takers` PEs share `count` turns at a counter that only the lock protects. */
static verdict locked_increment(int takers, long count)
{
    *heap_word = 0;
    start();
    if (me < takers)
        for (long i = me; i < count; i += takers) {
            shmem_set_lock(lock);
            shmem_long_p(heap_word, shmem_long_g(heap_word, 1) + 1, 1);
            shmem_clear_lock(lock);
        }
    stop();
    return judge(me != 1 || *heap_word == count);
}
