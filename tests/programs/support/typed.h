/*
 * Runs one body of code over every type, kind of context and kind of symmetric memory.
 *
 * The tables are the standard's, kept apart from those in shmem.h so that they check them.
 * With -DGENERIC the same bodies call the C11 generic names, or in C++ the overloads.
 */
#ifndef TYPED_H
#define TYPED_H

#include "test.h"

#define SIGNED_TYPES(X) X(_int, int) X(_long, long) X(_longlong, long long)
#define FLOAT_TYPES(X) X(_float, float) X(_double, double)
#define BITWISE_TYPES(X)                                                          \
    X(_uint, unsigned) X(_ulong, unsigned long) X(_ulonglong, unsigned long long) \
    X(_int32, int32_t) X(_int64, int64_t) X(_uint32, uint32_t) X(_uint64, uint64_t)
#define AMO_TYPES(X) SIGNED_TYPES(X) BITWISE_TYPES(X) X(_size, size_t) X(_ptrdiff, ptrdiff_t)
#define WAIT_TYPES(X) AMO_TYPES(X) X(_short, short) X(_ushort, unsigned short)
#define NARROW_BITWISE_TYPES(X) \
    X(_uchar, unsigned char) X(_int8, int8_t) X(_int16, int16_t) X(_uint8, uint8_t) X(_uint16, uint16_t)
#define REAL_TYPES(X) FLOAT_TYPES(X) X(_longdouble, long double)
#define RMA_TYPES(X) \
    WAIT_TYPES(X) NARROW_BITWISE_TYPES(X) REAL_TYPES(X) X(_char, char) X(_schar, signed char)
#define COMPLEX_TYPES(X) X(_complexf, float _Complex) X(_complexd, double _Complex)

#ifdef GENERIC
#define TYPED(N, OP) shmem##OP
#define TYPED_CTX(N, OP) shmem##OP
#else
#define TYPED(N, OP) shmem##N##OP
#define TYPED_CTX(N, OP) shmem_ctx##N##OP
#endif

/* The context in use, where SHMEM_CTX_INVALID stands for the routines that take none. */
static shmem_ctx_t ctx;
#define CALL(N, OP, ...) (ctx ? TYPED_CTX(N, OP)(ctx, __VA_ARGS__) : TYPED(N, OP)(__VA_ARGS__))

static inline void quiet(void) { ctx ? shmem_ctx_quiet(ctx) : shmem_quiet(); }
static inline void fence(void) { ctx ? shmem_ctx_fence(ctx) : shmem_fence(); }

/* Completes every PE's operations. */
static inline void settle(void) {
    quiet();
    shmem_barrier_all();
}

#define ARENA_SIZE (64 * KIB)
static unsigned char *arena;

static inline void in_heap_and_static(void (*body)(void)) {
    static unsigned char variable[ARENA_SIZE] __attribute__((aligned(16)));
    arena = variable;
    body();
    arena = (unsigned char *)allocate(ARENA_SIZE);
    body();
    shmem_free(arena);
}

/* The last context belongs to a reversed team, so a PE number left untranslated shows. */
static inline void on_every_context(void (*body)(void)) {
    in_heap_and_static(body);
    ctx = SHMEM_CTX_DEFAULT;
    in_heap_and_static(body);

    shmem_team_t reversed = split(SHMEM_TEAM_WORLD, npes - 1, -1, npes);
    CHECK(shmem_team_create_ctx(reversed, 0, &ctx) == 0);
    take_place(shmem_team_my_pe(reversed), npes);
    in_heap_and_static(body);
    shmem_ctx_destroy(ctx);
    shmem_team_destroy(reversed);
    ctx = SHMEM_CTX_INVALID;
    take_place(shmem_my_pe(), npes);
}

#endif
