/* The program whose build is timed. It is not run. */
#ifdef WITH_NVSHMEM
#include <nvshmem.h>
#define API(name) nvshmem_##name
#else
#include <shmemg.h>
#define API(name) shmemg_##name
#endif

__global__ void send(char *dest, const char *source, size_t len, int pe) {
    API(putmem)(dest, source, len, pe);
    API(quiet)();
}

int main() { send<<<1, 1>>>(nullptr, nullptr, 0, 0); }
