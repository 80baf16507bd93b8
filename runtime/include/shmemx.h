/* Extensions to OpenSHMEM. The standard requires this header even where there are none. */
#ifndef OXSHMEM_SHMEMX_H
#define OXSHMEM_SHMEMX_H

#include "shmem.h"

#endif
