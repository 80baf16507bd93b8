#ifndef THREADS_H
#define THREADS_H

#include <pthread.h>

#include "test.h"

/* Runs `body` in `count` threads at once, each given its own number. */
static inline void in_threads(intptr_t count, void *(*body)(void *)) {
    pthread_t threads[count];
    for (intptr_t i = 0; i < count; i++) CHECK(pthread_create(&threads[i], NULL, body, (void *)i) == 0);
    for (intptr_t i = 0; i < count; i++) CHECK(pthread_join(threads[i], NULL) == 0);
}

#endif
