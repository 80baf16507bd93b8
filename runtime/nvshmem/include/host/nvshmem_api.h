/* NVSHMEM's names, on oxshmem. Each of its headers gives all of them. See docs/nvshmem.md. */
#include "../oxshmem_nv/routines.h"
