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

/* Times only the way from each put to its waiter, by the clock that both PEs read. PE 0 then waits
 * for an answer, since a barrier might wake PE 1. */
static verdict late_flag(long count)
{
    enum { DELAY_NS = 5000000 };
    long *flag = heap_word, *sent = dests[0];
    uint64_t times = 0;
    *flag = 0;
    start();
    for (long i = 1; i <= count; i++) {
        if (me == 0) {
            int64_t due = now_ns() + DELAY_NS, now;
            while ((now = now_ns()) < due) {
            }
            shmem_long_p(flag, i, 1);
            shmem_quiet();
            times += now;
        }
        shmem_long_wait_until(flag, SHMEM_CMP_EQ, i);
        if (me == 1) {
            times += now_ns();
            shmem_long_p(flag, i, 0);
            shmem_quiet();
        }
    }
    if (me == 0)
        shmem_long_p(sent, times, 1);
    stop();
    elapsed_ns = me == 1 ? times - *sent : 0;
    return judge(*flag == count && elapsed_ns >= 0);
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
