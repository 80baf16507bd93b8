/* Collectives, on the world and on a part of it. */
#include <algorithm>

#include "harness.h"

/* Elements in a call. Kernels find it here too. */
#define COUNT job.count

ROW(int, int_broadcast, team, in, out, COUNT, nvshmem_team_n_pes(team) - 1)
ROW(char, char_fcollect, team, in, out, COUNT)
ROW(long, long_alltoall, team, in, out, COUNT)
ROW(double, double_sum_reduce, team, in, out, COUNT)
ROW(short, short_max_reduce, team, in, out, COUNT)
ROW(unsigned, uint_xor_reduce, team, in, out, COUNT)
ROW(float, float_min_reducescatter, team, in, out, COUNT)
#ifndef OXSHMEM_GPU_VENDOR
ROW(__half, half_sum_reduce, team, in, out, COUNT)

__global__ void find_greatest(Job job) {
    double2 *in = (double2 *)job.in, *out = (double2 *)job.out;
    out->x = job.me == 1 ? 2.5 : -job.me, out->y = 10 + job.me;
    __syncthreads();
    nvshmemx_double2_maxloc_reduce_block(NVSHMEM_TEAM_WORLD, in, out, 1);
    EXPECT(job.npes == 1 || (in->x == 2.5 && in->y == 11));
}
#endif

/* Each meeting follows a put, whose data is there after it. */
__global__ void meet(Job job, Form form) {
    for (int round = 0; round < 4; round++) {
        if (threadIdx.x == 0)
            nvshmem_int_p((int *)job.in + round, 1, job.right), round % 2 ? nvshmem_quiet() : (void)0;
        const nvshmem_team_t all = NVSHMEM_TEAM_WORLD;
#define MEET(X, SCOPE)                                  \
    (round == 0   ? (void)nvshmem##X##_barrier_all##SCOPE() \
     : round == 1 ? (void)nvshmem##X##_sync_all##SCOPE()    \
     : round == 2 ? (void)nvshmem##X##_barrier##SCOPE(all)  \
                  : (void)nvshmem##X##_team_sync##SCOPE(all))
        form == THREAD ? MEET(, ) : form == WARP ? MEET(x, _warp) : MEET(x, _block);
        EXPECT(((volatile int *)job.in)[round] == 1);
    }
}

static void test_meetings() {
    for (Form form : {THREAD, WARP, BLOCK}) {
        fill<int>();
        LAUNCH(meet, form == THREAD ? 1 : form == WARP ? LANES : 3 * LANES, job, form);
        settle();
    }
    for (int round = 0; round < 7; round++) {
        fill<int>();
        nvshmemx_int_put_nbi_on_stream((int *)job.in, (int *)job.out, COUNT, job.right, stream);
        if (round >= 2)
            nvshmemx_quiet_on_stream(stream), finish_stream();
        round == 0   ? nvshmemx_barrier_all_on_stream(stream)
        : round == 1 ? (void)nvshmemx_barrier_on_stream(NVSHMEM_TEAM_WORLD, stream)
        : round == 2 ? nvshmemx_sync_all_on_stream(stream)
        : round == 3 ? (void)nvshmemx_team_sync_on_stream(NVSHMEM_TEAM_WORLD, stream)
        : round == 4 ? (void)nvshmem_barrier(NVSHMEM_TEAM_WORLD)
        : round == 5 ? (void)nvshmem_team_sync(NVSHMEM_TEAM_WORLD)
                     : nvshmem_sync_all();
        finish_stream();
        CHECK(holds<int>(COUNT, [](size_t at) { return value_of(job.left, at); }));
    }
}

/* Member `rank` is PE `rank * stride`. */
static void test_team(nvshmem_team_t team, int stride) {
    const int size = (job.npes + stride - 1) / stride, rank = job.me / stride;
    auto given = [=](int member, size_t at) { return value_of(member * stride, at); };
#define TRY(NAME, count, expected)                                                                  \
    in_every_form<NAME##_row>(                                                                      \
        [=] { return holds<NAME##_row::Element>(count, [=](size_t at) { return expected; }); }, team)
    auto fold = [=](size_t at, int (*combine)(int, int)) {
        int result = given(0, at);
        for (int member = 1; member < size; member++)
            result = combine(result, given(member, at));
        return result;
    };
#define FOLD(at, expression) fold(at, [](int a, int b) { return expression; })
    TRY(int_broadcast, COUNT, given(size - 1, at));
    TRY(char_fcollect, COUNT * size, given(at / COUNT, at % COUNT));
    TRY(long_alltoall, COUNT * size, given(at / COUNT, rank * COUNT + at % COUNT));
    TRY(double_sum_reduce, COUNT, FOLD(at, a + b));
    TRY(short_max_reduce, COUNT, FOLD(at, +std::max(a, b)));
    TRY(uint_xor_reduce, COUNT, FOLD(at, a ^ b));
    TRY(float_min_reducescatter, COUNT, FOLD(rank * COUNT + at, +std::min(a, b)));
#ifndef OXSHMEM_GPU_VENDOR
    TRY(half_sum_reduce, COUNT, FOLD(at, a + b));
#endif
}

/* The greater of 1 and -1 tells each type's sign, and the zero after it its size. */
template <class T> static void test_type(int (*reduce)(nvshmem_team_t, T *, const T *, size_t), const char *name) {
    fill<T>();
    const T own = job.me ? (T)1 : (T)-1, greatest = job.npes > 1 ? std::max((T)1, (T)-1) : own;
    nvshmem_putmem(job.out, &own, sizeof own, job.me);
    nvshmem_barrier_all();
    reduce(NVSHMEM_TEAM_WORLD, (T *)job.in, (T *)job.out, 1);
    check(holds<T>(1, [=](size_t) { return greatest; }), name, 0);
}

void test_collectives() {
    job.count = 100;
    test_meetings();
    /* Ragged, in whole vectors, and too long for flags beside the data. */
    for (int count : {37, 208, 9000}) {
        job.count = count;
        test_team(NVSHMEM_TEAM_WORLD, 1);
    }
    job.count = 48;
    nvshmem_team_t evens;
    CHECK(!nvshmem_team_split_strided(NVSHMEM_TEAM_WORLD, 0, 2, (job.npes + 1) / 2, NULL, 0, &evens));
    if (job.npes > 2)
        test_team(evens, 2);
    nvshmem_team_destroy(evens);
#ifndef OXSHMEM_GPU_VENDOR
    LAUNCH(find_greatest, 2 * LANES, job);
    settle();
#endif

#define TYPE(N, T) \
    test_type<T>([](nvshmem_team_t team, T *in, const T *out, size_t count) { return nvshmem_##N##_max_reduce(team, in, out, count); }, #N);
    TYPE(char, char) TYPE(schar, signed char) TYPE(uchar, unsigned char) TYPE(short, short)
    TYPE(ushort, unsigned short) TYPE(int, int) TYPE(uint, unsigned) TYPE(long, long)
    TYPE(ulong, unsigned long) TYPE(longlong, long long) TYPE(ulonglong, unsigned long long)
    TYPE(int8, int8_t) TYPE(int16, int16_t) TYPE(int32, int32_t) TYPE(int64, int64_t)
    TYPE(uint8, uint8_t) TYPE(uint16, uint16_t) TYPE(uint32, uint32_t) TYPE(uint64, uint64_t)
    TYPE(size, size_t) TYPE(float, float) TYPE(double, double)
}
