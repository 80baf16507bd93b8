/* What the host's routines call. The state is the library's, so that a process has one. */
#ifndef OXSHMEM_NV_LIBRARY_H
#define OXSHMEM_NV_LIBRARY_H

#include "../oxshmem/gpu/task.h"

/* As in the library's nvshmem/mod.rs, which has the arguments of each. */
enum oxshmem_nv_request {
    OXSHMEM_NV_STATUS,
    OXSHMEM_NV_FINALIZE,
    OXSHMEM_NV_EXIT,
    OXSHMEM_NV_THREAD_LEVEL,
    OXSHMEM_NV_NEW_ID,
    OXSHMEM_NV_CONTEXT,
    OXSHMEM_NV_ALLOCATE,
    OXSHMEM_NV_FREE,
    OXSHMEM_NV_POINTER,
    OXSHMEM_NV_RANK,
    OXSHMEM_NV_SIZE,
    OXSHMEM_NV_TRANSLATE,
    OXSHMEM_NV_CONTEXTS,
    OXSHMEM_NV_SPLIT,
    OXSHMEM_NV_SPLIT_2D,
    OXSHMEM_NV_DESTROY,
    OXSHMEM_NV_REMEMBER,
    OXSHMEM_NV_FORGET
};

/* Steps of a task that only the host takes. An atomic's `_operator` is an oxshmem_gpu::Amo. */
enum { OXSHMEM_NV_FENCE = 64, OXSHMEM_NV_GET_VALUE, OXSHMEM_NV_POST, OXSHMEM_NV_FETCH, OXSHMEM_NV_PUT_NBI, OXSHMEM_NV_GET_NBI };

#ifdef __cplusplus
extern "C" {
#endif

/* `_job` is the unique id or the address of the communicator, as NVSHMEM's flags say. */
int oxshmem_nv_init(const char *_routine, const char *_class, uint32_t _layout, size_t _ctx_size, int _level,
                    unsigned _flags, const void *_job, int _pe, int _n_pes);
int64_t oxshmem_nv_ask(const char *_routine, int _request, int64_t _a, int64_t _b, int64_t _c, int64_t _d, int64_t _e);
/* The task's team is NVSHMEM's number for it. */
uint64_t oxshmem_nv_run(const char *_routine, const struct oxshmem_gpu_task *_task);
void oxshmem_nv_enqueue(const char *_routine, const struct oxshmem_gpu_task *_task, void *_stream);

#ifdef __cplusplus
}
#endif

#endif
