/* Two threads of PE 0, one on each CPU, put to PE 1 through private contexts. */
#include "kernel.h"
#include <pthread.h>
#include <stdatomic.h>

typedef struct {
    int index;
    long count;
    int64_t elapsed_ns;
} worker;

static bool threads_allowed;
static atomic_int arrivals;

static void meet(int meeting)
{
    atomic_fetch_add(&arrivals, 1);
    while (atomic_load(&arrivals) < 2 * meeting)
        sched_yield();
}

static void *work(void *argument)
{
    worker *self = argument;
    long *word = dests[self->index], count = self->count;
    shmem_ctx_t ctx;
    pin_thread(self->index);
    require(shmem_ctx_create(SHMEM_CTX_PRIVATE, &ctx) == 0, "create a private context");
    /* A new context may connect on first use. */
    shmem_ctx_long_p(ctx, word, 0, 1);
    shmem_ctx_quiet(ctx);
    meet(1);
    if (self->index == 0)
        start();
    meet(2);

    int64_t began_ns = now_ns();
    for (long i = 1; i <= count; i++) {
        shmem_ctx_long_p(ctx, word, i, 1);
        shmem_ctx_quiet(ctx);
    }
    self->elapsed_ns = now_ns() - began_ns;

    meet(3);
    if (self->index == 0) {
        shmem_long_p(heap_word, 1, 1);
        shmem_quiet();
    }
    shmem_ctx_destroy(ctx);
    return NULL;
}

static verdict threaded_puts(long count)
{
    worker first = {0, count, 0}, second = {1, count, 0};
    if (!threads_allowed)
        return ABSENT;
    *heap_word = dests[0][0] = dests[1][0] = 0;
    shmem_barrier_all();
    if (me == 0) {
        pthread_t thread;
        atomic_store(&arrivals, 0);
        require(pthread_create(&thread, NULL, work, &second) == 0, "start a thread");
        work(&first);
        pthread_join(thread, NULL);
    } else {
        /* Contexts may need this PE in a barrier to connect and to close. In between it sleeps,
         * since spinning would take the second thread's CPU. */
        start();
        while (!shmem_long_test(heap_word, SHMEM_CMP_EQ, 1))
            usleep(1000);
    }
    stop();
    elapsed_ns = first.elapsed_ns > second.elapsed_ns ? first.elapsed_ns : second.elapsed_ns;
    return judge(me != 1 || (dests[0][0] == count && dests[1][0] == count));
}
