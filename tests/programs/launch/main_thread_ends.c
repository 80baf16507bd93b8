/* The process ends with the last of the program's threads. */
#include "../support/test.h"

#include <pthread.h>

static void *work(void *unused) {
    start();
    CHECK(finish() == 0);
    return unused;
}

int main(void) {
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, work, NULL) == 0);
    pthread_exit(NULL);
}
