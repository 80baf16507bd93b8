/* A device context, as a program passes it to its kernels. */
#ifndef OXSHMEM_GPU_HANDLE_H
#define OXSHMEM_GPU_HANDLE_H

#ifdef __CUDACC_RTC__
/* NVRTC has no standard headers. */
typedef signed char int8_t;
typedef short int16_t;
typedef int int32_t;
typedef long int64_t;
typedef unsigned char uint8_t;
typedef unsigned short uint16_t;
typedef unsigned int uint32_t;
typedef unsigned long uint64_t;
#endif

#include "../constants.h"
#include "../types.h"

/* The version of this structure and of those in layout.h and task.h. The library refuses any other. */
#define OXSHMEM_GPU_LAYOUT 2u

/*
 * Copy it freely; its fields are private. It is a value, not a pointer, so that a kernel finds in
 * its parameters all but one word of what a put needs.
 */
typedef struct {
    uint32_t _layout;
    uint32_t _pe, _n_pes, _has_queue;
    uint64_t _base, _size;
    /* For each PE: where its segment is mapped, or 1. */
    const uint64_t *_peers;
    struct oxshmem_gpu_state *_state;
    /* AMD's register that flushes the host data path, or NULL. */
    uint32_t *_flush;
    /* The teams' Rosters and Scratch, and how many teams have room there. */
    char *_rosters, *_scratch;
    uint64_t _team_slots, _serial;
} shmemg_ctx_t;

#endif
