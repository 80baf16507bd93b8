/* Strided, sized and 16-bit transfers, sets of waits, and what kernels know of teams. */
#include "../support/kernels.h"

struct Strides {
    size_t block, count;
    ptrdiff_t dest, source;
};

/* In elements of 16 bits, from the middle of the areas. */
enum { MIDDLE = AREA / 2 + 2 };

#define STRIDED(SCOPE)                                                                         \
    it.block == 1 ? puts ? shmemg_short_iput##SCOPE(to, from, it.dest, it.source, it.count, pe) \
                         : shmemg_iget16##SCOPE(to, from, it.dest, it.source, it.count, pe)    \
    : puts ? shmemg_ibput16##SCOPE(to, from, it.dest, it.source, it.block, it.count, pe)       \
           : shmemg_short_ibget##SCOPE(to, from, it.dest, it.source, it.block, it.count, pe)

static __global__ void send_strided(Job job, int scope, bool puts, Strides it) {
    short *to = (short *)(job.inbox + MIDDLE), *from = (short *)(job.outbox + MIDDLE);
    int pe = puts ? job.right : job.left;
    uint64_t before = tickets(job.ctx);
    __syncthreads();
    if (scope == 2)
        STRIDED(_tg);
    else if (scope == 1 && threadIdx.x < LANES)
        STRIDED(_htg);
    else if (scope == 0 && threadIdx.x == 0)
        STRIDED();
    if (threadIdx.x == 0) {
        EXPECT(tickets(job.ctx) - before == (it.count && !shmemg_ptr(to, pe)));
        shmemg_quiet();
    }
}

/* It clears what it expects, so that anything left is a stray. */
static __global__ void check_strided(Job job, Strides it) {
    for (size_t i = threadIdx.x; i < it.count * it.block * 2; i += blockDim.x) {
        ptrdiff_t row = i / (2 * it.block), at = MIDDLE + i % (2 * it.block);
        EXPECT(job.inbox[at + 2 * row * it.dest] == pattern(job.left, at + 2 * row * it.source));
        job.inbox[at + 2 * row * it.dest] = 0;
    }
    __syncthreads();
    for (size_t at = threadIdx.x; at < AREA / 8; at += blockDim.x)
        EXPECT(((uint64_t *)job.inbox)[at] == 0);
}

TEST(strided_transfers_are_one_entry_and_leave_the_gaps) {
    const Strides shapes[] = {{1, 1001, 3, 5}, {1, 70, -2, 7}, {1, 33, 1, 0}, {1, 0, 2, 2},
                              {3, 200, 3, 4},  {8, 9, -12, -8}, {700, 5, 900, 701}};
    int turn = 0;
    for (Strides it : shapes) {
        for (int scope = 0; scope < 3; scope++) {
            RUN(send_strided, 1, LANES + 7, scope, turn++ % 2, it);
            RUN(check_strided, 1, 64, it);
        }
    }
}

static __global__ void echo_strided(Job job) {
    __shared__ int shared[100];
    for (int i = threadIdx.x; i < 100; i += blockDim.x)
        shared[i] = i;
    shmemg_int_ibput_tg((int *)job.inbox, shared, 7, 5, 3, 20, job.right);
    shmemg_quiet();
    shmemg_int_iget_tg(shared, (int *)job.inbox + 2, 2, 7, 20, job.right);
    for (int i = threadIdx.x; i < 100; i += blockDim.x)
        EXPECT(shared[i] == (i % 2 || i >= 40 ? i : i / 2 * 5 + 2));
}

TEST(strided_transfers_reach_shared_memory) { RUN(echo_strided, 1, 40); }

