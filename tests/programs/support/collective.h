/* A model of the collectives: what each PE gives, and what it must end up with. */
#ifndef COLLECTIVE_H
#define COLLECTIVE_H

#include "test.h"

/* The last three add, and take elements of 1 or 8 bytes. */
enum { BROADCAST, COLLECT, FCOLLECT, ALLTOALL, ALLTOALLS, SUM, INSCAN, EXSCAN, KINDS };
enum { DST = 2, SST = 3, GUARDS = 2 };
#define UNTOUCHED 0xa5a5a5a5a5a5a5a5u

struct collective {
    int kind, rank, size, root;
    size_t width, count;
    uint64_t seed;
    unsigned char *dest, *source;
    int skips_root; /* as an active-set broadcast does */
};

/* In a collect, every third PE gives nothing and the others differ. */
static inline size_t count_of(const struct collective *c, int rank) {
    if (c->kind != COLLECT || c->count == 0) return c->count;
    return rank % 3 == 1 ? 0 : c->count + rank % 2;
}

static inline size_t source_count(const struct collective *c) {
    if (c->kind == ALLTOALLS) return c->count * c->size * SST;
    return c->kind == ALLTOALL ? c->count * c->size : count_of(c, c->rank);
}

/* The elements that are checked: those the routine may write, and some after them. */
static inline size_t dest_count(const struct collective *c) {
    if (c->kind == BROADCAST || c->kind >= SUM) return c->count + GUARDS;
    return (c->count + 1) * c->size * (c->kind == ALLTOALLS ? DST : 1) + GUARDS;
}

static inline uint64_t given(const struct collective *c, int rank, size_t i) {
    return noise(c->seed * 1000 + rank, i);
}

static inline uint64_t wanted(const struct collective *c, size_t i) {
    if (c->kind == BROADCAST) {
        int written = i < c->count && !(c->skips_root && c->rank == c->root);
        return written ? given(c, c->root, i) : UNTOUCHED;
    }
    if (c->kind >= SUM) {
        int ranks = c->kind == SUM ? c->size : c->rank + (c->kind == INSCAN);
        uint64_t sum = 0;
        for (int rank = 0; rank < ranks; rank++) sum += given(c, rank, i);
        return i < c->count ? sum : UNTOUCHED;
    }
    if (c->kind == ALLTOALLS) {
        if (i % DST) return UNTOUCHED;
        i /= DST;
    }
    for (int rank = 0; rank < c->size; i -= count_of(c, rank++)) {
        if (i >= count_of(c, rank)) continue;
        if (c->kind >= ALLTOALL) i += c->rank * c->count;
        return given(c, rank, c->kind == ALLTOALLS ? i * SST : i);
    }
    return UNTOUCHED;
}

static inline void store(unsigned char *element, size_t width, uint64_t value) {
    for (size_t i = 0; i < width; i++) element[i] = (unsigned char)(value >> i % 8 * 8);
}

static inline void clear_dest(const struct collective *c) {
    memset(c->dest, (unsigned char)UNTOUCHED, dest_count(c) * c->width);
}

static inline void fill_source(const struct collective *c) {
    for (size_t i = 0, count = source_count(c); i < count; i++)
        store(c->source + i * c->width, c->width, given(c, c->rank, i));
}

/* First spoils the source, which is the caller's again, to catch a peer that still reads it. */
static inline void verify(const struct collective *c) {
    if (c->source != c->dest) memset(c->source, 0, source_count(c) * c->width);
    for (size_t i = 0, count = dest_count(c); i < count; i++) {
        unsigned char element[16];
        store(element, c->width, wanted(c, i));
        if (memcmp(element, c->dest + i * c->width, c->width) == 0) continue;
        fprintf(stderr, "kind %d, rank %d of %d, root %d, %zu elements of %zu bytes, index %zu\n",
                c->kind, c->rank, c->size, c->root, c->count, c->width, i);
        CHECK(!"the destination is right");
    }
}

#define CALL_EXCHANGE(c, team, T, broadcast, collect, fcollect, alltoall, alltoalls) \
    ((c)->kind == BROADCAST  ? broadcast(team, BUFFERS(c, T), (c)->count, (c)->root) \
     : (c)->kind == COLLECT  ? collect(team, BUFFERS(c, T), count_of(c, (c)->rank))  \
     : (c)->kind == FCOLLECT ? fcollect(team, BUFFERS(c, T), (c)->count)             \
     : (c)->kind == ALLTOALL ? alltoall(team, BUFFERS(c, T), (c)->count)             \
                             : alltoalls(team, BUFFERS(c, T), DST, SST, (c)->count))
#define CALL_SUM(c, team, N, T)                                                     \
    ((c)->kind == SUM      ? shmem##N##_sum_reduce(team, BUFFERS(c, T), (c)->count) \
     : (c)->kind == INSCAN ? shmem##N##_sum_inscan(team, BUFFERS(c, T), (c)->count) \
                           : shmem##N##_sum_exscan(team, BUFFERS(c, T), (c)->count))
#define BUFFERS(c, T) (T *)(c)->dest, (const T *)(c)->source

/* Runs a collective on elements of 1 or 8 bytes. */
static inline int call(const struct collective *c, shmem_team_t team) {
    if (c->kind >= SUM)
        return c->width == 1 ? CALL_SUM(c, team, _uint8, uint8_t) : CALL_SUM(c, team, _uint64, uint64_t);
    if (c->width == 1)
        return CALL_EXCHANGE(c, team, void, shmem_broadcastmem, shmem_collectmem, shmem_fcollectmem,
                             shmem_alltoallmem, shmem_alltoallsmem);
    return CALL_EXCHANGE(c, team, long, shmem_long_broadcast, shmem_long_collect,
                         shmem_long_fcollect, shmem_long_alltoall, shmem_long_alltoalls);
}

static inline struct collective on_team(shmem_team_t team, int kind, size_t width, size_t count) {
    struct collective c;
    memset(&c, 0, sizeof c);
    c.kind = kind;
    c.rank = shmem_team_my_pe(team);
    c.size = shmem_team_n_pes(team);
    c.width = width;
    c.count = count;
    c.seed = count * KINDS + kind;
    return c;
}

/*
 * Runs `count` assorted collectives with nothing between them, while PEs take turns to lag. Each
 * has a destination of its own, as the standard asks, and all share one source.
 */
#define BURST_SLOT(size) (((size) + 1) * 4 * KIB)
static inline void burst(shmem_team_t team, unsigned char *memory, int count, uint64_t seed) {
    static const size_t lengths[] = {1, 8, 8, 24, 55, 56, 57, 64, 200, 1300};
    size_t slot = BURST_SLOT(shmem_team_n_pes(team));
    memset(memory, (unsigned char)UNTOUCHED, (count + 1) * slot);
    shmem_team_sync(team);
    for (int i = 0; i < count; i++) {
        size_t length = lengths[noise(seed, i) % LENGTH(lengths)], width = length % 8 ? 1 : 8;
        /* Runs of one kind let a broadcast's root get far ahead. */
        int kind = i % 64 < 24 ? (int)BROADCAST : (int)(noise(seed + 1, i) % KINDS);
        struct collective c = on_team(team, kind, width, length / width);
        c.root = (i % 64 < 16 ? i / 64 : i) % c.size;
        c.seed = seed + i;
        c.source = memory;
        c.dest = memory + (i + 1) * slot;
        if (i % 16 == 0 && c.rank == (i / 16 + 1) % c.size) usleep(1000);
        fill_source(&c);
        CHECK(call(&c, team) == 0);
        verify(&c);
    }
}

#endif
