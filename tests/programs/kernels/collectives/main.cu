/*
 * Collectives on device memory against the CPU: `collectives FORM[,FORM...] [BYTES]`.
 *
 * It tries every row, or as TEST_DIVISOR says a sample, at random lengths and alignments, in batches
 * on teams that overlap. With BYTES it tries each operation once, with about so many from a member.
 */
#include <vector>

#include "../../support/driver.h"
#include "../../support/launch.h"
#include "reference.h"

static const char *const form_names[] = {"host", "stream", "graph", "thread", "warp", "block"};
enum { GUARD = 0x5a, LONGEST = 36000 };

static shmemg_ctx_t ctx;
static void *stream;
static char *area;

struct Team {
    shmem_team_t handle;
    int first, stride, size;

    Team(int first, int stride, int size)
        : handle(split(SHMEM_TEAM_WORLD, first, stride, size)), first(first), stride(stride), size(size) {}
    Team() : handle(SHMEM_TEAM_WORLD), first(0), stride(1), size(npes) {}
};
static std::vector<Team> teams;

/* All PEs draw the same. */
static uint64_t below(uint64_t limit) {
    static uint64_t draws;
    return noise(7, draws++) % limit;
}

/* A call as all PEs know it. Its buffers are offsets in the area. */
struct Plan {
    int row, root;
    Team team;
    size_t count, dest, source, dest_len;
    ptrdiff_t dest_stride = 1, source_stride = 1;
    bool is_in_place;

    Plan(int number, size_t bytes, size_t &used) : row(number), team(teams[below(teams.size())]) {
        const Row &it = rows[row];
        root = below(team.size);
        if (it.is("alltoalls"))
            dest_stride += below(3), source_stride += below(3), bytes /= 5;
        count = bytes / it.size;
        bool gives_each = it.is("alltoall") || it.has("scatter"), hears_each = it.is("alltoall") || it.has("collect");
        dest_len = count * it.size * dest_stride * (hears_each ? team.size : 1);
        size_t source_len = count * it.size * source_stride * (gives_each ? team.size : 1);
        is_in_place = !hears_each && below(3) == 0;
        /* Half the calls are aligned for vectors. */
        size_t step = below(2) ? 16 : it.family == COMPLEX ? it.size / 2 : it.size;
        auto take = [&](size_t len) {
            size_t start = (used + 32) / 16 * 16 + below(16) * step;
            return used = start + len, start;
        };
        source = take(source_len);
        dest = is_in_place ? source : take(dest_len);
    }

    /* In a collect some give less, or nothing. */
    size_t count_of(int rank) const {
        return rows[row].is("collect") ? count * (noise(source, rank) % 4) / 3 : count;
    }

    size_t dest_of(int rank) const {
        return dest + (is_in_place && rows[row].has("scatter") ? rank * dest_len : 0);
    }

    Case arguments(int rank) const {
        return {row, root, team.handle, area + dest_of(rank), area + source, count_of(rank), dest_stride, source_stride};
    }

    /* Writes a member's source into both images, and its result into the second. */
    void predict(int rank, uint64_t seed, bool is_small, char *before, char *after) const {
        const Row &it = rows[row];
        const Arithmetic math(it);
        auto given = [&](int member, size_t index) {
            return math.random(noise(seed + source * 1024 + member, index), is_small);
        };
        const bool is_exchange = it.is("alltoall"), scatters = it.has("scatter");
        for (size_t i = 0; i < count * (is_exchange || scatters ? team.size : 1); i++)
            for (char *image : {before, after})
                math.write(image + source + i * source_stride * it.size, given(rank, i));

        size_t filled = 0;
        auto emit = [&](Value value) { math.write(after + dest_of(rank) + filled++ * dest_stride * it.size, value); };
        const size_t first = is_exchange || scatters ? rank * count : 0;
        if (it.reduces()) {
            int members = it.has("inscan") ? rank + 1 : it.has("exscan") ? rank : team.size;
            for (size_t i = first; i < first + count; i++) {
                Value sum = {};
                for (int member = 0; member < members; member++)
                    sum = member ? math.combined(sum, given(member, i)) : given(0, i);
                emit(sum);
            }
        } else {
            for (int member = 0; member < team.size; member++)
                for (size_t i = 0, end = it.is("broadcast") && member != root ? 0 : count_of(member); i < end; i++)
                    emit(given(member, first + i));
        }
    }
};

