/* usage: start_up PES. Times a job's start by unique id, up to its first barrier, once CUDA is up. */
#include <nvshmem.h>
#include <nvshmemx.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <chrono>

struct Shared {
    std::atomic<int> ready, has_id;
    nvshmemx_uniqueid_t id;
};

int main(int argc, char **argv) {
    auto *shared = (Shared *)mmap(nullptr, sizeof(Shared), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    int n_pes = atoi(argv[argc - 1]), pe = n_pes - 1, status = 0;
    while (pe > 0 && fork())
        pe--;
    if (cudaFree(nullptr))
        return 1;
    for (shared->ready++; shared->ready < n_pes;) {}

    const auto start = std::chrono::steady_clock::now();
    nvshmemx_init_attr_t attributes = NVSHMEMX_INIT_ATTR_INITIALIZER;
    if (pe == 0) {
        shared->id = NVSHMEMX_UNIQUEID_INITIALIZER;
        nvshmemx_get_uniqueid(&shared->id);
        shared->has_id = 1;
    }
    while (!shared->has_id) {}
    nvshmemx_set_attr_uniqueid_args(pe, n_pes, &shared->id, &attributes);
    nvshmemx_init_attr(NVSHMEMX_INIT_WITH_UNIQUEID, &attributes);
    void *block = nvshmem_malloc(1 << 20);
    nvshmem_barrier_all();
    const std::chrono::duration<double> took = std::chrono::steady_clock::now() - start;

    nvshmem_free(block);
    nvshmem_finalize();
    if (pe > 0)
        return 0;
    printf("%s, %d PEs: %.3f s\n", NVSHMEM_VENDOR_STRING, n_pes, took.count());
    while (!status && wait(&status) > 0) {}
    return status != 0;
}
