/* usage: polls yields | progress | undisturbed
 * PE 0 reads words that never change, its own and PE 1's, in each way that a program may poll, and
 * counts what the library asks of the system meanwhile. */
#define _GNU_SOURCE
#include <signal.h>
#include <sys/epoll.h>
#include <sys/syscall.h>

#include "../support/test.h"

static __thread long yields, network_polls;

int sched_yield(void) { return yields++, (int)syscall(SYS_sched_yield); }

int epoll_wait(int set, struct epoll_event *events, int count, int timeout) {
    network_polls++;
    return epoll_pwait(set, events, count, timeout, NULL);
}

enum { WORDS = 50000 };
enum {
    FETCH, FETCH_NBI, G, GET, GET_NBI, IGET, ON_A_CONTEXT, ROUND_OF_WORDS, COMPARE_SWAP, SWAP, ADD_ZERO,
    OR, SIGNAL_FETCH, PASSING_TEST, PASSING_TEST_ANY, TEST_LOCK, WAYS
};
static long lock;
static shmem_ctx_t context;

static uint64_t read_by(int way, uint64_t *words, long nth, int pe) {
    uint64_t value = 0;
    switch (way) {
    case FETCH: return shmem_uint64_atomic_fetch(words, pe);
    case FETCH_NBI: shmem_uint64_atomic_fetch_nbi(&value, words, pe); break;
    case G: return shmem_uint64_g(words, pe);
    case GET: shmem_getmem(&value, words, sizeof value, pe); break;
    case GET_NBI: shmem_uint64_get_nbi(&value, words, 1, pe); break;
    case IGET: shmem_uint64_iget(&value, words, 1, 1, 1, pe); break;
    case ON_A_CONTEXT: return shmem_ctx_uint64_g(context, words, pe);
    case ROUND_OF_WORDS: return shmem_uint64_g(words + nth % 100, pe);
    case COMPARE_SWAP: return shmem_uint64_atomic_compare_swap(words, 0, 2, pe);
    case SWAP: return shmem_uint64_atomic_swap(words, 1, pe);
    case ADD_ZERO: return shmem_uint64_atomic_fetch_add(words, 0, pe);
    case OR: return shmem_uint64_atomic_fetch_or(words, 1, pe);
    case SIGNAL_FETCH: return shmem_signal_fetch(words);
    case PASSING_TEST: return shmem_uint64_test(words, SHMEM_CMP_EQ, 1);
    case PASSING_TEST_ANY: return shmem_uint64_test_any(words, 1, NULL, SHMEM_CMP_EQ, 1) == 0;
    case TEST_LOCK: return shmem_test_lock(&lock);
    }
    /* Where the word is mapped the value is there at once, and a quiet would itself make progress. */
    return value;
}

int main(int argc, char **argv) {
    start();
    CHECK(argc == 2 && shmem_ctx_create(0, &context) == 0);
    int should_idle = strcmp(argv[1], "undisturbed") != 0;
    volatile long *idled = strcmp(argv[1], "progress") ? &yields : &network_polls;
    uint64_t *words = allocate(WORDS * sizeof *words);
    for (int i = 0; i < WORDS; i++) words[i] = 1;
    if (me == 1) shmem_set_lock(&lock);
    shmem_barrier_all();

    for (int pe = 0; me == 0 && pe < 2; pe++) {
        for (int way = 0; way < WAYS; way++) {
            *idled = 0;
            for (long nth = 0; nth < (should_idle ? 30000000 : 20000) && !*idled; nth++)
                CHECK(read_by(way, words, nth, pe) == 1);
            if ((*idled > 0) != should_idle) fprintf(stderr, "way %d, of PE %d\n", way, pe);
            CHECK((*idled > 0) == should_idle);
        }
        /* Work is no poll. */
        *idled = 0;
        for (int i = 1; i < WORDS; i++) CHECK(shmem_uint64_g(words + i, pe) == 1);
        for (uint64_t i = 1; i < WORDS; i++) CHECK(shmem_uint64_atomic_fetch_inc(words + 1, pe) == i);
        CHECK(!*idled);
    }
    shmem_barrier_all();
    if (me == 1) shmem_clear_lock(&lock);
    return finish();
}
