/* Threads with contexts of their own, and on the default one, all aim at one member. */
#include <pthread.h>

#include "../support/kinds.h"

#define THREADS 4
#define SIZE (300 * KIB)

static shmemx_kind_t kind;
static long *counter;
static char *slots;

static void *work(void *argument) {
    size_t thread = (size_t)argument, own = me * THREADS + thread;
    shmem_ctx_t ctx = SHMEM_CTX_DEFAULT;
    if (thread % 2)
        CHECK(shmem_ctx_create(SHMEM_CTX_PRIVATE, &ctx) == 0);
    char *out = memory_of(kind, SIZE), *back = memory_of(kind, SIZE);
    for (int round = 0; round < 5; round++) {
        fill(out, own + round, SIZE);
        shmem_ctx_putmem_nbi(ctx, slots + own * SIZE, out, SIZE, 0);
        shmem_ctx_long_atomic_inc(ctx, counter, 0);
        shmem_ctx_quiet(ctx);
        shmem_ctx_getmem(ctx, back, slots + own * SIZE, SIZE, 0);
        CHECK(holds(back, own + round, SIZE));
    }
    if (thread % 2)
        shmem_ctx_destroy(ctx);
    return NULL;
}

int main(void) {
    start_threaded();
    kind = own_kind();
    shmemx_space_t space = new_space(SHMEM_TEAM_WORLD, kind, npes * THREADS * SIZE + KIB);
    counter = zeros_in(space, sizeof *counter);
    slots = zeros_in(space, npes * THREADS * SIZE);
    pthread_t threads[THREADS];
    for (size_t thread = 0; thread < THREADS; thread++)
        CHECK(pthread_create(&threads[thread], NULL, work, (void *)thread) == 0);
    for (size_t thread = 0; thread < THREADS; thread++)
        CHECK(pthread_join(threads[thread], NULL) == 0);
    shmem_barrier_all();
    CHECK(shmem_long_atomic_fetch(counter, 0) == 5 * THREADS * npes);
    return finish();
}
