/* The collectives of shmemx.h: reduce-scatter, counts for each member, half and bfloat16.
 *
 * With TEST_CLASS, the untyped ones run in a space too. */
#include "support/kinds.h"
#include "support/typed.h"

enum { MOST_PES = 32, COUNT = 5 };

/* Small, so that no sum or product is rounded even in bfloat16, or overflows a char. */
static int factor(int pe, size_t i) { return pe < 4 ? 1 + (int)((i + pe) % 2) : 1; }

#define SCATTER(N, OP, T, combined)                                                        \
    {                                                                                      \
        T *dest = (T *)arena, *source = dest + COUNT + 1;                                  \
        for (int i = 0; i < COUNT * npes; i++) source[i] = (T)factor(me, i);               \
        dest[COUNT] = 99;                                                                  \
        shmem_sync_all();                                                                  \
        CHECK(shmemx##N##OP##_reduce_scatter(SHMEM_TEAM_WORLD, dest, source, COUNT) == 0); \
        for (int i = 0; i < COUNT; i++) {                                                  \
            int a = factor(0, me * COUNT + i);                                             \
            for (int pe = 1, b; pe < npes; pe++) b = factor(pe, me * COUNT + i), a = combined; \
            CHECK(dest[i] == (T)a);                                                        \
        }                                                                                  \
        CHECK(dest[COUNT] == (T)99);                                                       \
    }
#define LOGICAL(N, T) SCATTER(N, _and, T, a & b) SCATTER(N, _or, T, a | b) SCATTER(N, _xor, T, a ^ b)
#define ARITHMETIC(N, T) SCATTER(N, _sum, T, a + b) SCATTER(N, _prod, T, a * b)
#define REAL(N, T) ARITHMETIC(N, T) SCATTER(N, _max, T, a > b ? a : b) SCATTER(N, _min, T, a < b ? a : b)

static void scatters_in_every_type(void) {
    BITWISE_TYPES(LOGICAL) NARROW_BITWISE_TYPES(LOGICAL) SIGNED_TYPES(LOGICAL) LOGICAL(_short, short)
    LOGICAL(_ushort, unsigned short) LOGICAL(_size, size_t)
    RMA_TYPES(REAL) COMPLEX_TYPES(ARITHMETIC)
}

/* The bits of a whole number that is small enough to be exact. */
static uint16_t encoded(int value, int fraction_bits) {
    int bias = (1 << (14 - fraction_bits)) - 1, exponent = 0;
    while (value >> (exponent + 1)) exponent++;
    int fraction = (value << fraction_bits >> exponent) & ((1 << fraction_bits) - 1);
    return value ? (uint16_t)((bias + exponent) << fraction_bits | fraction) : 0;
}

/* `dest` gets the combination of the first `pes` sources, from element `first` on. */
#define HALF(routine, bits, first, pes, initial, combined)                                \
    {                                                                                     \
        uint16_t *dest = (uint16_t *)arena, *source = dest + COUNT;                       \
        for (int i = 0; i < COUNT * npes; i++) source[i] = encoded(factor(me, i), bits);  \
        shmem_sync_all();                                                                 \
        CHECK(routine(SHMEM_TEAM_WORLD, dest, source, COUNT) == 0);                       \
        for (int i = 0; i < COUNT; i++) {                                                 \
            int a = initial;                                                              \
            for (int pe = 0, b; pe < pes; pe++) b = factor(pe, first + i), a = combined;  \
            CHECK(dest[i] == encoded(a, bits));                                           \
        }                                                                                 \
    }
#define HALF_OPERATOR(N, OP, bits, initial, combined)               \
    HALF(shmemx##N##OP##_reduce, bits, 0, npes, initial, combined) \
    HALF(shmemx##N##OP##_reduce_scatter, bits, me * COUNT, npes, initial, combined)
#define HALF_TYPE(N, bits)                                                                  \
    HALF_OPERATOR(N, _sum, bits, 0, a + b) HALF_OPERATOR(N, _prod, bits, 1, a * b)          \
    HALF_OPERATOR(N, _max, bits, 0, a > b ? a : b) HALF_OPERATOR(N, _min, bits, 9, a < b ? a : b) \
    HALF(shmemx##N##_sum_inscan, bits, 0, me + 1, 0, a + b) HALF(shmemx##N##_sum_exscan, bits, 0, me, 0, a + b)

static void halves(void) { HALF_TYPE(_half, 10) HALF_TYPE(_bfloat16, 7) }

/* Elements from one member to another: none for some pairs, and none at all to or from member 1. */
static size_t sent(int from, int to, size_t scale) {
    return from == 1 || to == 1 ? 0 : noise(from, to) % 4 * scale;
}

/* Blocks lie in reverse order of rank, with an element between them. */
static size_t lay_out(const size_t *counts, size_t *offsets) {
    size_t end = 0;
    for (int rank = npes - 1; rank >= 0; rank--) offsets[rank] = end, end += counts[rank] + 1;
    return end;
}

typedef int collectv(shmem_team_t, void *, const void *, const size_t *);
typedef int alltoallv(shmem_team_t, void *, const size_t *, const size_t *, const void *, const size_t *, const size_t *);

/* `memory` may be a device's. */
static void uneven(unsigned char *memory, size_t room, size_t size, size_t scale, collectv *collect, alltoallv *exchange) {
    size_t in[MOST_PES], out[MOST_PES], in_at[MOST_PES], out_at[MOST_PES], total = 0;
    unsigned char *dest = memory, *source = memory + room / 2;
    for (int rank = 0; rank < npes; rank++) in[rank] = sent(rank, 0, scale);
    fill(source, me, in[me] * size);
    shmem_sync_all();
    CHECK(collect(SHMEM_TEAM_WORLD, dest, in[me] ? source : NULL, in) == 0);
    for (int rank = 0; rank < npes; total += in[rank++]) CHECK(holds(dest + total * size, rank, in[rank] * size));

    for (int rank = 0; rank < npes; rank++) in[rank] = sent(rank, me, scale), out[rank] = sent(me, rank, scale);
    CHECK(lay_out(in, in_at) * size <= room / 2 && lay_out(out, out_at) * size <= room / 2);
    for (int rank = 0; rank < npes; rank++) {
        fill(source + out_at[rank] * size, me * MOST_PES + rank, out[rank] * size);
        fill(dest + (in_at[rank] + in[rank]) * size, 999, size);
    }
    CHECK(exchange(SHMEM_TEAM_WORLD, dest, in, in_at, source, out, out_at) == 0);
    for (int rank = 0; rank < npes; rank++) {
        CHECK(holds(dest + in_at[rank] * size, rank * MOST_PES + me, in[rank] * size));
        CHECK(holds(dest + (in_at[rank] + in[rank]) * size, 999, size));
    }
}

#define UNEVEN(N, T) \
    uneven(arena, ARENA_SIZE, sizeof(T), 1, (collectv *)shmemx##N##_collectv, (alltoallv *)shmemx##N##_alltoallv);

static void uneven_in_every_type(void) { RMA_TYPES(UNEVEN) }

/* Beyond every short form, and then with `dest` as this member's own block of `source`. */
static void long_ones(unsigned char *memory, size_t room) {
    size_t count = 9001, bytes = count * sizeof(long);
    long *values = malloc(npes * bytes), *source = (long *)memory;
    uneven(memory, room, 1, 20011, shmemx_collectvmem, shmemx_alltoallvmem);
    for (int in_place = 0; in_place < 2; in_place++) {
        long *dest = source + (in_place ? me : npes) * count;
        for (size_t i = 0; i < npes * count; i++) values[i] = (long)(i + me);
        shmem_sync_all();
        OK(shmemx_memcpy(source, values, npes * bytes));
        CHECK(shmemx_long_sum_reduce_scatter(SHMEM_TEAM_WORLD, dest, source, count) == 0);
        OK(shmemx_memcpy(values, dest, bytes));
        for (size_t i = 0; i < count; i++) CHECK(values[i] == (long)(me * count + i) * npes + npes * (npes - 1) / 2);
    }
    free(values);
}

int main(void) {
    start();
    CHECK(npes <= MOST_PES);
    size_t room = npes * 160 * KIB;
    if (getenv("TEST_CLASS")) {
        long_ones(zeros_in(new_space(SHMEM_TEAM_WORLD, own_kind(), room), room), room);
        return finish();
    }
    in_heap_and_static(scatters_in_every_type);
    in_heap_and_static(halves);
    in_heap_and_static(uneven_in_every_type);
    long_ones(allocate(room), room);
    return finish();
}
