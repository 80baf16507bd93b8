/*
 * Device calls of oxshmem and NVSHMEM in turns, in one job.
 *
 *   in_kernel mapped     two PEs, of which PE 1 stays off the GPU
 *   in_kernel queued     the same with no mapping, and then ping-pong
 *   in_kernel together   collectives, on PEs whose kernels run at the same time
 */
#include <string.h>

#include <thread>

#include "timing.h"

constexpr size_t WHOLE = 256 * MIB, SIZE = WHOLE + MIB;

/* The median seconds of each, timed by events, after a turn that does not count. */
static std::vector<double> in_turns(std::vector<Launch> launches) {
    cudaEvent_t start, stop;
    check(cudaEventCreate(&start));
    check(cudaEventCreate(&stop));
    std::vector<std::vector<float>> times(launches.size(), std::vector<float>(TURNS + 1));
    for (int turn = 0; turn <= TURNS; turn++) {
        for (size_t i = 0; i < launches.size(); i++) {
            check(cudaEventRecord(start));
            launches[i]();
            check(cudaGetLastError());
            check(cudaEventRecord(stop));
            check(cudaEventSynchronize(stop));
            check(cudaEventElapsedTime(&times[i][turn], start, stop));
        }
    }
    std::vector<double> medians;
    for (auto &all : times) {
        std::sort(all.begin() + 1, all.end());
        medians.push_back(all[1 + TURNS / 2] / 1e3);
    }
    return medians;
}

static Launch launch_of(Contender it, Load load) {
    return [=] { it.launch(load, it.dest, it.source + load.skew); };
}

static double groups(Load load) {
    return load.work <= BLOCK_PUT ? load.blocks : (double)load.blocks * load.threads;
}

static double figure(Load load, const char *unit, double seconds) {
    double calls = groups(load) * load.repeats;
    return !strcmp(unit, "GB/s")    ? calls * load.len / seconds / 1e9
           : !strcmp(unit, "Gop/s") ? calls / seconds / 1e9
           : !strcmp(unit, "kop/s") ? calls / seconds / 1e3
                                    : seconds / calls * 1e9;
}

struct Row {
    const char *name, *unit;
    Load load;
};

static __global__ void fill(char *source, size_t len) {
    for (size_t at = blockIdx.x * blockDim.x + threadIdx.x; at < len; at += gridDim.x * blockDim.x)
        source[at] = at * 131 + at / 251;
}

/* A fast wrong copy must not count. */
static void check_arrival(Contender ours, Load load) {
    size_t len = groups(load) * load.len;
    std::vector<char> sent(len), arrived(len);
    shmem_putmem(ours.dest, arrived.data(), len, 1);
    shmem_quiet();
    launch_of(ours, load)();
    check(cudaDeviceSynchronize());
    check(cudaMemcpy(sent.data(), ours.source + load.skew, len, cudaMemcpyDeviceToHost));
    shmem_getmem(arrived.data(), ours.dest, len, 1);
    require(sent == arrived, "a put did not arrive");
}

static void measure_mapped(Contender ours, Contender theirs) {
    const Row rows[] = {
        {"put by one warp", "GB/s", {WARP_PUT, 1, 32, 1, 64 * MIB, 0}},
        {"  from the cache", "GB/s", {WARP_PUT, 1, 32, 4, MIB, 0}},
        {"  and off by one byte", "GB/s", {WARP_PUT, 1, 32, 1, MIB, 1}},
        {"put by one block", "GB/s", {BLOCK_PUT, 1, 1024, 1, 64 * MIB, 0}},
        {"  from the cache", "GB/s", {BLOCK_PUT, 1, 1024, 8, 4 * MIB, 0}},
        {"  and off by one byte", "GB/s", {BLOCK_PUT, 1, 1024, 2, 4 * MIB, 1}},
        {"put by the grid", "GB/s", {BLOCK_PUT, 16384, 256, 1, WHOLE / 16384, 0}},
        {"  off by one byte", "GB/s", {BLOCK_PUT, 16384, 256, 1, WHOLE / 16384, 1}},
        {"256 B per thread", "GB/s", {THREAD_PUT, 4096, 256, 1, 256, 0}},
        {"16 B per thread", "GB/s", {THREAD_PUT, 65536, 256, 1, 16, 0}},
        {"fetch-add on one word", "Gop/s", {FETCH_ADD, 1056, 256, 32, 0, 0}},
        {"  by a computed index", "Gop/s", {INDEXED_ADD, 1056, 256, 32, 0, 0}},
        {"p + quiet", "ns", {P_QUIET, 1, 1, 2000, 0, 0}},
    };
    printf("%-24s %6s %9s %9s %7s %10s\n", "", "", "oxshmem", "NVSHMEM", "times", "CUDA copy");
    for (Row row : rows) {
        std::vector<Launch> launches = {launch_of(ours, row.load), launch_of(theirs, row.load)};
        if (groups(row.load) * row.load.len == WHOLE)
            launches.push_back([=] {
                check(cudaMemcpyAsync(ours.dest, ours.source, WHOLE, cudaMemcpyDeviceToDevice));
            });
        std::vector<double> seconds = in_turns(launches);
        printf("%-24s %6s %9.2f %9.2f %7.2f", row.name, row.unit,
               figure(row.load, row.unit, seconds[0]), figure(row.load, row.unit, seconds[1]),
               seconds[1] / seconds[0]);
        if (seconds.size() > 2)
            printf(" %10.2f (%.3f of it)", WHOLE / seconds[2] / 1e9, seconds[2] / seconds[0]);
        printf("\n");
        if (row.load.len)
            check_arrival(ours, row.load);
    }
}

