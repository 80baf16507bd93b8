/* NVSHMEM's routines that move no data: start-up, memory, teams and launches. */
#ifndef OXSHMEM_NV_SETUP_H
#define OXSHMEM_NV_SETUP_H

#include "rows.h"

#define OXSHMEM_NV_ASK(request, a, b, c, d, e) \
    oxshmem_nv_ask(__func__, OXSHMEM_NV_##request, (int64_t)(a), (int64_t)(b), (int64_t)(c), (int64_t)(d), (int64_t)(e))
#define OXSHMEM_NV_ASK_ABOUT(request, a) OXSHMEM_NV_ASK(request, a, 0, 0, 0, 0)
#define OXSHMEM_NV_CTX shmemg_default_ctx
#define OXSHMEM_NV_TEAM(team) oxshmem_gpu::team_numbered(OXSHMEM_NV_CTX, team)

/* ---- The beginning and the end ---- */

#define OXSHMEM_NV_INIT(level, flags, job, pe, n_pes) \
    oxshmem_nv_init(__func__, OXSHMEM_NV_CLASS, OXSHMEM_GPU_LAYOUT, sizeof(shmemg_ctx_t), level, flags, job, pe, n_pes)
#define OXSHMEM_NV_INIT_ATTR                                                                                   \
    (int _has_id = _attr && _flags & NVSHMEMX_INIT_WITH_UNIQUEID, _has_comm = _attr && _flags & NVSHMEMX_INIT_WITH_MPI_COMM; \
     OXSHMEM_NV_INIT(NVSHMEM_THREAD_SERIALIZED, _flags,                                                        \
                     _has_id ? (void *)_attr->args.uid_args.id : _has_comm ? _attr->mpi_comm : NULL,           \
                     _has_id ? _attr->args.uid_args.myrank : 0, _has_id ? _attr->args.uid_args.nranks : 0);    \
     return 0)

OXSHMEM_NV_HOST(void, nvshmem_init, (void), (OXSHMEM_NV_INIT(NVSHMEM_THREAD_SERIALIZED, 0, NULL, 0, 0)))
OXSHMEM_NV_HOST(int, nvshmem_init_thread, (int _requested, int *_provided),
                (*_provided = OXSHMEM_NV_INIT(_requested, 0, NULL, 0, 0); return 0))
OXSHMEM_NV_HOST(int, nvshmemx_init_attr, (unsigned _flags, nvshmemx_init_attr_t *_attr), OXSHMEM_NV_INIT_ATTR)
OXSHMEM_NV_HOST(int, nvshmemx_hostlib_init_attr, (unsigned _flags, nvshmemx_init_attr_t *_attr), OXSHMEM_NV_INIT_ATTR)
OXSHMEM_NV_HOST(int, nvshmemx_init_status, (void), (return (int)OXSHMEM_NV_ASK_ABOUT(STATUS, 0)))
OXSHMEM_NV_HOST(void, nvshmem_query_thread, (int *_provided), (*_provided = (int)OXSHMEM_NV_ASK_ABOUT(THREAD_LEVEL, 0)))
OXSHMEM_NV_HOST(void, nvshmem_finalize, (void), (OXSHMEM_NV_ASK_ABOUT(FINALIZE, 0)))
OXSHMEM_NV_HOST(void, nvshmemx_hostlib_finalize, (void), (OXSHMEM_NV_ASK_ABOUT(FINALIZE, 0)))
OXSHMEM_NV_BOTH(void, nvshmem_global_exit, (int _status), (OXSHMEM_NV_ASK_ABOUT(EXIT, _status)),
                (oxshmem_gpu::end_job(OXSHMEM_NV_CTX, _status)))

OXSHMEM_NV_HOST(int, nvshmemx_get_uniqueid, (nvshmemx_uniqueid_t *_id), (return (int)OXSHMEM_NV_ASK_ABOUT(NEW_ID, _id)))
OXSHMEM_NV_HOST(int, nvshmemx_set_attr_uniqueid_args,
                (int _rank, int _ranks, const nvshmemx_uniqueid_t *_id, nvshmemx_init_attr_t *_attr),
                (nvshmemx_uniqueid_args_t *_args = &_attr->args.uid_args;
                 _args->id = (nvshmemx_uniqueid_t *)_id, _args->myrank = _rank, _args->nranks = _ranks; return 0))
OXSHMEM_NV_HOST(int, nvshmemx_set_attr_mpi_comm_args, (void *_comm, nvshmemx_init_attr_t *_attr),
                (_attr->mpi_comm = _comm; return 0))

/* ---- Queries ---- */

#define OXSHMEM_NV_ANYWHERE(result, name, parameters, body) OXSHMEM_NV_BOTH(result, name, parameters, body, body)
OXSHMEM_NV_ANYWHERE(void, nvshmem_info_get_version, (int *_major, int *_minor),
                    (*_major = NVSHMEM_MAJOR_VERSION, *_minor = NVSHMEM_MINOR_VERSION))
OXSHMEM_NV_ANYWHERE(void, nvshmemx_vendor_get_version_info, (int *_major, int *_minor, int *_patch),
                    (*_major = NVSHMEM_VENDOR_MAJOR_VERSION, *_minor = NVSHMEM_VENDOR_MINOR_VERSION,
                     *_patch = NVSHMEM_VENDOR_PATCH_VERSION))
OXSHMEM_NV_ANYWHERE(void, nvshmem_info_get_name, (char *_name),
                    (for (const char *_text = NVSHMEM_VENDOR_STRING; (*_name++ = *_text++) != 0;) {}))

OXSHMEM_NV_BOTH(int, nvshmem_my_pe, (void), (return (int)OXSHMEM_NV_ASK_ABOUT(RANK, NVSHMEM_TEAM_WORLD)),
                (return oxshmem_gpu::checked(OXSHMEM_NV_CTX)._pe))
OXSHMEM_NV_BOTH(int, nvshmem_n_pes, (void), (return (int)OXSHMEM_NV_ASK_ABOUT(SIZE, NVSHMEM_TEAM_WORLD)),
                (return oxshmem_gpu::checked(OXSHMEM_NV_CTX)._n_pes))

/* ---- Memory ---- */

OXSHMEM_NV_HOST(void *, nvshmem_malloc, (size_t _size), (return (void *)OXSHMEM_NV_ASK(ALLOCATE, 1, _size, 0, 0, 0)))
OXSHMEM_NV_HOST(void *, nvshmem_calloc, (size_t _count, size_t _size),
                (return (void *)OXSHMEM_NV_ASK(ALLOCATE, _count, _size, 0, 1, 0)))
OXSHMEM_NV_HOST(void *, nvshmem_align, (size_t _alignment, size_t _size),
                (return (void *)OXSHMEM_NV_ASK(ALLOCATE, 1, _size, _alignment, 0, 0)))
OXSHMEM_NV_HOST(void, nvshmem_free, (void *_block), (OXSHMEM_NV_ASK_ABOUT(FREE, _block)))
OXSHMEM_NV_BOTH(void *, nvshmem_ptr, (const void *_address, int _pe), (return (void *)OXSHMEM_NV_ASK(POINTER, _address, _pe, 0, 0, 0)),
                (return (unsigned)_pe < OXSHMEM_NV_CTX._n_pes ? oxshmem_gpu::pointer_to(OXSHMEM_NV_CTX, _address, _pe) : nullptr))

/* The heap's context, for the routines of shmemg.h that take one. Like an allocation, it may make the heap. */
OXSHMEM_NV_HOST(void, oxshmem_nv_context, (shmemg_ctx_t *_ctx), (OXSHMEM_NV_ASK_ABOUT(CONTEXT, _ctx)))

/* As NVSHMEM does where there is no multicast, and where its heap cannot take a program's memory. */
OXSHMEM_NV_ANYWHERE(void *, nvshmemx_mc_ptr, (nvshmem_team_t _team, const void *_address), ((void)_team, (void)_address; return 0))
OXSHMEM_NV_HOST(void *, nvshmemx_buffer_register_symmetric, (void *_buffer, size_t _size, int _flags),
                ((void)_buffer, (void)_size, (void)_flags;
                 fputs("oxshmem: nvshmemx_buffer_register_symmetric is not supported: use nvshmem_malloc\n", stderr); return NULL))
OXSHMEM_NV_HOST(int, nvshmemx_buffer_unregister_symmetric, (void *_buffer, size_t _size),
                ((void)_buffer, (void)_size; return NVSHMEMX_ERROR_NOT_SUPPORTED))

/* ---- Teams ---- */

#define OXSHMEM_NV_CONTEXTS_IN(config, mask) ((config) && (mask) & NVSHMEM_TEAM_CONFIG_MASK_NUM_CONTEXTS ? (config)->num_contexts : 0)

OXSHMEM_NV_BOTH(int, nvshmem_team_my_pe, (nvshmem_team_t _team), (return (int)OXSHMEM_NV_ASK_ABOUT(RANK, _team)),
                (return oxshmem_gpu::rank_in(OXSHMEM_NV_CTX, OXSHMEM_NV_TEAM(_team))))
OXSHMEM_NV_BOTH(int, nvshmem_team_n_pes, (nvshmem_team_t _team), (return (int)OXSHMEM_NV_ASK_ABOUT(SIZE, _team)),
                (return oxshmem_gpu::size_of(OXSHMEM_NV_CTX, OXSHMEM_NV_TEAM(_team))))
OXSHMEM_NV_BOTH(int, nvshmem_team_translate_pe, (nvshmem_team_t _from, int _pe, nvshmem_team_t _to),
                (return (int)OXSHMEM_NV_ASK(TRANSLATE, _from, _pe, _to, 0, 0)),
                (return oxshmem_gpu::translate(OXSHMEM_NV_CTX, OXSHMEM_NV_TEAM(_from), _pe, OXSHMEM_NV_TEAM(_to))))
OXSHMEM_NV_HOST(void, nvshmem_team_get_config, (nvshmem_team_t _team, nvshmem_team_config_t *_config),
                (_config->num_contexts = (int)OXSHMEM_NV_ASK_ABOUT(CONTEXTS, _team)))
OXSHMEM_NV_HOST(int, nvshmem_team_split_strided,
                (nvshmem_team_t _parent, int _start, int _stride, int _size, const nvshmem_team_config_t *_config, long _mask,
                 nvshmem_team_t *_team),
                (int _shape[] = {_start, _stride, _size};
                 return (int)OXSHMEM_NV_ASK(SPLIT, _parent, _shape, OXSHMEM_NV_CONTEXTS_IN(_config, _mask), _team, 0)))
OXSHMEM_NV_HOST(int, nvshmem_team_split_2d,
                (nvshmem_team_t _parent, int _width, const nvshmem_team_config_t *_row_config, long _row_mask, nvshmem_team_t *_row,
                 const nvshmem_team_config_t *_column_config, long _column_mask, nvshmem_team_t *_column),
                (int _contexts[] = {OXSHMEM_NV_CONTEXTS_IN(_row_config, _row_mask), OXSHMEM_NV_CONTEXTS_IN(_column_config, _column_mask)};
                 return (int)OXSHMEM_NV_ASK(SPLIT_2D, _parent, _width, _contexts, _row, _column)))
OXSHMEM_NV_HOST(void, nvshmem_team_destroy, (nvshmem_team_t _team), (OXSHMEM_NV_ASK_ABOUT(DESTROY, _team)))

/* ---- What is the vendor's runtime's to do ---- */

#ifdef OXSHMEM_NV_API

/* Kernels reach any device memory, and host memory once it is pinned. */
OXSHMEM_NV_HOST(int, nvshmemx_buffer_register, (void *_buffer, size_t _size),
                (if (!_buffer || !_size) return NVSHMEMX_ERROR_INVALID_VALUE;
                 if (OXSHMEM_NV_API(HostRegister)(_buffer, _size, OXSHMEM_NV_API(HostRegisterPortable)) == OXSHMEM_NV_API(Success))
                     return (int)OXSHMEM_NV_ASK_ABOUT(REMEMBER, _buffer);
                 OXSHMEM_NV_ATTRIBUTES _found; memset(&_found, 0, sizeof _found);
                 (void)OXSHMEM_NV_API(PointerGetAttributes)(&_found, _buffer), (void)OXSHMEM_NV_API(GetLastError)();
                 return _found.devicePointer ? NVSHMEMX_SUCCESS : NVSHMEMX_ERROR_INTERNAL))
OXSHMEM_NV_HOST(int, nvshmemx_buffer_unregister, (void *_buffer),
                (return _buffer && OXSHMEM_NV_ASK_ABOUT(FORGET, _buffer) &&
                                OXSHMEM_NV_API(HostUnregister)(_buffer) != OXSHMEM_NV_API(Success)
                            ? NVSHMEMX_ERROR_INTERNAL : NVSHMEMX_SUCCESS))
OXSHMEM_NV_HOST(void, nvshmemx_buffer_unregister_all, (void),
                (for (void *_buffer; (_buffer = (void *)OXSHMEM_NV_ASK_ABOUT(FORGET, 0)) != NULL;) (void)OXSHMEM_NV_API(HostUnregister)(_buffer)))

OXSHMEM_NV_HOST(int, nvshmemx_collective_launch_query_gridsize,
                (const void *_kernel, dim3 _threads, void **_arguments, size_t _shared, int *_blocks),
                (int _device = 0, _processors = 0, _each = 0; (void)_arguments;
                 int _failed = OXSHMEM_NV_API(GetDevice)(&_device) ||
                               OXSHMEM_NV_API(DeviceGetAttribute)(&_processors, OXSHMEM_NV_PROCESSORS, _device) ||
                               OXSHMEM_NV_API(OccupancyMaxActiveBlocksPerMultiprocessor)(
                                   &_each, _kernel, (int)(_threads.x * _threads.y * _threads.z), _shared);
                 *_blocks = _processors * _each; return _failed ? NVSHMEMX_ERROR_INTERNAL : NVSHMEMX_SUCCESS))

/* A grid with no blocks stands for the largest that is resident at once. */
OXSHMEM_NV_HOST(int, nvshmemx_collective_launch,
                (const void *_kernel, dim3 _blocks, dim3 _threads, void **_arguments, size_t _shared, oxshmem_nv_stream_t _stream),
                (int _most = 0; OXSHMEM_NV_ASK_ABOUT(CONTEXT, 0);
                 if (!_blocks.x || !_blocks.y || !_blocks.z) {
                     nvshmemx_collective_launch_query_gridsize(_kernel, _threads, _arguments, _shared, &_most);
                     _blocks.x = _most, _blocks.y = _blocks.z = 1;
                 }
                 return OXSHMEM_NV_API(LaunchCooperativeKernel)(_kernel, _blocks, _threads, _arguments, _shared, _stream)
                            ? NVSHMEMX_ERROR_COLLECTIVE_LAUNCH_FAILED : NVSHMEMX_SUCCESS))

#endif

/* A module from NVRTC has a default context of its own. One that lacks it has no use for one. */
#if defined(CUDA_VERSION) && defined(OXSHMEM_NV_API)

#define OXSHMEM_NV_MODULES(NAME, Module, find)                                                       \
    OXSHMEM_NV_HOST(int, nvshmemx_##NAME##_init, (Module _module),                                   \
                    (shmemg_ctx_t _ctx; CUdeviceptr _place; size_t _size = 0;                        \
                     oxshmem_nv_context(&_ctx);                                                      \
                     CUresult _status = find(&_place, &_size, _module, "shmemg_default_ctx");        \
                     if (_status == CUDA_ERROR_NOT_FOUND) return NVSHMEMX_SUCCESS;                   \
                     return _status || _size != sizeof _ctx || cuMemcpyHtoD(_place, &_ctx, _size) || \
                                    cuStreamSynchronize(0) ? NVSHMEMX_ERROR_INTERNAL : NVSHMEMX_SUCCESS)) \
    OXSHMEM_NV_HOST(int, nvshmemx_##NAME##_finalize, (Module _module), ((void)_module; return NVSHMEMX_SUCCESS))
OXSHMEM_NV_MODULES(cumodule, CUmodule, cuModuleGetGlobal)
#if CUDA_VERSION >= 12000
OXSHMEM_NV_MODULES(culibrary, CUlibrary, cuLibraryGetGlobal)
#endif

#endif

#endif