/* The standard has no 16-bit types, and the extensions move them as they would any other. */
static void call_from_the_host(const Case &it) {
    const Row &row = rows[it.row];
    bool is_short = row.family == HALF || row.family == BRAIN;
    std::string name = (row.reduces() && (is_short || row.has("scatter")) ? "shmemx_" : "shmem_") +
                       (is_short && !row.reduces() ? "uint16" : row.type) + "_" + row.operation;
    void *function = dlsym(RTLD_DEFAULT, name.c_str());
    check(function != nullptr, __func__, __LINE__, name.c_str());
#define AS(...) ((int (*)(shmem_team_t, void *, const void *, __VA_ARGS__))function)
    if (row.is("alltoalls"))
        CHECK(AS(ptrdiff_t, ptrdiff_t, size_t)(it.team, it.dest, it.source, it.dest_stride, it.source_stride, it.count) == 0);
    else if (row.is("broadcast"))
        CHECK(AS(size_t, int)(it.team, it.dest, it.source, it.count, it.root) == 0);
    else
        CHECK(AS(size_t)(it.team, it.dest, it.source, it.count) == 0);
}

#define ENQUEUE(OP, arguments, NAME, T)                                                            \
    case ROW_##NAME##_##OP:                                                                        \
        return shmemg_##NAME##_##OP##_on_stream(ctx, it.team, (T *)it.dest, (const T *)it.source,  \
                                                SPREAD arguments, stream);
#define ENQUEUES(NAME, T, CLASS, OPERATIONS) OPERATIONS(ENQUEUE, NAME, T)
static int enqueue(const Case &it) {
    switch (it.row) { TYPES(ENQUEUES) }
    return -1;
}

static void make_calls(Form form, const Batch &batch) {
    for (int i = 0; i < batch.count && form < THREAD; i++)
        form == HOST ? call_from_the_host(batch.cases[i]) : CHECK(enqueue(batch.cases[i]) == 0);
    if (form >= THREAD)
        start_in_a_kernel(form, ctx, batch);
}

static void try_batch(Form form, const std::vector<Plan> &plans, size_t used) {
    Batch batch = {};
    for (const Plan &plan : plans)
        if (plan.team.handle != SHMEM_TEAM_INVALID)
            batch.cases[batch.count++] = plan.arguments(shmem_team_my_pe(plan.team.handle));
    void *graph = nullptr;
    if (form == GRAPH) {
        begin_capture(stream);
        make_calls(form, batch);
        graph = end_capture(stream);
    }
    /* Unless kernels do a host call, it rounds at each step. */
    bool is_small = form == HOST && !getenv("TEST_ALL_MAPPED");
    for (int replay = 0; replay < (graph ? 2 : 1); replay++) {
        std::vector<char> before(used + 64, GUARD), after = before, found = before;
        uint64_t seed = below(1ull << 60);
        for (const Plan &plan : plans)
            if (plan.team.handle != SHMEM_TEAM_INVALID)
                plan.predict(shmem_team_my_pe(plan.team.handle), seed, is_small, before.data(), after.data());
        OK(shmemx_memcpy(area, before.data(), before.size()));
        shmem_barrier_all();
        /* Now and then a member is so late that some blocks of the others' grids give up. */
        usleep(below(4 * npes) == (uint64_t)me && form != HOST ? 300 + seed % 3000 : 0);
        graph ? launch_graph(graph, stream) : make_calls(form, batch);
        const char *error = form >= THREAD ? synchronize() : (finish_stream(stream), nullptr);
        check(!error, __func__, __LINE__, error);
        /* With no barrier: a member's result is complete once its own call is. */
        OK(shmemx_memcpy(found.data(), area, found.size()));

        for (int i = 0; i < batch.count; i++)
            for (char *image : {after.data(), found.data()}) {
                const Case &it = batch.cases[i];
                Arithmetic(rows[it.row]).drop_signs_of_zeros(image + (it.dest - area), it.count * rows[it.row].size);
            }
        if (memcmp(found.data(), after.data(), found.size()) == 0)
            continue;
        size_t at = std::mismatch(found.begin(), found.end(), after.begin()).first - found.begin();
        for (const Plan &it : plans)
            fprintf(stderr, "%s %s_%s of %zu from %zu to %zu, team %d:%d:%d, root %d\n", form_names[form],
                    rows[it.row].type.c_str(), rows[it.row].operation.c_str(), it.count, it.source, it.dest,
                    it.team.first, it.team.stride, it.team.size, it.root);
        fprintf(stderr, "byte %zu is %#hhx, and not %#hhx\n", at, found[at], after[at]);
        CHECK(!"the results are the reference's");
    }
    if (graph)
        destroy_graph(graph);
}

