/* The transport leaves the process as it found it, and costs nothing while idle. */
#define _GNU_SOURCE
#include "../support/test.h"

#include <dlfcn.h>
#include <signal.h>
#include <sys/resource.h>
#include <time.h>

static long word;

static void on_signal(int number) { (void)number; }

static long context_switches(void) {
    struct rusage usage;
    CHECK(getrusage(RUSAGE_SELF, &usage) == 0);
    return usage.ru_nvcsw + usage.ru_nivcsw;
}

int main(void) {
    struct sigaction before[32] = {0}, after;
    char code_of_mmap[16];
    const void *mmap_function = dlsym(RTLD_DEFAULT, "mmap");
    memcpy(code_of_mmap, mmap_function, sizeof code_of_mmap);
    signal(SIGSEGV, on_signal);
    for (int number = 1; number < 32; number++) sigaction(number, NULL, &before[number]);

    start();
    shmem_long_p(&word, 1, right);
    shmem_barrier_all();
    for (int number = 1; number < 32; number++) {
        CHECK(sigaction(number, NULL, &after) == 0);
        /* These show a backtrace, from the library's own code. */
        Dl_info owner, library;
        if (number == SIGBUS || number == SIGFPE || number == SIGILL || number == SIGABRT || number == SIGURG) {
            CHECK(dladdr((void *)after.sa_handler, &owner) && dladdr(dlsym(RTLD_DEFAULT, "shmem_init"), &library));
            CHECK(owner.dli_fbase == library.dli_fbase);
        } else {
            CHECK(after.sa_handler == before[number].sa_handler);
        }
    }
    /* With an RDMA device, UCX keeps its registration cache and so its hooks. */
    if (access("/sys/class/infiniband_verbs/abi_version", F_OK) != 0)
        CHECK(memcmp(code_of_mmap, mmap_function, sizeof code_of_mmap) == 0);

    /* A thread that woke every millisecond would make it 500, and one that spun would use CPU. */
    long switches = context_switches();
    clock_t cpu = clock();
    usleep(500000);
    CHECK(context_switches() - switches < 100);
    CHECK(clock() - cpu < CLOCKS_PER_SEC / 10);
    return finish();
}
