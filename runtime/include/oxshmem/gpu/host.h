/* The host routines of device contexts. They fail as those of shmemx.h do. */
#ifndef OXSHMEM_GPU_HOST_H
#define OXSHMEM_GPU_HOST_H

#include "../../shmemx.h"
#include "task.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Gives one source file's kernels the default context. Returns NULL, or the vendor's error. */
typedef const char *(*oxshmem_gpu_setter_t)(const void *_ctx);

/* These take the header's version and sizes. Programs call the routines below. */
int oxshmem_gpu_create(shmemx_space_t _space, uint32_t _layout, void *_ctx, size_t _size);
int oxshmem_gpu_destroy(const void *_ctx, size_t _size);
int oxshmem_gpu_set_default(const void *_ctx, size_t _size);
void oxshmem_gpu_add_file(oxshmem_gpu_setter_t _setter, uint32_t _layout, const char *_name);
void oxshmem_gpu_remove_file(oxshmem_gpu_setter_t _setter);
void oxshmem_gpu_enqueue(const char *_routine, const void *_ctx, size_t _size,
                         const struct oxshmem_gpu_task *_task, void *_stream);

/* Collective over the space's team, which numbers the context's PEs. All fail if one does. */
static inline int shmemg_ctx_create(shmemx_space_t _space, shmemg_ctx_t *_ctx) {
    return oxshmem_gpu_create(_space, OXSHMEM_GPU_LAYOUT, _ctx, sizeof *_ctx);
}

/* Collective. Its kernels must have ended. It completes what they left in its queues. */
static inline int shmemg_ctx_destroy(shmemg_ctx_t _ctx) {
    return oxshmem_gpu_destroy(&_ctx, sizeof _ctx);
}

/* Makes it the context of the calls that name none, in every source file. Not collective. */
static inline int shmemg_ctx_set_default(shmemg_ctx_t _ctx) {
    return oxshmem_gpu_set_default(&_ctx, sizeof _ctx);
}

#ifdef __cplusplus
}
#endif

#endif
