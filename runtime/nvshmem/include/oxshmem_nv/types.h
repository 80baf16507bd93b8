/* NVSHMEM's types and constants. Their values are NVSHMEM's own, since programs store and print them. */
#ifndef OXSHMEM_NV_TYPES_H
#define OXSHMEM_NV_TYPES_H

#include "../oxshmem/gpu/handle.h"

/* The release whose API this is. */
#define NVSHMEM_VENDOR_MAJOR_VERSION 3
#define NVSHMEM_VENDOR_MINOR_VERSION 4
#define NVSHMEM_VENDOR_PATCH_VERSION 5
#define NVSHMEM_VENDOR_VERSION 30405
#define NVSHMEM_VENDOR_STRING "NVSHMEM v3.4.5 API on oxshmem"
#define NVSHMEM_MAJOR_VERSION 1
#define NVSHMEM_MINOR_VERSION 3
#define NVSHMEM_MAX_NAME_LEN 256
/* For a program that wants to know. */
#define NVSHMEM_ON_OXSHMEM 1

typedef int32_t nvshmem_team_t, nvshmemx_team_t;
enum {
    NVSHMEM_TEAM_INVALID = -1,
    NVSHMEM_TEAM_WORLD,
    NVSHMEM_TEAM_SHARED,
    NVSHMEMX_TEAM_NODE,
    NVSHMEMX_TEAM_SAME_MYPE_NODE,
    NVSHMEM_TEAMS_MIN = 6
};

typedef enum { NVSHMEM_CMP_EQ, NVSHMEM_CMP_NE, NVSHMEM_CMP_GT, NVSHMEM_CMP_LE, NVSHMEM_CMP_LT, NVSHMEM_CMP_GE } nvshmemx_cmp_type_t;
enum { NVSHMEM_SIGNAL_SET = 9, NVSHMEM_SIGNAL_ADD };
enum { NVSHMEM_THREAD_SINGLE, NVSHMEM_THREAD_FUNNELED, NVSHMEM_THREAD_SERIALIZED, NVSHMEM_THREAD_MULTIPLE };

typedef enum {
    NVSHMEM_STATUS_NOT_INITIALIZED,
    NVSHMEM_STATUS_IS_BOOTSTRAPPED,
    NVSHMEM_STATUS_IS_INITIALIZED,
    NVSHMEM_STATUS_LIMITED_MPG,
    NVSHMEM_STATUS_FULL_MPG,
    NVSHMEM_STATUS_INVALID = 0x7fffffff
} nvshmemx_init_status_t;

enum nvshmemx_status {
    NVSHMEMX_SUCCESS,
    NVSHMEMX_ERROR_INVALID_VALUE,
    NVSHMEMX_ERROR_OUT_OF_MEMORY,
    NVSHMEMX_ERROR_NOT_SUPPORTED,
    NVSHMEMX_ERROR_SYMMETRY,
    NVSHMEMX_ERROR_GPU_NOT_SELECTED,
    NVSHMEMX_ERROR_COLLECTIVE_LAUNCH_FAILED,
    NVSHMEMX_ERROR_INTERNAL
};

enum { NVSHMEMX_INIT_THREAD_PES = 1, NVSHMEMX_INIT_WITH_MPI_COMM = 2, NVSHMEMX_INIT_WITH_SHMEM = 4, NVSHMEMX_INIT_WITH_UNIQUEID = 8 };

/* Both fields together are a shmemx_unique_id_t. */
typedef struct {
    int version;
    char internal[124];
} nvshmemx_uniqueid_t;

typedef struct {
    int version;
    nvshmemx_uniqueid_t *id;
    int myrank, nranks;
} nvshmemx_uniqueid_args_t;

typedef struct {
    int version;
    nvshmemx_uniqueid_args_t uid_args;
} nvshmemx_init_args_t;

/* Only the fields that the flags ask for are read. */
typedef struct {
    int version;
    void *mpi_comm;
    nvshmemx_init_args_t args;
} nvshmemx_init_attr_t;

typedef struct {
    int version;
    int num_contexts;
} nvshmem_team_config_t;

#define NVSHMEMX_UNIQUEID_INITIALIZER {0, {0}}
#define NVSHMEMX_UNIQUEID_ARGS_INITIALIZER {0, NULL, -1, -1}
#define NVSHMEMX_INIT_ARGS_INITIALIZER {0, NVSHMEMX_UNIQUEID_ARGS_INITIALIZER}
#define NVSHMEMX_INIT_ATTR_INITIALIZER {0, NULL, NVSHMEMX_INIT_ARGS_INITIALIZER}
#define NVSHMEM_TEAM_CONFIG_INITIALIZER {0, 0}
#define NVSHMEM_TEAM_CONFIG_MASK_NUM_CONTEXTS 1

/* Ours for NVSHMEM's. What is neither library's stays wrong. */
#define OXSHMEM_NV_CMP(cmp) ((unsigned)(cmp) <= 2 ? (cmp) + 1 : (unsigned)(cmp) <= 5 ? 9 - (cmp) : (cmp) == 6 ? -1 : (cmp))
#define OXSHMEM_NV_SIGNAL(op) ((unsigned)(op) - 9 <= 1 ? (op) - 9 : (unsigned)(op) <= 1 ? -1 : (op))

#endif