static __global__ void count_entries(Job job) {
    __shared__ uint64_t shared[150];
    const bool is_queued = !shmemg_ptr(job.words, job.right);
    const bool is_deep = oxshmem_gpu::queue_of(job.ctx)->depth >= 4;
    for (int i = threadIdx.x; i < 150; i += blockDim.x)
        shared[i] = i;
    for (int form = 0; form < 4 && is_deep; form++) {
        uint64_t before = tickets(job.ctx);
        if (form == 0)
            shmemg_putmem_nbi_tg(job.inbox, job.outbox, AREA, job.right);
        else if (form == 1)
            shmemg_putmem_tg(job.words, shared, sizeof shared, job.right);
        else if (form == 2)
            shmemg_getmem_tg(shared, job.outbox, sizeof shared, job.right);
        else
            shmemg_putmem_nbi_tg(job.inbox + 1, job.outbox + 1, 1001, job.right);
        EXPECT(entries_since(job.ctx, before) == is_queued);
        __syncthreads();
    }
    shmemg_quiet();
}

TEST(a_groups_transfer_is_one_entry) { RUN(count_entries, 1, 3 * LANES); }

struct Short {
    unsigned short bits;
};

static __global__ void send_sized(Job job) {
    unsigned char *to = job.inbox, *from = job.outbox;
    shmemg_put8(to, from, 3, job.right);
    shmemg_put16_nbi(to + 64, from + 64, 3, job.right);
    shmemg_get32_htg(to + 128, from + 128, 3, job.left);
    shmemg_put64_signal_tg(to + 192, from + 192, 3, job.words, 1, SHMEM_SIGNAL_SET, job.right);
    shmemg_ctx_get128_nbi_tg(job.ctx, to + 256, from + 256, 3, job.left);
    shmemg_half_put((Short *)(to + 320), (const Short *)(from + 320), 3, job.right);
    Short value = shmemg_bfloat16_g((const Short *)(from + 384), job.me);
    shmemg_half_p((Short *)(to + 384), value, job.right);
    shmemg_barrier_all();
    const size_t lens[] = {3, 6, 12, 24, 48, 6, 2};
    for (size_t at = 0; at < 7 * 64; at++)
        EXPECT(to[at] == (at % 64 < lens[at / 64] ? pattern(job.left, at) : 0));
}

TEST(sized_and_half_forms_count_elements) { RUN(send_sized, 1, 1); }

static __global__ void watch_sets(Job job) {
    int *words = (int *)job.words;
    const int values[] = {1, -2, 3, 0, 5}, but_one[] = {0, 0, 0, 1, 0}, none[] = {1, 1, 1, 1, 1};
    const size_t nothing = ~(size_t)0;
    size_t indices[5];
    EXPECT(shmemg_int_test_any(words, 5, nullptr, SHMEM_CMP_NE, 0) == nothing);
    EXPECT(shmemg_int_test_some(words, 5, indices, nullptr, SHMEM_CMP_NE, 0) == 0);
    EXPECT(!shmemg_int_test_all_vector(words, 5, nullptr, SHMEM_CMP_EQ, values));
    shmemg_barrier_all();
    shmemg_int_put(words, values, 5, job.right);
    EXPECT(shmemg_int_wait_until_any(words, 5, nullptr, SHMEM_CMP_LT, 0) == 1);
    shmemg_int_wait_until_all(words, 5, but_one, SHMEM_CMP_NE, 0);
    shmemg_int_wait_until_all_vector(words, 5, nullptr, SHMEM_CMP_EQ, values);
    EXPECT(shmemg_int_test_all(words, 5, but_one, SHMEM_CMP_NE, 0));
    EXPECT(!shmemg_int_test_all(words, 5, nullptr, SHMEM_CMP_NE, 0));
    EXPECT(shmemg_int_wait_until_some(words, 5, indices, nullptr, SHMEM_CMP_GT, 1) == 2);
    EXPECT(indices[0] == 2 && indices[1] == 4);
    EXPECT(shmemg_int_test_some_vector(words, 5, indices, but_one, SHMEM_CMP_EQ, values) == 4);
    EXPECT(indices[3] == 4);

    /* An empty set ends a wait. */
    shmemg_int_wait_until_all(words, 5, none, SHMEM_CMP_EQ, 9);
    EXPECT(shmemg_int_wait_until_any_vector(words, 5, none, SHMEM_CMP_GT, values) == nothing);
    EXPECT(shmemg_int_wait_until_some_vector(nullptr, 0, indices, nullptr, SHMEM_CMP_GT, values) == 0);

    unsigned found = 0;
    for (int i = 0; i < 2000 && found != 0x15; i++)
        found |= 1 << shmemg_int_test_any(words, 5, nullptr, SHMEM_CMP_GT, 0);
    EXPECT(found == 0x15);
}

