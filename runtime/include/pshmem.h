/* The profiling interface: every routine of shmem.h again, with a p before its name. */
#ifndef OXSHMEM_PSHMEM_H
#define OXSHMEM_PSHMEM_H

#include "shmem.h"

#define OXSHMEM_PREFIXED(name) p##name
#include "oxshmem/routines.h"
#undef OXSHMEM_PREFIXED

#endif
