/* usage: ring ROUNDS [kill|again|threads]
 * In each round every PE puts 1 KiB to its right, adds on PE 0, and joins a barrier. */
#include "../support/test.h"
#include <pthread.h>
#include <signal.h>

static char inbox[KIB], outbox[KIB];
static long count;

static void send(void);

static void *fetch(void *unused) {
    for (int round = 0; round < 1000; round++) shmem_long_g(&count, left);
    return unused;
}

int main(int argc, char **argv) {
    const char *how = argc > 2 ? argv[2] : "";
    start_threaded();
    for (int round = atoi(argv[1]); round > 0; round--) {
        send();
        shmem_long_atomic_inc(&count, 0);
        shmem_barrier_all();
    }
    if (!strcmp(how, "kill") && me == 1) raise(SIGKILL);
    if (!strcmp(how, "threads")) {
        pthread_t other;
        CHECK(pthread_create(&other, NULL, fetch, NULL) == 0);
        fetch(NULL);
        CHECK(pthread_join(other, NULL) == 0);
    }
    if (!strcmp(how, "again")) {
        shmem_finalize();
        start();
        send();
    }
    return finish();
}

/* Its names would be markup in a page that did not keep them as text. */
static void hostile(void) __asm__("\"<img src=x onerror=alert(1)>\"");

static void send(void) { hostile(); }

#line 7 "/</script><script>alert(\"&'\\\").c"
__attribute__((noinline)) static void hostile(void) { shmem_putmem(inbox, outbox, KIB, right); }
