/* usage: suite [FAMILY | mistake_NAME], on up to 4 PEs */
#include <dlfcn.h>

#include "harness.h"

Job job;
Stream stream;
static int failures;

void check(bool holds, const char *what, int line) {
    if (!holds && failures++ < 20)
        fprintf(stderr, "PE %d: false: %s (%d)\n", job.me, what, line);
}

#ifdef OXSHMEM_GPU_VENDOR
template <class... A> static void driver(const char *name, A... arguments) {
    void *function = dlsym(dlopen("libcuda.so.1", RTLD_NOW), name);
    check(((int (*)(A...))function)(arguments...) == 0, name, 0);
}
static void choose_device(int) {
    void *context;
    driver("cuInit", 0);
    driver("cuDevicePrimaryCtxRetain", &context, 0);
    driver("cuCtxPushCurrent_v2", context);
    driver("cuStreamCreate", &stream, 1);
}
void finish_stream() { driver("cuStreamSynchronize", stream); }
static void leave_device() {
    driver("cuStreamDestroy_v2", stream);
    driver("cuDevicePrimaryCtxRelease_v2", 0);
}
#else
static void choose_device(int place) {
    int count = 1;
    CHECK(!VENDOR(GetDeviceCount)(&count) && !VENDOR(SetDevice)(place % count));
    CHECK(!VENDOR(StreamCreateWithFlags)(&stream, VENDOR(StreamNonBlocking)));
}
void finish_stream() { CHECK(!VENDOR(GetLastError)() && !VENDOR(StreamSynchronize)(stream)); }
static void leave_device() { CHECK(!VENDOR(StreamDestroy)(stream)); }
#endif

void settle() {
    finish_stream();
    nvshmem_barrier_all();
    const int line = nvshmem_int_g(job.failed, job.me);
    check(!line, "what a kernel expected", line);
    nvshmem_int_p(job.failed, 0, job.me);
}

static void start() {
    CHECK(nvshmemx_init_status() == NVSHMEM_STATUS_NOT_INITIALIZED);
    nvshmem_init();
    job.me = nvshmem_my_pe(), job.npes = nvshmem_n_pes();
    job.left = (job.me + job.npes - 1) % job.npes, job.right = (job.me + 1) % job.npes;
    CHECK(nvshmemx_init_status() == NVSHMEM_STATUS_IS_BOOTSTRAPPED);
    choose_device(nvshmem_team_my_pe(NVSHMEMX_TEAM_NODE));
    job.in = nvshmem_malloc(AREA), job.out = nvshmem_malloc(AREA);
    job.words = (uint64_t *)nvshmem_calloc(WORDS, sizeof *job.words);
    job.failed = (int *)nvshmem_calloc(1, sizeof(int));
    CHECK(nvshmemx_init_status() >= NVSHMEM_STATUS_IS_INITIALIZED);
    /* As a library in the same process would. */
    nvshmem_init();
    nvshmem_finalize();
}

int main(int argc, char **argv) {
    start();
    CHECK(job.npes <= 4);
    if (argc > 1 && strncmp(argv[1], "mistake_", 8) == 0)
        make_mistake(argv[1] + 8), settle(), CHECK(!"it went unnoticed");
#define TRY(family) (argc > 1 && strcmp(argv[1], #family) ? (void)0 : test_##family())
    TRY(memory), TRY(teams), TRY(transfers), TRY(atomics), TRY(waits), TRY(collectives);
    for (void *block : {job.in, job.out, (void *)job.failed})
        nvshmem_free(block);
    /* Finalization waits for these. */
    nvshmemx_barrier_all_on_stream(stream);
    nvshmemx_uint64_p_on_stream(job.words, 1, job.right, stream);
    nvshmemx_barrier_all_on_stream(stream);
    nvshmem_finalize();
    leave_device();
    printf("PE %d %s\n", nvshmem_my_pe(), failures ? "failed" : "passed");
    return failures != 0;
}
