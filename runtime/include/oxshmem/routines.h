/*
 * Every prototype. shmem.h and pshmem.h each include this with their own OXSHMEM_PREFIXED, so
 * neither it nor the headers it names have include guards.
 */
#ifdef __cplusplus
extern "C" {
#endif

#include "atomics.h"
#include "collectives.h"
#include "deprecated.h"
#include "management.h"
#include "rma.h"
#include "synchronization.h"

#ifdef __cplusplus
}
#endif
