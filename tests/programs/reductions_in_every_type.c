/* Every reduction and scan, on teams and on active sets, against a loop. Also C++. */
#include "support/typed.h"

static long psync[SHMEM_REDUCE_SYNC_SIZE];
static size_t count;

/* Small enough that no sum or product of seven overflows a char or is rounded. */
static int factor(int pe, size_t i) { return (pe < 3 ? 1 + (int)(i + pe) % 3 : 1) * (noise(pe, i) % 4 ? 1 : -1); }

#define BITS(T, pe, i, unit) NOISE(T, pe, i)
#define MOSTLY_ONES(T, pe, i, unit) ((T)(noise(pe, i) | noise(pe + 100, i) | noise(pe + 200, i)))
#define MOSTLY_ZEROS(T, pe, i, unit) ((T)~MOSTLY_ONES(T, pe, i, unit))
#define FACTOR(T, pe, i, unit) ((T)factor(pe, i) + (T)unit * (T)(pe % 2))
#define TERM(T, pe, i, unit) (FACTOR(T, pe, i, unit) * (T)(sizeof(T) < 8 ? 1 : 1LL << 33))

#define TEAM(N, OP) CHECK(TYPED(N, OP)(SHMEM_TEAM_WORLD, dest, source, count) == 0)
#define ACTIVE_SET(N, OP) shmem##N##OP(dest, source, (int)count, 0, 0, npes, dest + 512, psync)

/* `combined` folds `b` into `a`, over the first `pes` PEs. */
#define REDUCE(ON, N, OP, T, VALUE, unit, pes, combined)                      \
    static void reduce##N##OP(void) {                                         \
        T *dest = (T *)arena, *source = dest + 256;                           \
        for (size_t i = 0; i < count; i++) source[i] = VALUE(T, me, i, unit); \
        for (size_t i = 0; i <= count; i++) dest[i] = 99;                     \
        shmem_sync_all();                                                     \
        ON(N, OP);                                                            \
        for (size_t i = 0; i < count; i++) {                                  \
            T a = 0;                                                          \
            for (int pe = 0; pe < pes; pe++) {                                \
                T b = VALUE(T, pe, i, unit);                                  \
                a = pe ? (T)(combined) : b;                                   \
            }                                                                 \
            CHECK(dest[i] == a);                                              \
        }                                                                     \
        CHECK(dest[count] == (T)99);                                          \
    }

#define LOGICAL(X, ON, N, SUFFIX, T)                       \
    X(ON, N, _and##SUFFIX, T, MOSTLY_ONES, 0, npes, a & b) \
    X(ON, N, _or##SUFFIX, T, MOSTLY_ZEROS, 0, npes, a | b) \
    X(ON, N, _xor##SUFFIX, T, BITS, 0, npes, a ^ b)
#define ORDERED(X, ON, N, SUFFIX, T)                        \
    X(ON, N, _max##SUFFIX, T, BITS, 0, npes, a > b ? a : b) \
    X(ON, N, _min##SUFFIX, T, BITS, 0, npes, a < b ? a : b)
#define ARITHMETIC(X, ON, N, SUFFIX, T, unit)          \
    X(ON, N, _sum##SUFFIX, T, TERM, unit, npes, a + b) \
    X(ON, N, _prod##SUFFIX, T, FACTOR, unit, npes, 1u * a * b)
#define SCANS(X, N, T, unit)                              \
    X(TEAM, N, _sum_inscan, T, TERM, unit, me + 1, a + b) \
    X(TEAM, N, _sum_exscan, T, TERM, unit, me, a + b)

#define TEAM_LOGICAL(N, T) LOGICAL(EACH, TEAM, N, _reduce, T)
#define TEAM_REAL(N, T) \
    ORDERED(EACH, TEAM, N, _reduce, T) ARITHMETIC(EACH, TEAM, N, _reduce, T, 0) SCANS(EACH, N, T, 0)
#define OLD_REAL(N, T) \
    ORDERED(EACH, ACTIVE_SET, N, _to_all, T) ARITHMETIC(EACH, ACTIVE_SET, N, _to_all, T, 0)
#define OLD_INTEGER(N, T) OLD_REAL(N, T) LOGICAL(EACH, ACTIVE_SET, N, _to_all, T)
#define COMPLEX(N, T)                                                     \
    ARITHMETIC(EACH, TEAM, N, _reduce, T, 1.0iF) SCANS(EACH, N, T, 1.0iF) \
    ARITHMETIC(EACH, ACTIVE_SET, N, _to_all, T, 1.0iF)

#define EVERY_REDUCTION                                                                    \
    BITWISE_TYPES(TEAM_LOGICAL) NARROW_BITWISE_TYPES(TEAM_LOGICAL)                         \
    SIGNED_TYPES(TEAM_LOGICAL) TEAM_LOGICAL(_short, short)                                 \
    TEAM_LOGICAL(_ushort, unsigned short) TEAM_LOGICAL(_size, size_t) RMA_TYPES(TEAM_REAL) \
    SIGNED_TYPES(OLD_INTEGER) OLD_INTEGER(_short, short) REAL_TYPES(OLD_REAL) COMPLEX_TYPES(COMPLEX)

#define EACH REDUCE
EVERY_REDUCTION
#undef EACH
#define EACH(ON, N, OP, ...) reduce##N##OP();
static void every_reduction(void) { EVERY_REDUCTION }

int main(void) {
    start();
    /* Less than a vector, and several with a remainder. */
    for (count = 3; count < 200; count += 128) in_heap_and_static(every_reduction);
    return finish();
}
