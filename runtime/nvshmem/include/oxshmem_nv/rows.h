/*
 * How a row becomes a function, for each compiler and pass. A body is statements in parentheses.
 * Most device bodies are templates, so that only those which a file calls are compiled.
 */
#ifndef OXSHMEM_NV_ROWS_H
#define OXSHMEM_NV_ROWS_H

#if defined(__CUDACC__) || defined(__HIP__) || defined(OXSHMEM_GPU_VENDOR)
#define OXSHMEM_NV_HAS_KERNELS
#endif

#include "types.h"

#ifndef __CUDACC_RTC__
/* Programs count on getting these, and the macro, from NVSHMEM's headers. */
#include <assert.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "library.h"
#define NVSHMEMI_ERROR_PRINT(...) (fprintf(stderr, __VA_ARGS__), fputc('\n', stderr))
#endif

#if defined(OXSHMEM_GPU_VENDOR)
#define OXSHMEM_NV_CLASS "cuda"
typedef void *oxshmem_nv_stream_t;
#elif defined(__HIP__) || defined(__HIP_PLATFORM_AMD__)
#include <hip/hip_runtime.h>
#define OXSHMEM_NV_CLASS "hip"
#define OXSHMEM_NV_API(name) hip##name
#define OXSHMEM_NV_ATTRIBUTES hipPointerAttribute_t
#define OXSHMEM_NV_PROCESSORS hipDeviceAttributeMultiprocessorCount
typedef hipStream_t oxshmem_nv_stream_t;
#elif !defined(__CUDACC_RTC__)
#include <cuda.h>
#include <cuda_runtime.h>
#define OXSHMEM_NV_CLASS "cuda"
#define OXSHMEM_NV_API(name) cuda##name
#define OXSHMEM_NV_ATTRIBUTES struct cudaPointerAttributes
#define OXSHMEM_NV_PROCESSORS cudaDevAttrMultiProcessorCount
typedef cudaStream_t oxshmem_nv_stream_t;
#endif

/* X(argument, name, type, element) */
#if defined(OXSHMEM_GPU_VENDOR) || !defined(__cplusplus) || (defined(__CUDACC_RTC__) && !__has_include(<cuda_fp16.h>))
#define OXSHMEM_NV_HALVES(X, A)
#elif defined(__HIP__) || defined(__HIP_PLATFORM_AMD__)
#include <hip/hip_bfloat16.h>
#include <hip/hip_fp16.h>
#define OXSHMEM_NV_HALVES(X, A) X(A, _half, __half, OXSHMEM_GPU_HALF) X(A, _bfloat16, hip_bfloat16, OXSHMEM_GPU_BFLOAT16)
#else
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#define OXSHMEM_NV_HALVES(X, A) X(A, _half, __half, OXSHMEM_GPU_HALF) X(A, _bfloat16, __nv_bfloat16, OXSHMEM_GPU_BFLOAT16)
#endif

#define OXSHMEM_NV_OPEN(...) __VA_ARGS__
#define OXSHMEM_NV_DEFINE(prefix, result, name, parameters, body) prefix result name parameters { OXSHMEM_NV_OPEN body; }
#define OXSHMEM_NV_TEMPLATE

#ifdef OXSHMEM_NV_HAS_KERNELS
#include "../oxshmem/gpu/collectives.h"
#include "../oxshmem/gpu/default_ctx.h"
#include "../oxshmem/gpu/watch.h"

namespace oxshmem_gpu {
/* The heap starts with the handle of each of NVSHMEM's teams. */
OXSHMEM_DEVICE shmem_team_t team_numbered(Ctx ctx, nvshmem_team_t number) {
    enum { MOST_TEAMS = 1024 };
    if (number == NVSHMEM_TEAM_WORLD)
        return SHMEM_TEAM_WORLD;
    return (u32)number < MOST_TEAMS ? ((const shmem_team_t *)checked(ctx)._base)[number] : SHMEM_TEAM_INVALID;
}
} // namespace oxshmem_gpu
#endif

#if defined(OXSHMEM_GPU_VENDOR)
#define OXSHMEM_NV_BOTH(result, name, parameters, host, device)                                     \
    OXSHMEM_NV_DEFINE(OXSHMEM_GPU_WRAPPER, result, name, parameters,                                \
                      (if (oxshmem_gpu::is_in_a_kernel()) { OXSHMEM_NV_OPEN device; } else { OXSHMEM_NV_OPEN host; }))
#elif defined(__CUDA_ARCH__) || defined(__HIP_DEVICE_COMPILE__)
#define OXSHMEM_NV_BOTH(result, name, parameters, host, device) \
    OXSHMEM_NV_DEFINE(OXSHMEM_NV_TEMPLATE OXSHMEM_NV_ON_HOST OXSHMEM_DEVICE, result, name, parameters, device)
#elif defined(OXSHMEM_NV_HAS_KERNELS)
#define OXSHMEM_NV_BOTH(result, name, parameters, host, device) \
    OXSHMEM_NV_DEFINE(OXSHMEM_GPU_WRAPPER __host__ __device__, result, name, parameters, host)
#else
#define OXSHMEM_NV_BOTH(result, name, parameters, host, device) OXSHMEM_NV_HOST(result, name, parameters, host)
#endif

#if defined(__CUDACC_RTC__)
#define OXSHMEM_NV_ON_HOST
#define OXSHMEM_NV_HOST(result, name, parameters, body)
#elif defined(__CUDA_ARCH__)
#define OXSHMEM_NV_ON_HOST __host__
#define OXSHMEM_NV_HOST(result, name, parameters, body) result name parameters;
#else
#define OXSHMEM_NV_ON_HOST __host__
#define OXSHMEM_NV_HOST(result, name, parameters, body) OXSHMEM_NV_DEFINE(OXSHMEM_GPU_WRAPPER, result, name, parameters, body)
#endif

#if !defined(OXSHMEM_NV_HAS_KERNELS)
#define OXSHMEM_NV_DEVICE(result, name, parameters, body)
#elif defined(__NVCC__) && !defined(__CUDA_ARCH__) && !defined(__CUDACC_RTC__)
#define OXSHMEM_NV_DEVICE(result, name, parameters, body) __device__ result name parameters;
#else
#define OXSHMEM_NV_DEVICE(result, name, parameters, body) \
    OXSHMEM_NV_DEFINE(OXSHMEM_NV_TEMPLATE OXSHMEM_DEVICE, result, name, parameters, body)
#endif

#endif