/* None, a few, about the most that inboxes take, or more. */
static size_t random_bytes() {
    static const size_t limits[] = {20, 70, 70, 600, 3000, 9000, 9000, LONGEST};
    size_t limit = limits[below(LENGTH(limits))];
    return limit == 9000 ? 8192 - 32 + below(64) : below(limit);
}

static void try_every_row(Form form) {
    /* The stride is prime to the number of rows. */
    for (int done = 0, first = below(ROWS); done < rounds(ROWS);) {
        std::vector<Plan> plans;
        size_t used = 0;
        while (plans.size() < Batch::MOST)
            plans.emplace_back((first + 7919 * done++) % ROWS, random_bytes(), used);
        try_batch(form, plans, used);
        /* Another team takes its slot. */
        if (below(8) == 0) {
            shmem_team_destroy(teams.back().handle);
            int start = below(npes);
            teams.back() = Team(start, 1, 1 + below(npes - start));
        }
    }
}

static void try_long_calls(Form form, size_t bytes) {
    teams.resize(2);
    for (int row : {ROW_uchar_broadcast, ROW_long_fcollect, ROW_int_collect, ROW_double_alltoall,
                    ROW_float_sum_reduce, ROW_half_sum_reduce, ROW_long_max_reduce_scatter,
                    ROW_double_sum_inscan, ROW_long_sum_exscan}) {
        size_t used = 0;
        Plan plan(row, bytes + below(5000), used);
        try_batch(form, {plan}, used);
    }
}

int main(int argc, char **argv) {
    start();
    CHECK(argc >= 2);
    const size_t bytes = argc > 2 ? atol(argv[2]) : 0;
    const size_t room = 2 * npes * (bytes + Batch::MOST * LONGEST) + MIB;
    shmemx_kind_t kind = kind_of(class_of(me));
    shmemx_space_t space = new_space(SHMEM_TEAM_WORLD, kind, room + MIB);
    area = (char *)shmemx_space_align(space, 256, room);
    CHECK(area);
    /* Some teams are older than the context, and some newer. */
    teams = {Team(), Team(npes - 1, -1, npes), Team(0, 2, (npes + 1) / 2)};
    OK(shmemg_ctx_create(space, &ctx));
    teams.emplace_back(npes > 2, 1, npes - (npes > 2));
    teams.emplace_back(0, 1, npes);
    enter_device_of(kind);
    stream = new_stream();

    int tried = 0;
    for (int form = 0; form < FORMS; form++)
        if (strstr(argv[1], form_names[form]))
            tried++, bytes ? try_long_calls((Form)form, bytes) : try_every_row((Form)form);
    CHECK(tried > 0);
    destroy_stream(stream);
    return finish();
}
