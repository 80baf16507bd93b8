/* A program of the first release, in C that is also C++. Change it only by an upgrade step. */
#include <shmem.h>
#include <shmemx.h>
#include <stdio.h>
#include <string.h>

#define CHECK(holds) \
    if (!(holds)) fprintf(stderr, "line %d: %s\n", __LINE__, #holds), shmem_global_exit(1)

static long inbox[4], counter, lock, total;
static uint64_t arrived;
static int me, npes, next, previous;

static void one_sided(void) {
    long values[4] = {me, 1, 2, 3};
    for (int index = 0; index < 4; index++) shmem_long_put(&inbox[index], &values[index], 1, next);
    shmem_fence();
    shmem_signal_set(&arrived, 1, next);
    shmem_signal_wait_until(&arrived, SHMEM_CMP_EQ, 1);
    CHECK(inbox[0] == previous && inbox[3] == 3);

    shmem_ctx_t ctx;
    CHECK(shmem_ctx_create(SHMEM_CTX_PRIVATE, &ctx) == 0);
    CHECK(shmem_atomic_fetch_add(ctx, &counter, 1L, 0) < npes);
    shmem_ctx_destroy(ctx);
    shmem_set_lock(&lock);
    shmem_p(&total, shmem_g(&total, 0) + 2, 0);
    shmem_clear_lock(&lock);
    shmem_barrier_all();
    CHECK(shmem_g(&counter, 0) == npes && shmem_g(&total, 0) == 2 * npes);
    CHECK(shmem_test(&inbox[1], SHMEM_CMP_GT, 0L));
}

static void teams(void) {
    shmem_team_config_t config = {1};
    shmem_team_t team;
    CHECK(shmem_team_split_strided(SHMEM_TEAM_WORLD, 0, 1, npes, &config, SHMEM_TEAM_NUM_CONTEXTS,
                                   &team) == 0);
    double *sum = (double *)shmem_calloc(2, sizeof *sum);
    sum[1] = 0.5;
    CHECK(shmem_sum_reduce(team, &sum[0], &sum[1], 1) == 0 && sum[0] == npes / 2.0);
    shmem_free(sum);
    shmem_team_destroy(team);
}

static void extensions(void) {
    shmemx_kind_t kind;
    shmemx_kind_args_t args = {0, 0, NULL, NULL};
    CHECK(shmemx_kind_create("nonesuch", &args, 0, &kind) == SHMEMX_ERR_UNAVAILABLE);
    CHECK(kind == SHMEMX_KIND_INVALID && strstr(shmemx_last_error(), "nonesuch"));

    shmemx_space_t space;
    CHECK(shmemx_space_create(SHMEM_TEAM_WORLD, SHMEMX_KIND_HOST, 4096, &space) == SHMEMX_SUCCESS);
    int *word = (int *)shmemx_space_malloc(space, sizeof *word);
    shmem_int_p(word, me, next);
    shmem_barrier_all();
    CHECK(*word == previous);

    shmemx_mirror_t mirror;
    const void *copy;
    CHECK(shmemx_mirror_create(SHMEMX_KIND_HOST, sizeof me, &mirror) == 0);
    CHECK(shmemx_mirror_set(mirror, SHMEMX_SIDE_HOST, SHMEMX_SET_COPY, &me) == 0);
    CHECK(shmemx_mirror_read(mirror, SHMEMX_SIDE_DEVICE, &copy) == 0 && *(const int *)copy == me);
    CHECK(shmemx_mirror_release(mirror, SHMEMX_SIDE_DEVICE) == 0);
    CHECK(shmemx_mirror_destroy(mirror) == 0 && shmemx_space_destroy(space) == 0);
}

int main(void) {
    shmem_init();
    me = shmem_my_pe(), npes = shmem_n_pes();
    next = (me + 1) % npes, previous = (me + npes - 1) % npes;
    one_sided();
    teams();
    extensions();
    shmem_finalize();
    printf("PE %d passed\n", me);
}
