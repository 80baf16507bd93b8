/* Collectives: short ones beside NVSHMEM's, and long ones beside a kernel that only moves the bytes. */
#include "timing.h"

static const char *const names[] = {"barrier", "ping-pong",      "broadcast", "fcollect", "alltoall",
                                    "sum",     "reduce-scatter", "collect",   "scan"};

static void finish() { check(cudaStreamSynchronize(0)); }

/* Microseconds for one of so many calls. */
static std::vector<double> together(std::vector<Launch> works, int calls) {
    for (Launch &work : works)
        work = [work] { work(), finish(); };
    std::vector<double> us = by_the_clock(works, shmem_barrier_all);
    for (double &it : us)
        it /= calls;
    return us;
}

static Launch repeated(int calls, Launch work) {
    return [=] {
        for (int i = 0; i < calls; i++)
            work();
    };
}

static __global__ void set(float *values, size_t count, float value) {
    for (size_t at = blockIdx.x * blockDim.x + threadIdx.x; at < count; at += gridDim.x * blockDim.x)
        values[at] = value;
}

/* A PE's source is all its number plus 1, and the bytes before its dest are zero. */
static Call call_of(Contender it, Joint joint, size_t bytes) {
    Call call = {joint, (float *)(it.dest + 512), (const float *)it.source, bytes / sizeof(float)};
    set<<<256, 256>>>((float *)it.source, call.count * (joint == EXCHANGE || joint == SUM_SCATTER ? shmem_n_pes() : 1), shmem_my_pe() + 1);
    set<<<256, 256>>>((float *)it.dest, 128 + call.count, 0);
    finish();
    shmem_barrier_all();
    return call;
}

/* A fast wrong result must not count. */
static void check_result(Call it) {
    const int n_pes = shmem_n_pes(), last = it.joint == INSCAN ? shmem_my_pe() + 1 : n_pes;
    const bool gathers = it.joint == GATHER || it.joint == COLLECT || it.joint == EXCHANGE;
    float found;
    if (it.joint < BROADCAST)
        return;
    check(cudaMemcpy(&found, it.dest + it.count * (gathers ? n_pes : 1) - 1, sizeof found, cudaMemcpyDeviceToHost));
    require(found == (it.joint == BROADCAST ? 1 : gathers ? n_pes : last * (last + 1) / 2), "a result is wrong");
}

#define SAY(...) (shmem_my_pe() == 0 ? printf(__VA_ARGS__), fflush(stdout) : 0)

/* Each library has the block size that suits it best. */
static void measure_short(Contender ours, Contender theirs, Joint joint, size_t bytes) {
    const int calls = 200;
    const Call own = call_of(ours, joint, bytes), other = call_of(theirs, joint, bytes);
    double best[2] = {1e9, 1e9};
    for (int threads : {32, 256, 1024}) {
        threads = joint < BROADCAST && threads == 1024 ? 1 : threads;
        std::vector<double> us = together({[=] { ours.by_block(own, threads, calls); },
                                           [=] { theirs.by_block(other, threads, calls); }}, calls);
        best[0] = std::min(best[0], us[0]), best[1] = std::min(best[1], us[1]);
    }
    check_result(own);
    SAY("%-15s %5zu %8.2f %8.2f %6.2f", names[joint], bytes, best[0], best[1], best[1] / best[0]);
    if (joint != PING_PONG) {
        call_of(ours, joint, bytes);
        std::vector<double> us = together({repeated(calls, [=] { ours.on_stream(own); }),
                                           repeated(calls, [=] { theirs.on_stream(other); })}, calls);
        check_result(own);
        SAY(" | %8.2f %8.2f %6.2f", us[0], us[1], us[1] / us[0]);
    }
    SAY("\n");
}

struct Peers {
    float4 *dests[MOST_PES];
    const float4 *sources[MOST_PES];
    /* An index that is not constant would copy the lists to every thread's stack. */
    float4 *dest;
    const float4 *source;
};

/* One PE's part of the least reading and writing that the collective takes. It waits for nobody. */
template <Joint JOINT, int PES> static __global__ void plain(Peers peers, int pe, size_t count) {
    const bool shares = JOINT == BROADCAST || JOINT == SUM || JOINT == INSCAN;
    const size_t own = shares ? count / PES : count;
    for (size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < own; i += gridDim.x * blockDim.x) {
        const size_t at = pe * own + i;
        float4 values[PES];
        for (int k = 0; k < PES; k++)
            values[k] = JOINT == EXCHANGE  ? peers.source[k * count + i]
                        : JOINT == BROADCAST ? peers.sources[0][at]
                        : JOINT == GATHER  ? peers.source[i]
                                             : peers.sources[k][at];
        for (int k = 1; k < PES && JOINT >= SUM; k++)
            values[k].x += values[k - 1].x, values[k].y += values[k - 1].y,
                values[k].z += values[k - 1].z, values[k].w += values[k - 1].w;
        for (int k = 0; k < PES && JOINT != SUM_SCATTER; k++)
            peers.dests[k][at] = values[JOINT == SUM ? PES - 1 : k];
        if (JOINT == SUM_SCATTER)
            peers.dest[i] = values[PES - 1];
    }
}

