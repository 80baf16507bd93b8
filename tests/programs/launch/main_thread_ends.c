/* The process ends with the last of the program's threads. */
#include "../support/test.h"

#include <pthread.h>

static pthread_t main_thread;
static pthread_barrier_t started;

/* On PE 0 the main thread has ended before the library starts, and on the others it has not. */
static int is_first(void) { return strcmp(getenv("OXSHMEM_PE"), "0") == 0; }

static void *work(void *unused) {
    if (is_first()) CHECK(pthread_join(main_thread, NULL) == 0 && usleep(20000) == 0);
    start();
    CHECK(shmem_team_n_pes(SHMEM_TEAM_SHARED) == npes);
    if (!is_first()) pthread_barrier_wait(&started);
    CHECK(finish() == 0);
    return unused;
}

int main(void) {
    pthread_t thread;
    main_thread = pthread_self();
    pthread_barrier_init(&started, NULL, 2);
    CHECK(pthread_create(&thread, NULL, work, NULL) == 0);
    if (!is_first()) pthread_barrier_wait(&started);
    pthread_exit(NULL);
}
