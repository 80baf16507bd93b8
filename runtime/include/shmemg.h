/*
 * Communication from inside GPU kernels, for nvcc, NVRTC and hipcc. See docs/kernels.md.
 *
 * The device side is all in these headers, so it needs no device link step. Any other compiler
 * sees the host routines alone, the stream-ordered ones among them.
 * Nothing in namespace oxshmem_gpu is for a program to use.
 */
#ifndef OXSHMEM_SHMEMG_H
#define OXSHMEM_SHMEMG_H

#include "oxshmem/gpu/handle.h"

#ifndef __CUDACC_RTC__
#include "oxshmem/gpu/stream.h"
#endif

#if defined(__CUDACC__) || defined(__HIP__) || defined(OXSHMEM_GPU_VENDOR)
#include "oxshmem/gpu/hide_macros.h"
#include "oxshmem/gpu/routines.h"
#include "oxshmem/gpu/restore_macros.h"
#ifndef __CUDACC_RTC__
/* A cudaStream_t or a hipStream_t. */
typedef oxshmem_gpu::Stream shmemg_stream_t;
#endif
#else
typedef void *shmemg_stream_t;
#endif

#endif
