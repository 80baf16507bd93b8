/* Makes the mistake named by argv[1], on every PE. */
#include "support/test.h"

#define MISTAKE(name) if (strcmp(argv[1], #name) == 0)

static long words[2], psync[SHMEM_SYNC_SIZE];
static const long constant = 1;
static uint64_t flag;

int main(int argc, char **argv) {
    CHECK(argc == 2);
    MISTAKE(before_init) shmem_long_p(words, 1, 0);
    start();
    MISTAKE(too_long) shmem_putmem(words, words, 1024 * MIB, right);
    MISTAKE(constant_target) shmem_long_p((long *)&constant, 2, right);
    MISTAKE(misaligned_atomic) shmem_long_atomic_inc((long *)((char *)words + 4), right);
    MISTAKE(unknown_comparison) shmem_long_test(words, 77, 0);
    MISTAKE(unknown_signal_operation) shmem_putmem_signal(words, words + 1, 8, &flag, 1, 77, right);
    MISTAKE(invalid_context) shmem_ctx_long_p(SHMEM_CTX_INVALID, words, 1, right);
    MISTAKE(active_set_too_large) shmem_barrier(0, 0, npes + 1, psync);

    shmem_team_t alone, everyone;
    shmem_ctx_t ctx;
    CHECK(shmem_team_split_2d(SHMEM_TEAM_WORLD, 1, NULL, 0, &alone, NULL, 0, &everyone) == 0);
    CHECK(shmem_team_create_ctx(alone, 0, &ctx) == 0);
    MISTAKE(outside_the_team) shmem_ctx_long_p(ctx, words, 1, 1);
    shmem_team_destroy(everyone);
    MISTAKE(destroyed_team) shmem_team_sync(everyone);

    void *block = allocate(8);
    shmem_free(block);
    MISTAKE(freed_twice) shmem_free(block);
    shmem_finalize();
    MISTAKE(after_finalize) shmem_long_p(words, 1, 0);
    return passed();
}
