/* For three PEs on one machine. While PE 1 is stopped, a non-blocking put with a signal to it returns,
 * and a thread's quiet for it does not hold up another thread's put to PE 2 on the same context. */
#include "../support/test.h"

#include <pthread.h>
#include <signal.h>

static int process, flag;
static uint64_t arrived;
static char block[MIB];

static void *put_and_quiet(void *is_issued) {
    shmem_putmem_signal_nbi(block, block, 8, &arrived, 1, SHMEM_SIGNAL_ADD, 1);
    shmem_putmem_signal_nbi(block, block, MIB, &arrived, 1, SHMEM_SIGNAL_ADD, 1);
    __atomic_store_n((int *)is_issued, 1, __ATOMIC_RELEASE);
    shmem_quiet();
    return NULL;
}

int main(void) {
    process = getpid();
    start_threaded();
    memset(block, me == 0 ? 7 : 0, MIB);
    shmem_barrier_all();
    if (me == 0) {
        pthread_t thread;
        int peer = shmem_int_g(&process, 1), is_issued = 0;
        /* The first use of a region asks its owner for the key. */
        CHECK(shmem_char_g(block, 1) == 0 && kill(peer, SIGSTOP) == 0);
        usleep(100000);
        CHECK(pthread_create(&thread, NULL, put_and_quiet, &is_issued) == 0);
        while (!__atomic_load_n(&is_issued, __ATOMIC_ACQUIRE)) usleep(1000);
        usleep(100000);
        shmem_int_p(&flag, 1, 2);
        while (!__atomic_load_n(&flag, __ATOMIC_ACQUIRE)) usleep(1000);
        CHECK(kill(peer, SIGCONT) == 0 && pthread_join(thread, NULL) == 0);
    } else if (me == 1) {
        shmem_signal_wait_until(&arrived, SHMEM_CMP_EQ, 2);
        CHECK(block[0] == 7 && block[MIB - 1] == 7);
    } else {
        shmem_int_wait_until(&flag, SHMEM_CMP_EQ, 1);
        shmem_int_p(&flag, 1, 0);
    }
    return finish();
}
