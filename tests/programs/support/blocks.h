#ifndef BLOCKS_H
#define BLOCKS_H

#include "test.h"

/* The first and last bytes of a block are reachable at the same address on a neighbour. */
static inline void expect_symmetric(void *block, size_t size) {
    unsigned char *bytes = block;
    CHECK(bytes);
    shmem_uchar_p(&bytes[0], me + 1, right);
    shmem_uchar_p(&bytes[size - 1], me + 1, right);
    shmem_barrier_all();
    CHECK(bytes[0] == left + 1 && bytes[size - 1] == left + 1);
}

static inline void write_words(uint64_t *words, size_t size, uint64_t seed) {
    for (size_t i = 0; i < size / 8; i++) words[i] = noise(seed, i);
}

static inline void expect_words(const uint64_t *words, size_t size, uint64_t seed) {
    CHECK(words);
    for (size_t i = 0; i < size / 8; i++) CHECK(words[i] == noise(seed, i));
}

#endif
