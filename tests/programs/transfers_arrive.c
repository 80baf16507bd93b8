/* Every put and get moves exactly the bytes it names. Also C++. */
#include "support/typed.h"

enum { BYTES = 512, COUNT = 5, DST = 4, SST = 3, BLOCK = 2 };

/* Which elements a routine moves. */
struct shape {
    size_t dst, sst, block, blocks;
};
static const struct shape contiguous = {COUNT, COUNT, COUNT, 1};
static const struct shape strided = {DST, SST, 1, COUNT};
static const struct shape blocked = {DST, SST, BLOCK, COUNT};

static unsigned char local[BYTES] __attribute__((aligned(16)));
static uint64_t *flag;
static int serial;

/* Differs by PE, by buffer and from one transfer to the next. */
static void fill(unsigned char *bytes, int pe, int is_local) {
    for (size_t i = 0; i < BYTES; i += 8) {
        uint64_t word = noise((serial * npes + pe) * 2 + is_local, i);
        memcpy(bytes + i, &word, 8);
    }
}

static void prepare(void) {
    serial++;
    fill(arena, me, 0);
    fill(local, me, 1);
    flag = (uint64_t *)(arena + BYTES);
    *flag = 1;
    shmem_barrier_all();
}

/* Checks what a put from the left, or a get from the right, has left in its destination. */
static void expect(int is_get, size_t width, struct shape shape, const char *routine) {
    unsigned char wanted[BYTES], source[BYTES];
    fill(wanted, me, is_get);
    fill(source, is_get ? right : left, !is_get);
    for (size_t i = 0; i < shape.blocks; i++)
        memcpy(wanted + i * shape.dst * width, source + i * shape.sst * width, shape.block * width);
    check(memcmp(is_get ? local : arena, wanted, BYTES) == 0, routine, __LINE__, "the data arrived");
    settle();
}

#define PUT(N, OP, T, width, shape, ...)                           \
    prepare();                                                     \
    CALL(N, OP, (T *)arena, (const T *)local, __VA_ARGS__, right); \
    settle();                                                      \
    expect(0, width, shape, #N #OP);

/* `complete` is empty for a blocking get, whose data is there on return. */
#define GET(N, OP, T, width, shape, complete, ...)                 \
    prepare();                                                     \
    CALL(N, OP, (T *)local, (const T *)arena, __VA_ARGS__, right); \
    complete;                                                      \
    expect(1, width, shape, #N #OP);

/* Only the signal says that the data has come. */
#define PUT_SIGNAL(N, OP, T, width, complete, update, result)                 \
    prepare();                                                                \
    CALL(N, OP, (T *)arena, (const T *)local, COUNT, flag, 7, update, right); \
    complete;                                                                 \
    CHECK(shmem_signal_wait_until(flag, SHMEM_CMP_NE, 1) == result);          \
    expect(0, width, contiguous, #N #OP);

#define CONTIGUOUS(N, T, SIZE, width)                                   \
    PUT(N, _put##SIZE, T, width, contiguous, COUNT)                     \
    PUT(N, _put##SIZE##_nbi, T, width, contiguous, COUNT)               \
    GET(N, _get##SIZE, T, width, contiguous, , COUNT)                   \
    GET(N, _get##SIZE##_nbi, T, width, contiguous, quiet(), COUNT)      \
    PUT_SIGNAL(N, _put##SIZE##_signal, T, width, , SHMEM_SIGNAL_SET, 7) \
    PUT_SIGNAL(N, _put##SIZE##_signal_nbi, T, width, quiet(), SHMEM_SIGNAL_ADD, 8)

#define EVERY_SHAPE(N, T, SIZE, width)                              \
    CONTIGUOUS(N, T, SIZE, width)                                   \
    PUT(N, _iput##SIZE, T, width, strided, DST, SST, COUNT)         \
    GET(N, _iget##SIZE, T, width, strided, , DST, SST, COUNT)       \
    PUT(N, _ibput##SIZE, T, width, blocked, DST, SST, BLOCK, COUNT) \
    GET(N, _ibget##SIZE, T, width, blocked, , DST, SST, BLOCK, COUNT)

#define DEFINE(N, T)                                                         \
    static void transfers##N(void) {                                         \
        EVERY_SHAPE(N, T, , sizeof(T))                                       \
        T *cell = (T *)arena;                                                \
        cell[0] = cell[1] = cell[2] = 9;                                     \
        settle();                                                            \
        CALL(N, _p, &cell[1], NOISE(T, me, 0), right);                       \
        settle();                                                            \
        CHECK(cell[0] == 9 && cell[1] == NOISE(T, left, 0) && cell[2] == 9); \
        CHECK(CALL(N, _g, (const T *)&cell[1], right) == NOISE(T, me, 0));   \
        settle();                                                            \
    }
RMA_TYPES(DEFINE)

static void signals_alone(void) {
    prepare();
    CALL(, _signal_set, flag, UINT64_MAX - 5, right);
    fence();
    CALL(, _signal_add, flag, 3, right);
    CHECK(shmem_signal_wait_until(flag, SHMEM_CMP_GT, UINT64_MAX - 5) == UINT64_MAX - 2);
    CHECK(shmem_signal_fetch(flag) == UINT64_MAX - 2);
    settle();
}

static void every_transfer(void) {
#define RUN(N, T) transfers##N();
    RMA_TYPES(RUN)
    signals_alone();
#ifndef GENERIC
    CONTIGUOUS(, void, mem, 1)
    EVERY_SHAPE(, void, 8, 1)
    EVERY_SHAPE(, void, 16, 2)
    EVERY_SHAPE(, void, 32, 4)
    EVERY_SHAPE(, void, 64, 8)
    EVERY_SHAPE(, void, 128, 16)
#endif
}

int main(void) {
    start();
    on_every_context(every_transfer);
    return finish();
}
