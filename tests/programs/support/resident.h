#ifndef RESIDENT_H
#define RESIDENT_H

#include <sys/mman.h>

#include "test.h"

/* How many of the bytes take memory, to within a page. */
static inline size_t resident(char *start, size_t size) {
    size_t page = sysconf(_SC_PAGESIZE), total = 0;
    unsigned char *states = malloc(size / page + 1);
    CHECK(states && mincore(start - (uintptr_t)start % page, size, states) == 0);
    for (size_t i = 0; i < size / page; i++) total += (states[i] & 1) * page;
    free(states);
    return total;
}

#endif
