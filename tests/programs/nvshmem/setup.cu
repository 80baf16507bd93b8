/* Memory, teams and mistakes. */
#include "harness.h"

__global__ void store_by_pointer(Job job, int *word, int *seen_by_host) {
    EXPECT(nvshmem_my_pe() == job.me && nvshmem_n_pes() == job.npes);
    EXPECT(nvshmem_ptr(word, job.me) == word && nvshmem_ptr(word, job.right) == seen_by_host);
    if (seen_by_host)
        *seen_by_host = job.me + 1;
    else
        nvshmem_int_p(word, job.me + 1, job.right);
}

void test_memory() {
    int major, minor, patch, local;
    nvshmemx_vendor_get_version_info(&major, &minor, &patch);
    CHECK(major * 10000 + minor * 100 + patch == NVSHMEM_VENDOR_VERSION);

    char *aligned = (char *)nvshmem_align(4096, 3);
    /* The heap grows for it. */
    const size_t count = 20 << 20;
    int *block = (int *)nvshmem_calloc(count, sizeof(int));
    CHECK(block);
    int *last = block + count - 1;
    CHECK(aligned && (uintptr_t)aligned % 4096 == 0 && (uintptr_t)job.failed % 512 == 0);
    CHECK(nvshmem_int_g(last, job.right) == 0 && !nvshmem_ptr(&local, job.right));
    nvshmem_barrier_all();
    LAUNCH(store_by_pointer, 1, job, last, (int *)nvshmem_ptr(last, job.right));
    settle();
    CHECK(nvshmem_int_g(last, job.me) == job.left + 1);
    nvshmem_free(block);
    nvshmem_free(aligned);
    nvshmem_free(NULL);
}

__global__ void ask(Job job, nvshmem_team_t team, int rank, int size) {
    EXPECT(nvshmem_team_my_pe(team) == rank && nvshmem_team_n_pes(team) == size);
    EXPECT(nvshmem_team_translate_pe(team, rank, NVSHMEM_TEAM_WORLD) == job.me);
    EXPECT(nvshmem_team_translate_pe(NVSHMEM_TEAM_WORLD, job.me, team) == rank);
}

static void check_team(nvshmem_team_t team, int rank, int size) {
    CHECK(nvshmem_team_my_pe(team) == rank && nvshmem_team_n_pes(team) == size);
    CHECK(nvshmem_team_translate_pe(team, rank, NVSHMEM_TEAM_WORLD) == job.me);
    LAUNCH(ask, 1, job, team, rank, size);
}

void test_teams() {
    CHECK(NVSHMEM_TEAM_WORLD == 0 && NVSHMEM_TEAM_SHARED == 1 && NVSHMEMX_TEAM_NODE == 2);
    CHECK(nvshmem_team_my_pe(NVSHMEM_TEAM_INVALID) == -1 && nvshmem_team_n_pes(NVSHMEM_TEAM_INVALID) == -1);
    for (nvshmem_team_t team : {NVSHMEM_TEAM_WORLD, NVSHMEM_TEAM_SHARED, NVSHMEMX_TEAM_NODE})
        check_team(team, nvshmem_team_my_pe(team), nvshmem_team_n_pes(team));

    nvshmem_team_t evens, row, column;
    CHECK(!nvshmem_team_split_strided(NVSHMEM_TEAM_WORLD, 0, 2, (job.npes + 1) / 2, NULL, 0, &evens));
    CHECK(!nvshmem_team_split_2d(NVSHMEM_TEAM_WORLD, 2, NULL, 0, &row, NULL, 0, &column));
    if (job.me % 2)
        CHECK(evens == NVSHMEM_TEAM_INVALID);
    else
        check_team(evens, job.me / 2, (job.npes + 1) / 2);
    check_team(row, job.me % 2, (job.me | 1) < job.npes ? 2 : 1);
    check_team(column, job.me / 2, (job.npes + 1 - job.me % 2) / 2);
    settle();
    for (nvshmem_team_t team : {evens, row, column})
        nvshmem_team_destroy(team);
}

__global__ void put_to(Job job, int pe) { nvshmem_uint64_p(job.words, 1, pe); }
__global__ void end_the_job() { nvshmem_global_exit(9); }

void make_mistake(const char *name) {
    int local, *ints = (int *)job.in;
#define IS(text) (strcmp(name, text) == 0)
    if (IS("address"))
        nvshmem_int_p(&local, 1, 0);
    else if (IS("team"))
        nvshmemx_barrier_on_stream(77, stream);
    else if (IS("root"))
        nvshmemx_int_broadcast_on_stream(NVSHMEM_TEAM_WORLD, ints, ints, 1, 99, stream);
    else if (IS("overrun"))
        nvshmem_int_put(job.failed, ints, 2, job.right);
    else if (IS("count"))
        nvshmem_int_sum_reduce(NVSHMEM_TEAM_WORLD, ints, ints, job.me + 1);
    else if (IS("pe"))
        LAUNCH(put_to, 1, job, -4);
    else if (IS("teams"))
        for (nvshmem_team_t team; !nvshmem_team_split_strided(NVSHMEM_TEAM_WORLD, 0, 1, 2, NULL, 0, &team);)
            nvshmemx_barrier_on_stream(team, stream);
    else if (!atexit([] { nvshmem_quiet(), nvshmem_free(job.in), nvshmem_finalize(); }) && job.me == 0)
        LAUNCH(end_the_job, 1);
}
