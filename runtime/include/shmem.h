/* The OpenSHMEM 1.6 C API. */
#ifndef OXSHMEM_SHMEM_H
#define OXSHMEM_SHMEM_H

#include "oxshmem/constants.h"
#include "oxshmem/declare.h"
#include "oxshmem/types.h"

#define OXSHMEM_PREFIXED(name) name
#include "oxshmem/routines.h"
#undef OXSHMEM_PREFIXED

/* Clang lets a profiling tool redefine such a routine in C, but not in C++. */
#if defined(__GNUC__) && defined(__OPTIMIZE__) && !defined(OXSHMEM_NO_INLINE) &&          \
    !(defined(__clang__) && defined(__cplusplus)) && !defined(__CUDACC__) &&              \
    !defined(__NVCOMPILER) && !defined(__SANITIZE_THREAD__)
#include "oxshmem/inline.h"
#endif

#if defined(__cplusplus)
#include "oxshmem/overloads.h"
#elif defined(__STDC_VERSION__) && __STDC_VERSION__ >= 201112L
#include "oxshmem/generic.h"
#endif

#ifdef _CFFI_
#include "oxshmem/shmem4py.h"
#endif

#endif
