/* One short use of every family of routines, for any number of PEs. */
#include "support/blocks.h"
#include "support/collective.h"

static long words[4], counter, guarded, lock, psync[SHMEM_SYNC_SIZE], work[2], total;
static uint64_t signal_word;

static void point_to_point(void) {
    long mine[] = {me, -me}, fetched[2];
    shmem_ctx_t ctx;
    CHECK(shmem_ctx_create(0, &ctx) == 0);
    shmem_ctx_long_iput(ctx, words, mine, 2, 1, 2, right);
    shmem_ctx_destroy(ctx);
    shmem_long_put_signal(&words[1], mine, 1, &signal_word, 1, SHMEM_SIGNAL_SET, right);
    shmem_signal_wait_until(&signal_word, SHMEM_CMP_EQ, 1);
    CHECK(words[0] == left && words[1] == left && words[2] == -left);
    shmem_long_get_nbi(fetched, words, 2, right);
    shmem_quiet();
    CHECK(fetched[0] == me);

    for (int pe = 0; pe < npes; pe++) shmem_long_atomic_inc(&counter, pe);
    shmem_long_wait_until(&counter, SHMEM_CMP_EQ, npes);

    shmem_set_lock(&lock);
    shmem_long_p(&guarded, shmem_long_g(&guarded, 0) + 1, 0);
    shmem_clear_lock(&lock);
    shmem_barrier_all();
    CHECK(shmem_long_g(&guarded, 0) == npes);
}

int main(void) {
    start();
    point_to_point();

    unsigned char *memory = allocate(2 * BURST_SLOT(npes));
    expect_symmetric(memory, 2 * BURST_SLOT(npes));
    shmem_team_t teams[3] = {SHMEM_TEAM_WORLD};
    CHECK(shmem_team_split_2d(SHMEM_TEAM_WORLD, 5, NULL, 0, &teams[1], NULL, 0, &teams[2]) == 0);
    for (int i = 0; i < 6 * KINDS; i++) {
        shmem_team_t team = teams[i % 3];
        struct collective c = on_team(team, i % KINDS, 8, i < 3 * KINDS ? 1 : 100);
        c.dest = memory;
        c.source = memory + BURST_SLOT(npes);
        clear_dest(&c);
        fill_source(&c);
        shmem_team_sync(team);
        CHECK(call(&c, team) == 0);
        verify(&c);
    }
    shmem_free(memory);

    shmem_long_sum_to_all(&total, &counter, 1, 0, 0, npes, work, psync);
    CHECK(total == (long)npes * npes);
    return finish();
}
