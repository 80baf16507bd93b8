/* Contexts, stream-ordered calls and mistakes. Like the other files, it uses the default context.
 */
#include "../support/kernels.h"

static __global__ void greet(Job job, shmemg_ctx_t ctx, uint64_t *word, uint64_t value) {
    int pe = shmemg_ctx_my_pe(ctx), count = shmemg_ctx_n_pes(ctx);
    uint64_t on_default = tickets(job.ctx);
    shmemg_ctx_uint64_p(ctx, word, value + pe, (pe + 1) % count);
    shmemg_ctx_barrier_all(ctx);
    EXPECT(*word == value + (pe + count - 1) % count);
    EXPECT(tickets(job.ctx) == on_default);
}

static __global__ void has_rank(Job job, int pe) { EXPECT(shmemg_my_pe() == pe); }

TEST(contexts_have_their_own_queues_and_teams) {
    shmemg_ctx_t second, reversed;
    shmemx_space_t other;
    shmem_team_t team = split(SHMEM_TEAM_WORLD, job.npes - 1, -1, job.npes);
    SUCCEEDS(shmemx_space_create(team, kind, MIB, &other));
    uint64_t *word = (uint64_t *)shmemx_space_calloc(other, 1, sizeof *word);
    SUCCEEDS(shmemg_ctx_create(space, &second));
    SUCCEEDS(shmemg_ctx_create(other, &reversed));
    RUN(greet, 1, 1, second, job.words, 100);
    RUN(greet, 1, 1, reversed, word, 200);
    SUCCEEDS(shmemg_ctx_set_default(reversed));
    RUN(has_rank, 1, 1, job.npes - 1 - job.me);
    SUCCEEDS(shmemg_ctx_set_default(job.ctx));
    RUN(has_rank, 1, 1, job.me);

    SUCCEEDS(shmemg_ctx_destroy(second));
    SUCCEEDS(shmemx_space_destroy(other));
    for (shmemg_ctx_t gone : {second, reversed}) {
        CHECK(shmemg_ctx_destroy(gone) == SHMEMX_ERR_ARGUMENT);
        CHECK(shmemg_ctx_set_default(gone) == SHMEMX_ERR_ARGUMENT);
    }
    shmem_team_destroy(team);
}

static __global__ void leave_in_queue(Job job, shmemg_ctx_t ctx) {
    shmemg_ctx_putmem_nbi(ctx, job.inbox, job.outbox, AREA, job.right);
}

static __global__ void has_arrived(Job job, size_t from, size_t to, int pe) {
    for (size_t at = from + threadIdx.x; at < to; at += blockDim.x)
        EXPECT(job.inbox[at] == pattern(pe, at));
}

TEST(destroying_a_context_completes_its_work) {
    shmemg_ctx_t ctx;
    SUCCEEDS(shmemg_ctx_create(space, &ctx));
    RUN(leave_in_queue, 1, 1, ctx);
    SUCCEEDS(shmemg_ctx_destroy(ctx));
    RUN(has_arrived, 1, 64, 0, AREA, job.left);
}

static bool error_has(const char *text) { return strstr(shmemx_last_error(), text); }

TEST(one_members_refusal_is_everyones) {
    shmemg_ctx_t ctx;
    bool is_odd = job.me == job.npes - 1;
    CHECK(oxshmem_gpu_create(space, OXSHMEM_GPU_LAYOUT + is_odd, &ctx, sizeof ctx) !=
          SHMEMX_SUCCESS);
    CHECK(error_has("version 3") && error_has("compile it again"));
    CHECK(shmemg_ctx_create(space, is_odd ? nullptr : &ctx) != SHMEMX_SUCCESS && error_has("NULL"));
    CHECK(shmemg_ctx_create(SHMEMX_SPACE_INVALID, &ctx) == SHMEMX_ERR_ARGUMENT);

    shmemx_space_t mixed;
    SUCCEEDS(shmemx_space_create(SHMEM_TEAM_WORLD, is_odd ? SHMEMX_KIND_HOST : kind, MIB, &mixed));
    CHECK(shmemg_ctx_create(mixed, &ctx) != SHMEMX_SUCCESS && error_has("host memory"));
    SUCCEEDS(shmemx_space_destroy(mixed));
}

TEST(a_file_of_another_version_is_refused) {
    oxshmem_gpu_setter_t setter = [](const void *) { return "it was called"; };
    shmemg_ctx_t ctx;
    SUCCEEDS(shmemg_ctx_create(space, &ctx));
    SUCCEEDS(shmemg_ctx_set_default(ctx));
    SUCCEEDS(shmemg_ctx_destroy(ctx));
    oxshmem_gpu_add_file(setter, OXSHMEM_GPU_LAYOUT + 1, "later.cu");
    CHECK(shmemg_ctx_set_default(job.ctx) == SHMEMX_ERR_ARGUMENT && error_has("later.cu"));
    oxshmem_gpu_remove_file(setter);
    SUCCEEDS(shmemg_ctx_set_default(job.ctx));
}

