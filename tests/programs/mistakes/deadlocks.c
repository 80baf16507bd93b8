/* Waits that nobody ends. In the last two twins somebody does, but only after a long time. */
#include "../support/mistake.h"
#include <pthread.h>

/* Well beyond the time that a deadlock takes to be reported. */
#define LONG_TIME_US 1500000

static long flag, locks[2];

static void missing_put(void) {
    if (me == 0) shmem_long_p(&flag, wrong ? 6 : 7, 1);
    if (me == 1) shmem_long_wait_until(&flag, SHMEM_CMP_EQ, 7); // missing_put: wait
    shmem_barrier_all(); // missing_put: barrier
}

static void lock_order(void) {
    long *first = &locks[wrong && me == 1], *second = &locks[!(wrong && me == 1)];
    if (me < 2) shmem_set_lock(first); // lock_order: first
    if (wrong) shmem_barrier_all();
    if (me >= 2) return;
    shmem_set_lock(second); // lock_order: second
    shmem_clear_lock(second);
    shmem_clear_lock(first);
}

static void slow_pe(void) {
    if (me == 1 && !wrong) {
        usleep(LONG_TIME_US);
        for (int pe = 0; pe < npes; pe++) shmem_long_atomic_set(&flag, 1, pe);
    }
    shmem_long_wait_until(&flag, SHMEM_CMP_EQ, 1); // slow_pe: wait
}

static void *work(void *unused) {
    if (wrong) shmem_long_wait_until(&flag, SHMEM_CMP_EQ, 1); // slow_thread: worker
    usleep(LONG_TIME_US);
    for (int pe = 0; pe < npes; pe++) shmem_long_atomic_set(&flag, 1, pe);
    return unused;
}

static void slow_thread(void) {
    pthread_t thread;
    if (me == 1) CHECK(pthread_create(&thread, NULL, work, NULL) == 0);
    if (me != 1 || !wrong) shmem_long_wait_until(&flag, SHMEM_CMP_EQ, 1); // slow_thread: wait
    if (me == 1) CHECK(pthread_join(thread, NULL) == 0);
}

int main(int argc, char **argv) {
    int found = 0;
    choose(argc, argv);
    start_threaded();
    CASE(missing_put);
    CASE(lock_order);
    CASE(slow_pe);
    CASE(slow_thread);
    CHECK(found);
    return finish();
}
