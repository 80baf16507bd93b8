/*
 * The suite of shmemg.h: `suite CLASS mapped|queued|mixed [TEST]`. The second word is how the PEs
 * must turn out to reach each other; with `mixed`, those of one node are mapped. Tests whose names
 * start with "mistake" end the job, and run only by name.
 */
#include <map>
#include <string>

#include "../support/kernels.h"

Job job;
shmemx_kind_t kind;
shmemx_space_t space;

enum { WORDS = 1024 };

static std::map<std::string, void (*)()> &tests() {
    static std::map<std::string, void (*)()> all;
    return all;
}

Test::Test(const char *name, void (*body)()) { tests()[name] = body; }

void settle(const char *what) {
    int line = 0;
    const char *error = synchronize();
    check(!error, what, 0, error);
    SUCCEEDS(shmemx_memcpy(&line, job.failed, sizeof line));
    check(!line, what, line, "what the kernel expects");
    shmem_barrier_all();
}

static __global__ void fill(Job job) {
    for (unsigned at = grid_rank(); at < AREA; at += grid_size())
        job.inbox[at] = 0, job.outbox[at] = pattern(job.me, at);
    for (unsigned at = grid_rank(); at < WORDS; at += grid_size())
        job.words[at] = 0;
}

void wipe() { RUN(fill, 1, 64); }

static __global__ void find_peers(Job job, uint64_t mapped) {
    EXPECT(shmemg_my_pe() == job.me && shmemg_n_pes() == job.npes);
    EXPECT(shmemg_ptr(job.words, job.me) == job.words);
    EXPECT(shmemg_ptr(job.failed, job.me) == nullptr);
    for (int pe = 0; pe < job.npes; pe++) {
        unsigned char *there = (unsigned char *)shmemg_ctx_ptr(job.ctx, job.outbox + 5, pe);
        EXPECT(there ? *there == pattern(pe, 5) : pe != job.me);
        EXPECT(pe == job.me || !!there == (mapped >> pe & 1));
    }
}

/* A bit for each. */
static uint64_t mapped_pes(const std::string &reach) {
    uint64_t bits = 0;
    for (int pe = 0; pe < npes; pe++) {
        bool is_near = shmem_team_translate_pe(SHMEM_TEAM_WORLD, pe, SHMEM_TEAM_SHARED) >= 0;
        bits |= uint64_t(reach == "mapped" || (reach == "mixed" && is_near)) << pe;
    }
    return bits;
}

int main(int argc, char **argv) {
    start();
    CHECK(argc >= 3);
    shmemx_kind_args_t device = {};
    SUCCEEDS(shmemx_kind_create(argv[1], &device, 0, &kind));
    SUCCEEDS(shmemx_space_create(SHMEM_TEAM_WORLD, kind, 2 * MIB, &space));
    job.me = me, job.npes = npes, job.left = left, job.right = right;
    job.inbox = (unsigned char *)shmemx_space_align(space, 256, AREA);
    job.outbox = (unsigned char *)shmemx_space_align(space, 256, AREA);
    job.words = (uint64_t *)shmemx_space_malloc(space, WORDS * sizeof(uint64_t));
    CHECK(job.inbox && job.outbox && job.words);
    const int none = 0;
    SUCCEEDS(shmemx_kind_alloc(kind, sizeof none, (void **)&job.failed));
    SUCCEEDS(shmemx_memcpy(job.failed, &none, sizeof none));
    SUCCEEDS(shmemg_ctx_create(space, &job.ctx));
    SUCCEEDS(shmemg_ctx_set_default(job.ctx));

    wipe();
    RUN(find_peers, 1, 1, mapped_pes(argv[2]));
    int count = 0;
    for (auto &test : tests()) {
        if (argc > 3 ? test.first != argv[3] : test.first.find("mistake") == 0)
            continue;
        wipe();
        test.second();
        count++;
        if (me == 0)
            printf("ok %s\n", test.first.c_str()), fflush(stdout);
    }
    CHECK(count > 0);
    /* The context and the space are left for it to end. */
    return finish();
}