TEST(stream_calls_take_effect_in_order) {
    const size_t part = 70001;
    shmemg_stream_t stream = 0;
    /* A kernel's first launch may wait for those that are running. */
    RUN(has_arrived, 1, 64, 0, 0, 0);
    shmemg_putmem_signal_on_stream(job.ctx, job.inbox, job.outbox, part, job.words, 5,
                                   SHMEM_SIGNAL_SET, job.right, stream);
    shmemg_signal_wait_until_on_stream(job.ctx, job.words, SHMEM_CMP_EQ, 5, stream);
    LAUNCH(has_arrived, 1, 64, job, 0, part, job.left);
    shmemg_putmem_on_stream(job.ctx, job.inbox + part, job.outbox + part, part, job.right, stream);
    shmemg_barrier_all_on_stream(job.ctx, stream);
    LAUNCH(has_arrived, 1, 64, job, part, 2 * part, job.left);
    shmemg_getmem_on_stream(job.ctx, job.inbox + 2 * part, job.outbox + 2 * part, part, job.right,
                            stream);
    shmemg_getmem_on_stream(job.ctx, nullptr, nullptr, 0, job.right, stream);
    shmemg_quiet_on_stream(job.ctx, stream);
    RUN(has_arrived, 1, 64, 2 * part, 3 * part, job.right);
}

enum Blunder { PE, ADDRESS, LENGTH, ALIGNMENT, COMPARISON, SIGNAL, LOCAL_BUFFER, TEAM, ROOT, BUFFER, STRIDE, VERSION };

/* The other PEs wait for what never comes. */
static __global__ void blunder(Job job, Blunder which, shmem_team_t team = SHMEM_TEAM_WORLD) {
    if (grid_rank() != 37)
        return;
    if (job.me > 0)
        shmemg_signal_wait_until(job.words, SHMEM_CMP_EQ, 1);
    else if (which == PE)
        shmemg_uint64_p(job.words, 1, -3);
    else if (which == ADDRESS)
        shmemg_putmem((void *)0x1230, job.outbox, 8, job.right);
    else if (which == LENGTH)
        shmemg_uint64_get(job.words, job.words, (size_t)1 << 61, job.right);
    else if (which == ALIGNMENT)
        shmemg_int_atomic_inc((int *)(job.inbox + 2), job.right);
    else if (which == COMPARISON)
        shmemg_uint64_wait_until(job.words, 99, 0);
    else if (which == SIGNAL)
        shmemg_putmem_signal(nullptr, nullptr, 0, job.words, 1, 42, job.right);
    else if (which == LOCAL_BUFFER)
        shmemg_putmem(job.inbox, job.failed, AREA, job.right);
    else if (which == TEAM)
        shmemg_team_sync(team);
    else if (which == ROOT)
        shmemg_broadcastmem(team, job.inbox, job.outbox, 8, job.npes);
    else if (which == BUFFER)
        shmemg_int_sum_reduce(team, (int *)0x1230, (int *)job.outbox, 2);
    else if (which == STRIDE)
        shmemg_uint64_iput(job.words, job.words, 1 << 30, 1, 3, job.right);
    else
        job.ctx._layout++, shmemg_ctx_quiet(job.ctx);
}

TEST(mistake_pe) { RUN(blunder, 2, 32, PE); }
TEST(mistake_address) { RUN(blunder, 2, 32, ADDRESS); }
TEST(mistake_length) { RUN(blunder, 2, 32, LENGTH); }
TEST(mistake_alignment) { RUN(blunder, 2, 32, ALIGNMENT); }
TEST(mistake_comparison) { RUN(blunder, 2, 32, COMPARISON); }
TEST(mistake_signal) { RUN(blunder, 2, 32, SIGNAL); }
/* Only a proxy notices this one. */
TEST(mistake_local_buffer) { RUN(blunder, 2, 32, LOCAL_BUFFER); }
TEST(mistake_no_team) { RUN(blunder, 2, 32, TEAM, SHMEM_TEAM_INVALID); }
TEST(mistake_old_team) {
    shmem_team_t team = split(SHMEM_TEAM_WORLD, 0, 1, job.npes);
    shmem_team_destroy(team);
    split(SHMEM_TEAM_WORLD, 0, 1, job.npes);
    RUN(blunder, 2, 32, TEAM, team);
}
TEST(mistake_root) { RUN(blunder, 2, 32, ROOT); }
TEST(mistake_buffer) { RUN(blunder, 2, 32, BUFFER); }
TEST(mistake_stride) { RUN(blunder, 2, 32, STRIDE); }
TEST(mistake_version) { RUN(blunder, 2, 32, VERSION); }
