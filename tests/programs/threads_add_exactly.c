/* Eight threads add and call quiet, on private contexts and then all on the default one. */
#include "support/threads.h"

enum { THREADS = 8 };
static long total, slots[THREADS];
static int each;

static void add(shmem_ctx_t ctx, intptr_t thread) {
    for (int i = 0; i < each; i++) {
        shmem_ctx_long_atomic_add(ctx, &total, thread + 1, i % npes);
        shmem_ctx_long_p(ctx, &slots[thread], i, right);
        shmem_ctx_quiet(ctx);
        CHECK(shmem_ctx_long_g(ctx, &slots[thread], right) == i);
    }
}

static void *on_private_context(void *thread) {
    shmem_ctx_t ctx;
    CHECK(shmem_ctx_create(SHMEM_CTX_PRIVATE, &ctx) == 0);
    add(ctx, (intptr_t)thread);
    shmem_ctx_destroy(ctx);
    return NULL;
}

static void *on_default_context(void *thread) {
    add(SHMEM_CTX_DEFAULT, (intptr_t)thread);
    return NULL;
}

/* A thread that waits does not hold up the one that will wake it. */
static void *wait_or_wake(void *thread) {
    static int flag;
    if (thread)
        shmem_int_atomic_set(&flag, 1, right);
    else
        shmem_int_wait_until(&flag, SHMEM_CMP_EQ, 1);
    return NULL;
}

int main(void) {
    start_threaded();
    each = (rounds(2000) / npes + 1) * npes;
    in_threads(THREADS, on_private_context);
    in_threads(THREADS, on_default_context);
    in_threads(2, wait_or_wake);
    shmem_barrier_all();
    CHECK(total == 2L * each * THREADS * (THREADS + 1) / 2);
    return finish();
}
