/*
 * What CUDA programs do beside the library, on a real GPU and two PEs: `habits CASE`. The programs
 * in ../vendors do the same on the doubles.
 */
#include <shmemg.h>

#include <string>
#include <vector>

#include "../support/kinds.h"

#define CUDA(call) CHECK((call) == cudaSuccess)

enum { SIZE = 1 << 20 };

static shmemx_kind_t kind;
static uint64_t *signal_word;
static char *block;

static __global__ void await(uint64_t *word, uint64_t value) {
    shmemg_signal_wait_until(word, SHMEM_CMP_GE, value);
}
static __global__ void count(long *launches) { atomicAdd((unsigned long long *)launches, 1); }

static cudaStream_t new_stream() {
    cudaStream_t stream;
    CUDA(cudaStreamCreate(&stream));
    return stream;
}

static void managed_memory() {
    static char on_host[SIZE];
    char *managed;
    CUDA(cudaMallocManaged(&managed, SIZE));
    fill(on_host, me, SIZE);
    fill(block, me + 2, SIZE);
    shmem_barrier_all();
    for (size_t len : {1, 4, 8, 24, 4096, (int)SIZE}) {
        shmem_getmem(managed, on_host, len, right);
        CHECK(memcmp(managed, pattern(right, len), len) == 0);
        shmem_getmem(managed, block, len, right);
        CHECK(memcmp(managed, pattern(right + 2, len), len) == 0);
    }

    shmemx_segment_t segment;
    shmemx_space_t space;
    OK(shmemx_segment_create(kind, managed, SIZE, &segment));
    OK(shmemx_space_create_from(SHMEM_TEAM_WORLD, segment, &space));
    long *word = (long *)zeros_in(space, sizeof *word);
    shmem_long_atomic_set(word, me + 5, right);
    CHECK(shmem_long_atomic_fetch_inc(word, right) == me + 5);
    shmem_barrier_all();
    CHECK(*word == left + 6);
}

static void graph_capture() {
    cudaStream_t stream = new_stream();
    cudaGraph_t graph;
    cudaGraphExec_t runnable;
    long *launches = (long *)memory_of(kind, sizeof *launches);
    poke(launches, 0);
    CUDA(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    count<<<1, 1, 0, stream>>>(launches);
    shmem_sync_all();
    for (uint64_t done = 0; done < 10; done++)
        CHECK(shmem_uint64_atomic_fetch_inc(signal_word, right) == done);
    shmem_putmem(block, pattern(me, SIZE), SIZE, right);
    shmem_barrier_all();
    CHECK(holds(block, left, SIZE));
    count<<<1, 1, 0, stream>>>(launches);
    CUDA(cudaStreamEndCapture(stream, &graph));

    CHECK(peek(launches) == 0);
    CUDA(cudaGraphInstantiateWithFlags(&runnable, graph, 0));
    CUDA(cudaGraphLaunch(runnable, stream));
    CUDA(cudaStreamSynchronize(stream));
    CHECK(peek(launches) == 2);
}

/*
 * Each of PE 1's streams has a kernel that waits for PE 0's signal, and another behind it. With
 * `is_mutual`, so have PE 0's for PE 1's.
 */
static void behind_waiters(size_t n_streams, int how, bool is_mutual) {
    bool waits = is_mutual || me == 1, sends = is_mutual || me == 0;
    std::vector<cudaStream_t> streams(n_streams);
    long *launches = (long *)memory_of(kind, sizeof *launches);
    for (cudaStream_t &stream : streams)
        stream = new_stream();
    /* Loading a kernel would wait for the waiter. */
    count<<<1, 1>>>(launches);
    CUDA(cudaDeviceSynchronize());
    uint64_t round = 0;
    for (size_t len : {3, 4, 6, 8, 12, 24, 100, 4097, 24 << 10, 64 << 10, 300001, (int)SIZE}) {
        /* The library's stream has then run a kernel last. */
        shmem_uint64_atomic_fetch_add(signal_word, 0, right);
        shmem_barrier_all();
        round++;
        if (waits) {
            for (cudaStream_t stream : streams)
                await<<<1, 1, 0, stream>>>(signal_word, round);
            for (cudaStream_t stream : streams)
                count<<<1, 1, 0, stream>>>(launches);
        }
        shmem_sync_all();
        if (sends)
            shmem_putmem_signal(block, pattern(len, len), len, signal_word,
                                how == SHMEM_SIGNAL_SET ? round : 1, how, right);
        CUDA(cudaDeviceSynchronize());
        CHECK(!waits || holds(block, len, len));
    }
}

int main(int argc, char **argv) {
    shmemg_ctx_t ctx;
    start();
    CHECK(argc == 2 && npes == 2);
    kind = own_kind();
    int device;
    OK(shmemx_kind_get_device(kind, &device));
    CUDA(cudaSetDevice(device));
    shmemx_space_t space = new_space(SHMEM_TEAM_WORLD, kind, 2 * SIZE);
    signal_word = (uint64_t *)zeros_in(space, sizeof *signal_word);
    block = (char *)zeros_in(space, SIZE);
    OK(shmemg_ctx_create(space, &ctx));
    OK(shmemg_ctx_set_default(ctx));

    std::string name = argv[1];
    if (name == "managed")
        managed_memory();
    else if (name == "capture")
        graph_capture();
    else if (name == "waiter")
        behind_waiters(1, SHMEM_SIGNAL_SET, true);
    else if (name == "many_waiters")
        behind_waiters(40, SHMEM_SIGNAL_SET, false);
    else if (name == "waiter_for_a_sum")
        behind_waiters(1, SHMEM_SIGNAL_ADD, false);
    else
        CHECK(!"the case exists");
    return finish();
}