TEST(sets_of_words_are_watched) { RUN(watch_sets, 1, 1); }

static __global__ void ask_about_teams(Job job, shmem_team_t reversed, shmem_team_t last) {
    const int top = job.npes - 1;
    EXPECT(shmemg_team_my_pe(SHMEM_TEAM_WORLD) == job.me && shmemg_team_my_pe(reversed) == top - job.me);
    EXPECT(shmemg_team_n_pes(reversed) == job.npes && shmemg_team_n_pes(last) == (job.me == top ? 1 : -1));
    EXPECT(shmemg_team_translate_pe(reversed, 0, SHMEM_TEAM_WORLD) == top);
    EXPECT(shmemg_team_translate_pe(reversed, job.npes, SHMEM_TEAM_WORLD) == -1);
    EXPECT(shmemg_team_translate_pe(SHMEM_TEAM_WORLD, top, last) == (job.me == top ? 0 : -1));
    for (unsigned round = 1; round <= 6; round++) {
        uint64_t *word = job.words + round;
        if (threadIdx.x == 0)
            shmemg_uint64_p(word, round, job.right);
        if (round % 3 == 0)
            shmemg_team_barrier_tg(reversed);
        else if (round % 3 == 1 && threadIdx.x < LANES)
            shmemg_ctx_team_barrier_htg(job.ctx, SHMEM_TEAM_WORLD);
        else if (round % 3 == 2 && threadIdx.x == 0)
            shmemg_quiet(), shmemg_team_sync(reversed);
        if (job.me == top)
            shmemg_team_sync_tg(last);
        __syncthreads();
        EXPECT(*word == round);
    }
}

TEST(teams_are_known_and_meet) {
    shmem_team_t reversed = split(SHMEM_TEAM_WORLD, job.npes - 1, -1, job.npes);
    shmem_team_t last = split(SHMEM_TEAM_WORLD, job.npes - 1, 1, 1);
    RUN(ask_about_teams, 1, LANES + 7, reversed, last);
    shmem_team_destroy(reversed), shmem_team_destroy(last);
}

/* The first calls leave words behind with the numbers that come round again. */
static __global__ void wrap_numbers(Job job) {
    long *source = (long *)job.words, *dest = source + 64;
    for (long round = 0; round < 6; round++) {
        if (round == 2 && threadIdx.x == 0)
            oxshmem_gpu::team_of(job.ctx, SHMEM_TEAM_WORLD).own->exchanges = oxshmem_gpu::NUMBERS - 2;
        size_t count = round == 2 || round == 3 ? 1 : 32;
        source[threadIdx.x] = round;
        /* One member is late, so that the others look before it has sent. */
        for (int naps = 0; job.me == 0 && naps < 200; naps++)
            oxshmem_gpu::nap();
        shmemg_long_sum_reduce_tg(SHMEM_TEAM_WORLD, dest, source, count);
        EXPECT(dest[threadIdx.x % count] == round * job.npes);
    }
}

TEST(numbers_of_exchanges_come_round) {
    shmemg_ctx_t usual = job.ctx;
    SUCCEEDS(shmemg_ctx_create(space, &job.ctx));
    SUCCEEDS(shmemg_ctx_set_default(job.ctx));
    RUN(wrap_numbers, 1, 32);
    SUCCEEDS(shmemg_ctx_destroy(job.ctx));
    SUCCEEDS(shmemg_ctx_set_default(job.ctx = usual));
}
