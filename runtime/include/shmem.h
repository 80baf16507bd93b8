/* The OpenSHMEM 1.6 C API. */
#ifndef OXSHMEM_SHMEM_H
#define OXSHMEM_SHMEM_H

#include "oxshmem/constants.h"
#include "oxshmem/declare.h"
#include "oxshmem/types.h"

#define OXSHMEM_PREFIXED(name) name
#include "oxshmem/routines.h"
#undef OXSHMEM_PREFIXED

#if defined(__cplusplus)
#include "oxshmem/overloads.h"
#elif defined(__STDC_VERSION__) && __STDC_VERSION__ >= 201112L
#include "oxshmem/generic.h"
#endif

#endif
