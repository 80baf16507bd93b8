/* Contexts with every option, their teams, sessions, and each way to complete their operations. */
#include "support/test.h"

enum { WORDS = 50 };
static long words[WORDS], serial;

static void send(shmem_ctx_t ctx) {
    serial++;
    for (int i = 0; i < WORDS; i++) shmem_ctx_long_p(ctx, &words[i], serial * WORDS + i, right);
}

/* A sync completes nothing, so the data is here only if the context's own routine saw to it. */
static void expect_arrival(void) {
    shmem_sync_all();
    for (int i = 0; i < WORDS; i++) CHECK(words[i] == serial * WORDS + i);
    shmem_sync_all();
}

static void use_and_destroy(shmem_ctx_t ctx) {
    send(ctx);
    shmem_ctx_pe_quiet(ctx, NULL, 0);
    shmem_ctx_pe_quiet(ctx, (int[]){left, right}, 2);
    expect_arrival();

    shmem_ctx_session_config_t config = {.total_ops = WORDS};
    shmem_ctx_session_start(ctx, SHMEM_CTX_SESSION_BATCH, &config, SHMEM_CTX_SESSION_TOTAL_OPS);
    shmem_ctx_session_start(ctx, 0, NULL, 0);
    send(ctx);
    shmem_ctx_session_stop(ctx);
    shmem_ctx_quiet(ctx);
    expect_arrival();

    send(ctx);
    shmem_ctx_destroy(ctx);
    expect_arrival();
}

static shmem_team_t team_of(shmem_ctx_t ctx) {
    shmem_team_t team = SHMEM_TEAM_SHARED;
    CHECK((shmem_ctx_get_team(ctx, &team) != 0) == (ctx == SHMEM_CTX_INVALID));
    return team;
}

static void the_invalid_context_does_nothing(void) {
    shmem_ctx_t ctx = SHMEM_CTX_DEFAULT;
    CHECK(shmem_team_create_ctx(SHMEM_TEAM_INVALID, 0, &ctx) != 0 && ctx == SHMEM_CTX_INVALID);
    CHECK(team_of(ctx) == SHMEM_TEAM_INVALID);
    shmem_ctx_session_start(ctx, 0, NULL, 0);
    shmem_ctx_session_stop(ctx);
    shmem_ctx_fence(ctx);
    shmem_ctx_quiet(ctx);
    shmem_ctx_destroy(ctx);
}

static void a_team_context_counts_within_its_team(shmem_team_t team) {
    static int arrivals;
    shmem_ctx_t ctx;
    arrivals = 0;
    shmem_barrier_all();
    if (team != SHMEM_TEAM_INVALID) {
        int size = shmem_team_n_pes(team);
        CHECK(shmem_team_create_ctx(team, 0, &ctx) == 0 && team_of(ctx) == team);
        shmem_ctx_int_atomic_inc(ctx, &arrivals, size - 1);
        shmem_ctx_pe_quiet(ctx, (int[]){size - 1}, 1);
        shmem_team_sync(team);
        CHECK(arrivals == (shmem_team_my_pe(team) == size - 1 ? size : 0));
        shmem_ctx_destroy(ctx);
    }
}

int main(void) {
    start();
    shmem_ctx_t ctxs[24];
    for (size_t i = 0; i < LENGTH(ctxs); i++) {
        long options = (i & 1 ? SHMEM_CTX_SERIALIZED : 0) | (i & 2 ? SHMEM_CTX_PRIVATE : 0) |
                       (i & 4 ? SHMEM_CTX_NOSTORE : 0);
        CHECK(shmem_ctx_create(options, &ctxs[i]) == 0 && team_of(ctxs[i]) == SHMEM_TEAM_WORLD);
    }
    for (size_t i = 0; i < LENGTH(ctxs); i++) use_and_destroy(ctxs[i]);
    CHECK(team_of(SHMEM_CTX_DEFAULT) == SHMEM_TEAM_WORLD);
    the_invalid_context_does_nothing();
    a_team_context_counts_within_its_team(SHMEM_TEAM_SHARED);
    a_team_context_counts_within_its_team(split(SHMEM_TEAM_WORLD, npes - 1, -2, (npes + 1) / 2));

    /* Finalizing completes and destroys the contexts that are left. */
    CHECK(shmem_ctx_create(0, &ctxs[0]) == 0);
    send(ctxs[0]);
    shmem_finalize();
    CHECK(words[1] == serial * WORDS + 1);
    return passed();
}
