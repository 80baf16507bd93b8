/* Teams, contexts, locks and the library itself, used when or by whom they may not be. */
#include "../support/mistake.h"
#include <pthread.h>

static long word, lock;
static shmem_ctx_t ctx;

static void destroyed_team(void) {
    shmem_team_t team = split(SHMEM_TEAM_WORLD, 0, 1, npes);
    if (wrong) shmem_team_destroy(team); // destroyed_team: destroyed
    shmem_team_sync(team); // destroyed_team: call
}

static void destroyed_context(void) {
    CHECK(shmem_ctx_create(0, &ctx) == 0); // destroyed_context: created
    if (wrong) shmem_ctx_destroy(ctx); // destroyed_context: destroyed
    shmem_ctx_long_p(ctx, &word, 1, right); // destroyed_context: call
}

static void context_of_destroyed_team(void) {
    shmem_team_t team = split(SHMEM_TEAM_WORLD, 0, 1, npes);
    CHECK(shmem_team_create_ctx(team, 0, &ctx) == 0);
    if (wrong) shmem_team_destroy(team); // context_of_destroyed_team: destroyed
    shmem_ctx_quiet(ctx); // context_of_destroyed_team: call
}

static void *use_context(void *unused) {
    shmem_ctx_long_p(ctx, &word, 1, right); // private_context: call
    return unused;
}

static void private_context(void) {
    pthread_t thread;
    long options = wrong ? SHMEM_CTX_PRIVATE : SHMEM_CTX_SERIALIZED;
    CHECK(shmem_ctx_create(options, &ctx) == 0); // private_context: created
    CHECK(pthread_create(&thread, NULL, use_context, NULL) == 0);
    CHECK(pthread_join(thread, NULL) == 0);
}

static void lock_of_another(void) {
    if (me == 0) shmem_set_lock(&lock);
    shmem_barrier_all();
    if (me == (wrong ? 1 : 0)) shmem_clear_lock(&lock); // lock_of_another: call
}

static void lock_taken_twice(void) {
    if (me != 1) return;
    CHECK(shmem_test_lock(&lock) == 0); // lock_taken_twice: taken
    if (!wrong) shmem_clear_lock(&lock);
    shmem_set_lock(&lock); // lock_taken_twice: call
    shmem_clear_lock(&lock);
}

static void before_init(void) {
    if (!wrong) shmem_init();
    shmem_long_p(&word, 1, 0); // before_init: call
    shmem_finalize();
}

static void after_finalize(void) {
    if (wrong) shmem_finalize();
    shmem_long_p(&word, 1, 0); // after_finalize: call
}

int main(int argc, char **argv) {
    int found = 0;
    choose(argc, argv);
    CASE(before_init);
    start_threaded();
    CASE(destroyed_team);
    CASE(destroyed_context);
    CASE(context_of_destroyed_team);
    CASE(private_context);
    CASE(lock_of_another);
    CASE(lock_taken_twice);
    CASE(after_finalize);
    CHECK(found);
    return finish();
}
