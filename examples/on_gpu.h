/* What the kernel examples share: a device, a space on it, and a default context. */
#include <shmemg.h>
#include <stdio.h>

#ifdef __HIP__
#define GPU(name) hip##name
#define CLASS SHMEMX_CLASS_HIP
#else
#define GPU(name) cuda##name
#define CLASS SHMEMX_CLASS_CUDA
#endif

static void fail(const char *cause) {
    fprintf(stderr, "PE %d: %s\n", shmem_my_pe(), cause);
    shmem_global_exit(1);
}

static void check(int status) {
    if (status != SHMEMX_SUCCESS)
        fail(shmemx_last_error());
}

static void check_gpu(GPU(Error_t) status) {
    if (status != GPU(Success))
        fail(GPU(GetErrorString)(status));
}

static shmemx_space_t start_on_gpu(size_t size) {
    shmemx_kind_args_t args = {};
    shmemx_kind_t kind;
    shmemx_space_t space;
    shmemg_ctx_t ctx;
    int devices;

    shmem_init();
    check(shmemx_device_count(CLASS, &devices));
    args.device = shmem_team_my_pe(SHMEM_TEAM_SHARED) % devices;
    check_gpu(GPU(SetDevice)(args.device));
    check(shmemx_kind_create(CLASS, &args, 0, &kind));
    check(shmemx_space_create(SHMEM_TEAM_WORLD, kind, size, &space));
    check(shmemg_ctx_create(space, &ctx));
    check(shmemg_ctx_set_default(ctx));
    return space;
}

static void finish_kernels() {
    check_gpu(GPU(GetLastError)());
    check_gpu(GPU(DeviceSynchronize)());
}
