/* What every test program starts from. The programs are valid as C11 and, where noted, as C++. */
#ifndef TEST_H
#define TEST_H

#include <shmem.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define LENGTH(array) (sizeof(array) / sizeof *(array))

/* This PE, the number of PEs, and this PE's neighbours on the ring. */
static int me, npes, left, right;

/* Ends the PE without the library's help, since the library is what is in doubt. */
static inline void check(int holds, const char *function, int line, const char *condition) {
    if (!holds) {
        fprintf(stderr, "PE %d: %s, line %d: false: %s\n", me, function, line, condition);
        _exit(1);
    }
}
#define CHECK(condition) check(!!(condition), __func__, __LINE__, #condition)

static inline void take_place(int pe, int count) {
    me = pe;
    npes = count;
    left = (pe + count - 1) % count;
    right = (pe + 1) % count;
}

static inline void start(void) {
    shmem_init();
    take_place(shmem_my_pe(), shmem_n_pes());
}

static inline void start_threaded(void) {
    int provided = -1;
    CHECK(shmem_init_thread(SHMEM_THREAD_MULTIPLE, &provided) == 0);
    CHECK(provided == SHMEM_THREAD_MULTIPLE);
    take_place(shmem_my_pe(), shmem_n_pes());
}

/* The harness counts these lines, so a PE that stops early with status 0 is noticed. */
static inline int passed(void) { return printf("PE %d passed\n", me) < 0; }

static inline int finish(void) {
    shmem_finalize();
    return passed();
}

/* An iteration count, which a slow back end scales down. */
static inline int rounds(int count) {
    const char *divisor = getenv("TEST_DIVISOR");
    return divisor ? count / atoi(divisor) + 2 : count;
}

/* Sixty-four well-mixed bits that any PE can compute. */
static inline uint64_t noise(uint64_t seed, uint64_t index) {
    uint64_t bits = (seed + 1) * 0x9e3779b97f4a7c15u + (index + 1) * 0xd1b54a32d192ed03u;
    bits = (bits ^ bits >> 31) * 0xbf58476d1ce4e5b9u;
    return bits ^ bits >> 29;
}
#define NOISE(T, seed, index) ((T)(int64_t)noise(seed, index))

static inline void *allocate(size_t size) {
    void *block = shmem_malloc(size);
    CHECK(block);
    return block;
}

static inline shmem_team_t split(shmem_team_t parent, int first, int stride, int size) {
    shmem_team_config_t config = {1};
    shmem_team_t team;
    CHECK(shmem_team_split_strided(parent, first, stride, size, &config, SHMEM_TEAM_NUM_CONTEXTS,
                                   &team) == 0);
    return team;
}

#endif
