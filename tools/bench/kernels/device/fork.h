/* For contenders that have no launcher: PE 0 forks PE 1, and the driver is opened after that. */
#include <dlfcn.h>
#include <sys/wait.h>

/* Calls the CUDA driver, so that no toolkit is needed. Arguments must have their exact types. */
#define CUDA(name, types, ...)                                                                     \
    do {                                                                                           \
        static int(*function) types;                                                               \
        if (!function)                                                                             \
            function = dlsym(dlopen("libcuda.so.1", RTLD_NOW), #name);                             \
        require(function && function(__VA_ARGS__) == 0, "call " #name);                            \
    } while (0)

static void fork_pair(unsigned limit_seconds)
{
    void *context;
    require(pes == 2, "start more than two PEs");
    me = fork() == 0;
    alarm(limit_seconds);
    CUDA(cuInit, (unsigned), 0);
    CUDA(cuDevicePrimaryCtxRetain, (void **, int), &context, 0);
    CUDA(cuCtxPushCurrent_v2, (void *), context);
}

static void join_pair(void)
{
    int status;
    require(me == 1 || (wait(&status) > 0 && status == 0), "end together with PE 1");
}

static void *allocate_heap(size_t bytes)
{
    void *pinned;
    CUDA(cuMemHostAlloc, (void **, size_t, unsigned), &pinned, bytes, 0);
    return pinned;
}