template <int PES> static Launch plain_kernel(Call it) {
    Peers peers = {{}, {}, (float4 *)it.dest, (const float4 *)it.source};
    for (int pe = 0; pe < PES; pe++)
        peers.dests[pe] = (float4 *)shmem_ptr(it.dest, pe), peers.sources[pe] = (float4 *)shmem_ptr(it.source, pe);
    void (*const kernels[])(Peers, int, size_t) = {
        plain<BROADCAST, PES>,   plain<GATHER, PES>, plain<EXCHANGE, PES>, plain<SUM, PES>,
        plain<SUM_SCATTER, PES>, plain<GATHER, PES>, plain<INSCAN, PES>};
    auto kernel = kernels[it.joint - BROADCAST];
    return [=] { kernel<<<2048 / PES, 256>>>(peers, shmem_my_pe(), it.count / 4); };
}

static void from_the_host(Call it) {
    int (*const routines[])(shmem_team_t, float *, const float *, size_t) = {
        shmem_float_fcollect, shmem_float_alltoall, shmem_float_sum_reduce,
        shmemx_float_sum_reduce_scatter, shmem_float_collect, shmem_float_sum_inscan};
    if (it.joint == BROADCAST)
        shmem_float_broadcast(SHMEM_TEAM_WORLD, it.dest, it.source, it.count, 0);
    else
        routines[it.joint - GATHER](SHMEM_TEAM_WORLD, it.dest, it.source, it.count);
}

/* A result is of use once the host has waited for the kernel, and for a plain one for all PEs'. */
static void measure_long(Contender ours, Joint joint, size_t bytes) {
    const int calls = bytes > MIB ? 4 : 40;
    const Call call = call_of(ours, joint, bytes);
    const Launch floor = shmem_n_pes() == 2 ? plain_kernel<2>(call) : plain_kernel<8>(call);
    for (Launch first : std::vector<Launch>{[=] { ours.on_stream(call); }, [=] { from_the_host(call); }, floor}) {
        call_of(ours, joint, bytes);
        first(), finish(), shmem_barrier_all();
        check_result(call);
    }
    std::vector<double> us = together({
        repeated(calls, [=] { floor(), finish(), shmem_sync_all(); }),
        repeated(calls, [=] { ours.on_stream(call), finish(); }),
        repeated(calls, [=] { from_the_host(call); }),
        [=] { repeated(calls, floor)(), finish(), shmem_sync_all(); },
        repeated(calls, [=] { ours.on_stream(call); })}, calls);
    SAY("%-15s %5zu %8.1f %8.1f %6.2f %8.1f %6.2f | %8.1f %8.1f %6.2f\n", names[joint], bytes / MIB, us[0], us[1],
        us[1] / us[0], us[2], us[2] / us[0], us[3], us[4], us[4] / us[3]);
}

void measure_together(Contender ours, Contender theirs) {
    const int n_pes = shmem_n_pes();
    SAY("%d PEs, in us. By a block, then on a stream: oxshmem, NVSHMEM, times as fast\n", n_pes);
    measure_short(ours, theirs, BARRIER, 0);
    measure_short(ours, theirs, PING_PONG, 8);
    for (Joint joint : {BROADCAST, GATHER, EXCHANGE, SUM, SUM_SCATTER})
        for (size_t bytes : {32, 4096})
            measure_short(ours, theirs, joint, bytes);
    if (n_pes != 2 && n_pes != 8)
        return;
    SAY("MiB. Each awaited: a plain kernel; on a stream, times as long; from the host, times as long. "
        "Back to back: a plain kernel; on a stream, times as long\n");
    for (Joint joint : {BROADCAST, GATHER, COLLECT, EXCHANGE, SUM, SUM_SCATTER, INSCAN}) {
        bool is_whole = joint == BROADCAST || joint == SUM || joint == INSCAN;
        for (size_t bytes : {MIB, 64 * MIB / (is_whole ? 1 : n_pes)})
            measure_long(ours, joint, bytes);
    }
}

void measure_ping_pong(Contender ours) {
    const int calls = 20;
    const Call call = call_of(ours, PING_PONG, 8);
    double us = together({[=] { ours.by_block(call, 1, calls); }}, calls)[0];
    SAY("%-24s %6s %11.1f\n", "ping-pong", "us", us);
}
