/* shmemx_team_create needs nothing of other PEs, and takes them in any order. */
#include <pthread.h>

#include "../support/kinds.h"

enum { THREADS = 3, MOST = 32 };

static long own[THREADS], all[THREADS][MOST];
static int members[MOST], count;

static void *make_and_use(void *argument) {
    long thread = (long)argument;
    for (int round = 0; round < rounds(20); round++) {
        shmem_team_t team;
        OK(shmemx_team_create(members, count, thread, &team));
        CHECK(shmem_team_n_pes(team) == count && members[shmem_team_my_pe(team)] == me);
        own[thread] = 1000 * round + 100 * thread + me;
        shmem_long_fcollect(team, all[thread], &own[thread], 1);
        for (int rank = 0; rank < count; rank++) {
            CHECK(shmem_team_translate_pe(team, rank, SHMEM_TEAM_WORLD) == members[rank]);
            CHECK(all[thread][rank] == 1000 * round + 100 * thread + members[rank]);
        }
        shmem_team_destroy(team);
    }
    return NULL;
}

/* Contexts, splits and spaces follow the list's numbering. */
static void is_a_whole_team(void) {
    static long from = -1;
    shmem_team_t team;
    shmem_ctx_t ctx;
    OK(shmemx_team_create(members, count, 0, &team));
    int rank = shmem_team_my_pe(team);
    CHECK(shmem_team_create_ctx(team, 0, &ctx) == 0);
    shmem_ctx_long_p(ctx, &from, me, (rank + 1) % count);
    shmem_ctx_quiet(ctx);
    shmem_team_sync(team);
    CHECK(from == members[(rank + count - 1) % count]);

    shmem_team_t even = split(team, 0, 2, (count + 1) / 2);
    CHECK(shmem_team_my_pe(even) == (rank % 2 ? -1 : rank / 2));
    shmemx_space_t space = new_space(team, SHMEMX_KIND_HOST, MIB);
    long *word = zeros_in(space, sizeof *word);
    *word = me;
    shmem_long_sum_inscan(team, word, word, 1);
    long sum = 0;
    for (int before = 0; before <= rank; before++)
        sum += members[before];
    CHECK(*word == sum);
    OK(shmemx_space_destroy(space));
}

static void bad_lists_are_refused(void) {
    shmem_team_t team;
    REFUSED(shmemx_team_create((int[]){me, me}, 2, 0, &team), ARGUMENT, "twice");
    REFUSED(shmemx_team_create((int[]){me, npes}, 2, 0, &team), ARGUMENT, "out of range");
    REFUSED(shmemx_team_create(&right, 1, 0, &team), ARGUMENT, "not among");
    REFUSED(shmemx_team_create(&me, 0, 0, &team), ARGUMENT, "");
    CHECK(team == SHMEM_TEAM_INVALID);
}

int main(void) {
    static long finished;
    pthread_t threads[THREADS];
    start_threaded();
    bad_lists_are_refused();
    /* The odd PEs and then the even ones, without PE 0, which takes part in nothing meanwhile. */
    for (int first = 1; first <= 2; first++)
        for (int pe = first; pe < npes; pe += 2)
            members[count++] = pe;
    if (me == 0) {
        shmem_long_wait_until(&finished, SHMEM_CMP_EQ, count);
        return finish();
    }
    for (long thread = 0; thread < THREADS; thread++)
        CHECK(pthread_create(&threads[thread], NULL, make_and_use, (void *)thread) == 0);
    for (int thread = 0; thread < THREADS; thread++)
        CHECK(pthread_join(threads[thread], NULL) == 0);
    is_a_whole_team();
    shmem_long_atomic_inc(&finished, 0);
    return finish();
}
