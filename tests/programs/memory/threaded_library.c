/* As OpenBLAS does, its constructor registers fork handlers and then starts a pool of threads. */
#include <pthread.h>
#include <unistd.h>

static void *idle(void *unused) {
    for (;;) pause();
    return unused;
}

__attribute__((constructor)) static void start_pool(void) {
    pthread_t thread;
    pthread_atfork(NULL, NULL, NULL);
    pthread_create(&thread, NULL, idle, NULL);
}
