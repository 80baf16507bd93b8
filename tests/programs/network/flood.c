/* For two PEs on one machine. PE 0 floods PE 1 while that is stopped. It is held up, its memory does
 * not grow with what it has to send, and all arrives once PE 1 goes on. */
#include "../support/test.h"

#include <pthread.h>
#include <signal.h>

enum { BLOCK = 30000 };

static int process, peer, is_over;
static long sum, issued;
static char source[BLOCK], dest[BLOCK];

static long resident(void) {
    long pages;
    FILE *file = fopen("/proc/self/statm", "r");
    CHECK(file && fscanf(file, "%*d %ld", &pages) == 1 && fclose(file) == 0);
    return pages * sysconf(_SC_PAGESIZE);
}

static void *watch(void *before) {
    for (long last = -1; last != __atomic_load_n(&issued, __ATOMIC_RELAXED); usleep(400000)) {
        last = __atomic_load_n(&issued, __ATOMIC_RELAXED);
        CHECK(resident() - *(long *)before < 48 * (long)MIB);
    }
    __atomic_store_n(&is_over, 1, __ATOMIC_RELAXED);
    CHECK(kill(peer, SIGCONT) == 0);
    return NULL;
}

int main(void) {
    process = getpid();
    start();
    memset(source, 7, BLOCK);
    shmem_barrier_all();
    if (me == 0) {
        pthread_t watcher;
        long before = resident();
        CHECK(kill(peer = shmem_int_g(&process, 1), SIGSTOP) == 0);
        CHECK(pthread_create(&watcher, NULL, watch, &before) == 0);
        static int narrow;
        while (!__atomic_load_n(&is_over, __ATOMIC_RELAXED)) {
            shmem_putmem_nbi(dest, source, issued % 8 ? 4000 : BLOCK, 1);
            shmem_long_atomic_inc(&sum, 1);
            /* An adapter does the others by itself. */
            shmem_int_atomic_inc(&narrow, 1);
            __atomic_fetch_add(&issued, 1, __ATOMIC_RELAXED);
        }
        CHECK(pthread_join(watcher, NULL) == 0);
    }
    shmem_barrier_all();
    CHECK(me == 0 || (sum == shmem_long_g(&issued, 0) && memcmp(dest, source, BLOCK) == 0));
    return finish();
}