static __global__ void copy_column(float *dest, const float *source, size_t stride) {
    size_t at = (blockIdx.x * blockDim.x + threadIdx.x) * stride;
    dest[at] = source[at];
}

static void measure_column(Contender ours) {
    const size_t count = 4096;
    float *dest = (float *)ours.dest, *there = (float *)shmem_ptr(dest, 1);
    const float *source = (const float *)ours.source;
    std::vector<double> us = by_the_clock({
        [=] { shmem_float_iput(dest, source, count, count, count, 1), shmem_quiet(); },
        [=] { copy_column<<<count / 256, 256>>>(there, source, count), check(cudaStreamSynchronize(0)); }});
    printf("a column of 4,096 floats from the host: %.1f us, and by a kernel %.1f (%.2f times as long)\n",
           us[0], us[1], us[0] / us[1]);
}

static __global__ void ping(volatile int *words, int count) {
    for (int i = 0, last = words[16]; i < count; i++) {
        words[0] = ++last;
        while (words[16] != last) {
        }
    }
}

static double bare_round_trip() {
    const int count = 1000;
    volatile int *words;
    check(cudaHostAlloc((void **)&words, 128, cudaHostAllocMapped));
    words[0] = words[16] = 0;
    std::thread echo([=] {
        while (words[16] != count * (TURNS + 1))
            words[16] = words[0];
    });
    double seconds = in_turns({[=] { ping<<<1, 1>>>(words, count); }})[0];
    echo.join();
    return seconds / count * 1e9;
}

static void measure_queued(Contender ours) {
    const Row rows[] = {
        {"p + quiet", "ns", {P_QUIET, 1, 1, 50, 0, 0}},
        {"g", "ns", {G, 1, 1, 50, 0, 0}},
        {"g, lanes apart", "kop/s", {G, 2, 256, 2, 0, 0}},
        {"p, lanes apart", "kop/s", {P_APART, 64, 256, 1, 0, 0}},
        {"p, lanes contiguous", "kop/s", {P_TOGETHER, 64, 256, 1, 0, 0}},
        {"1 MiB by each of 64", "GB/s", {BLOCK_PUT, 64, 256, 1, MIB, 0}},
    };
    for (Row row : rows) {
        double seconds = in_turns({launch_of(ours, row.load)})[0];
        printf("%-24s %6s %11.1f\n", row.name, row.unit, figure(row.load, row.unit, seconds));
    }
    check_arrival(ours, rows[5].load);
    double staged = by_the_clock({[=] { shmem_putmem(ours.dest, ours.source, 64 * MIB, 1), shmem_quiet(); }})[0];
    printf("%-24s %6s %11.1f\n", "the host's staged put", "GB/s", 64 * MIB / staged / 1e3);
    printf("%-24s %6s %11.1f\n", "bare round trip", "ns", bare_round_trip());
}

static void broadcast(void *bytes, size_t len) {
    void *shared = shmem_malloc(len);
    memcpy(shared, bytes, len);
    shmem_barrier_all();
    shmem_getmem(bytes, shared, len, 0);
    shmem_free(shared);
}

int main(int argc, char **argv) {
    shmem_init();
    const char *mode = argc == 2 ? argv[1] : "";
    const bool is_queued = !strcmp(mode, "queued"), is_joint = !strcmp(mode, "together");
    const int pe = shmem_my_pe(), n_pes = shmem_n_pes();
    require(is_joint ? n_pes >= 2 && n_pes <= MOST_PES : n_pes == 2 && (is_queued || !strcmp(mode, "mapped")),
            "usage: oshrun -n 2 in_kernel mapped|queued, or oshrun -n 2..8 in_kernel together");
    check(cudaSetDevice(0));
    Contender ours = start_oxshmem(SIZE);
    Contender theirs = is_queued ? ours : start_nvshmem(SIZE, pe, n_pes, broadcast);
    for (Contender it : {ours, theirs})
        fill<<<1024, 256>>>(it.source, SIZE);
    check(cudaDeviceSynchronize());
    shmem_barrier_all();
    if (is_joint)
        measure_together(ours, theirs);
    else if (pe == 0 && is_queued)
        measure_queued(ours);
    else if (pe == 0)
        measure_mapped(ours, theirs), measure_column(ours);
    shmem_barrier_all();
    is_queued ? measure_ping_pong(ours) : stop_nvshmem();
    shmem_finalize();
}
