/*
 * Extensions to OpenSHMEM: memory kinds, segments, spaces and mirrors (see docs/gpus.md), and more
 * collectives (see docs/collectives.md).
 *
 * Call them between shmem_init and shmem_finalize, which destroys whatever is left. The
 * collectives fail as the standard's do. No other routine ends the job over a bad argument or a
 * failing device: it returns an error code, or NULL, and shmemx_last_error gives the cause.
 * A handle that could not be made is set to its _INVALID.
 */
#ifndef OXSHMEM_SHMEMX_H
#define OXSHMEM_SHMEMX_H

#include "shmem.h"

#ifdef __cplusplus
extern "C" {
#endif

#define SHMEMX_SUCCESS 0
#define SHMEMX_ERR_ARGUMENT 1    /* a bad argument, or an invalid, destroyed or foreign handle */
#define SHMEMX_ERR_UNAVAILABLE 2 /* the class has no plugin, no library or no device here */
#define SHMEMX_ERR_STATE 3       /* the object's state does not allow it now */
#define SHMEMX_ERR_FAILED 4      /* a driver, a transport or another PE failed or refused */

/* The cause of this thread's latest error, or "". It is valid until the thread's next error. */
const char *shmemx_last_error(void);

/*
 * ---- Jobs without a launcher. See docs/running.md. ----
 *
 * These two may be called before shmem_init.
 */

typedef struct {
    char _bytes[128];
} shmemx_unique_id_t;

/* Names one new job. This process serves it, and so has to outlive it, whether it joins or not. */
int shmemx_get_unique_id(shmemx_unique_id_t *_id);

#define SHMEMX_INIT_WITH_UNIQUE_ID 1u  /* uses pe, n_pes and id */
#define SHMEMX_INIT_WITH_ALL_GATHER 2u /* uses pe, n_pes, all_gather and data */
#define SHMEMX_INIT_WITH_STORE 3u      /* uses pe, n_pes, store_set, store_get and data */
#define SHMEMX_INIT_WITH_MPI_COMM 4u   /* uses mpi_comm */

/* A program may have macros of these names. */
#pragma push_macro("pe")
#pragma push_macro("n_pes")
#pragma push_macro("id")
#pragma push_macro("data")
#undef pe
#undef n_pes
#undef id
#undef data

/* Start from all zeros. The functions return 0 for success, and are not called afterwards. */
typedef struct {
    int thread_level;
    int pe, n_pes;
    const shmemx_unique_id_t *id;
    /* The address of an MPI_Comm. */
    const void *mpi_comm;
    /* Fills `all` with each PE's `size` bytes, in order. */
    int (*all_gather)(void *_data, const void *_own, void *_all, size_t _size);
    /* A get waits for its key to be set. Each job needs a store, or a prefix, of its own. */
    int (*store_set)(void *_data, const char *_key, const void *_value, size_t _size);
    int (*store_get)(void *_data, const char *_key, void *_value, size_t _size);
    void *data;
} shmemx_init_attr_t;

#pragma pop_macro("pe")
#pragma pop_macro("n_pes")
#pragma pop_macro("id")
#pragma pop_macro("data")

/*
 * Like shmem_init_thread, in that job and not a launcher's. If the job does not form it returns an
 * error, and the process can try again. If the library is initialized, it only counts the call.
 */
int shmemx_init_attr(unsigned _how, const shmemx_init_attr_t *_attr);

/* ---- Kinds: where memory lives. Nothing here is collective. ---- */

typedef struct oxshmem_kind *shmemx_kind_t;

#define SHMEMX_KIND_INVALID OXSHMEM_HANDLE(shmemx_kind_t, 0)
/* Ordinary memory. It is never created or destroyed. */
#define SHMEMX_KIND_HOST OXSHMEM_HANDLE(shmemx_kind_t, 1)

/* A class is the name of a memkind component, so a plugin can add one. */
#define SHMEMX_CLASS_HOST "host"
#define SHMEMX_CLASS_CUDA "cuda"
#define SHMEMX_CLASS_HIP "hip"
#define SHMEMX_CLASS_ZE "ze"

/* Which device. All zeros is device 0. */
typedef struct {
    int device;              /* its ordinal; ignored if native_device is set */
    unsigned memory_ordinal; /* Level Zero: which of the device's memories */
    void *native_device;     /* Level Zero: a ze_device_handle_t, or NULL */
    void *native_context;    /* Level Zero: the program's ze_context_handle_t, or NULL */
} shmemx_kind_args_t;

/* How many devices a class has. */
int shmemx_device_count(const char *_class, int *_count);
/* The ordinal of the device with a vendor's handle, such as a ze_device_handle_t. */
int shmemx_device_ordinal(const char *_class, void *_native_device, int *_ordinal);
/* The ordinal of this thread's current device, or -1 if it has none. */
int shmemx_device_current(const char *_class, int *_ordinal);

/* A plugin's class of host memory, such as HBM, takes device 0. The flags are reserved: give 0. */
int shmemx_kind_create(const char *_class, const shmemx_kind_args_t *_args, unsigned long _flags,
                       shmemx_kind_t *_kind);
/* It is refused while the kind has segments, mirrors or allocations. */
int shmemx_kind_destroy(shmemx_kind_t _kind);

/* The strings are valid until the kind is destroyed. The host kind's device is -1. */
int shmemx_kind_get_class(shmemx_kind_t _kind, const char **_class);
int shmemx_kind_get_description(shmemx_kind_t _kind, const char **_description);
int shmemx_kind_get_device(shmemx_kind_t _kind, int *_ordinal);
int shmemx_kind_get_flags(shmemx_kind_t _kind, unsigned long *_flags);
/* Which initialization of the library owns it, counted from 1. The host kind's is the current. */
int shmemx_kind_get_owner(shmemx_kind_t _kind, unsigned long *_owner);
/* A pointer of the program's own, NULL at first. */
int shmemx_kind_set_data(shmemx_kind_t _kind, void *_data);
int shmemx_kind_get_data(shmemx_kind_t _kind, void **_data);

/* Memory of a kind that is not symmetric. A size of 0 gives NULL; freeing NULL does nothing. */
int shmemx_kind_alloc(shmemx_kind_t _kind, size_t _size, void **_memory);
int shmemx_kind_free(shmemx_kind_t _kind, void *_memory);

/* Copies within this PE, between host memory and any live kind. It is complete on return. */
int shmemx_memcpy(void *_dest, const void *_source, size_t _size);

/* ---- Segments: one PE's range of memory of a kind. Nothing here is collective. ---- */

typedef struct oxshmem_segment *shmemx_segment_t;

#define SHMEMX_SEGMENT_INVALID OXSHMEM_HANDLE(shmemx_segment_t, 0)

/*
 * With NULL for the memory the kind allocates it, and it is freed with the segment. A size of 0
 * then stands for SHMEM_DEVICE_SYMMETRIC_SIZE, or 256 MiB if that is not set. Memory that the
 * caller gives is aligned to 16 bytes or more, and stays the caller's.
 */
int shmemx_segment_create(shmemx_kind_t _kind, void *_memory, size_t _size,
                          shmemx_segment_t *_segment);
/* It is refused while a space uses the segment. */
int shmemx_segment_destroy(shmemx_segment_t _segment);
/* Any of the results may be NULL. */
int shmemx_segment_query(shmemx_segment_t _segment, shmemx_kind_t *_kind, void **_memory,
                         size_t *_size);

/*
 * ---- Spaces: a symmetric heap made of one segment from each member of a team. ----
 *
 * Its blocks are symmetric among the members, for put, get, signals, atomics, wait, test, locks
 * and collectives. PEs are numbered by the context or team of each call, as ever. Members may use
 * different kinds, and local buffers may be of any live kind.
 *
 * All but shmemx_space_query are collective over the team. If one member fails, all do, with a
 * message that names its PE, its device and the size.
 */

typedef struct oxshmem_space *shmemx_space_t;

#define SHMEMX_SPACE_INVALID OXSHMEM_HANDLE(shmemx_space_t, 0)

/* A space with a segment of its own. The size is as for shmemx_segment_create. */
int shmemx_space_create(shmem_team_t _team, shmemx_kind_t _kind, size_t _size,
                        shmemx_space_t *_space);
/*
 * A space that grows as the heap does, at fixed addresses, up to `limit` bytes on each member. For
 * 0 that is its share of the node's memory, or on a device 512 GiB. It fails if the kind cannot
 * reserve addresses.
 */
int shmemx_space_create_growing(shmem_team_t _team, shmemx_kind_t _kind, size_t _limit,
                                shmemx_space_t *_space);
/*
 * A space as large as the smallest of the segments. A member that could not make its segment
 * passes SHMEMX_SEGMENT_INVALID, so that the others do not wait for it.
 */
int shmemx_space_create_from(shmem_team_t _team, shmemx_segment_t _segment,
                             shmemx_space_t *_space);
/* Like shmem_free, it completes the default context only. Destroy a space before its team. */
int shmemx_space_destroy(shmemx_space_t _space);
/* This PE's kind and base, and the size that all members have now. Any result may be NULL. */
int shmemx_space_query(shmemx_space_t _space, shmemx_kind_t *_kind, void **_base, size_t *_size);

/* Like shmem_malloc and its relatives. They give NULL on every member or on none. */
void *shmemx_space_malloc(shmemx_space_t _space, size_t _size);
void *shmemx_space_calloc(shmemx_space_t _space, size_t _count, size_t _size);
/* The alignment cannot be greater than that of any member's segment. */
void *shmemx_space_align(shmemx_space_t _space, size_t _alignment, size_t _size);
int shmemx_space_free(shmemx_space_t _space, void *_block);

/*
 * ---- Teams. ----
 *
 * Makes a team of the `count` PEs in `pes`, numbered in that order. It is collective over those PEs
 * alone, and each gives the same list and `tag`. Teams of the same PEs that are made at the same
 * time, by different threads, need different tags. End it with shmem_team_destroy.
 */
int shmemx_team_create(const int *_pes, int _count, uint64_t _tag, shmem_team_t *_team);

/*
 * ---- Collectives. ----
 *
 * `dest` and `source` are symmetric. Counts and offsets are ordinary arrays, with an element for each
 * member, and count elements. TYPENAME is as for the standard's routine of that family.
 *
 * int shmemx_TYPENAME_OP_reduce_scatter(team, dest, source, size_t nelems)
 *     `source` has `nelems` for each member in turn, and each member's `dest` gets the reduction of
 *     its own block. `dest` may be that very block of `source`, and otherwise must not overlap it.
 * int shmemx_TYPENAME_collectv(team, dest, source, counts), shmemx_collectvmem
 *     A collect in which every member gives the same `counts`, and so none has to ask.
 * int shmemx_TYPENAME_alltoallv(team, dest, dest_counts, dest_offsets, source, source_counts,
 *                               source_offsets), shmemx_alltoallvmem
 *     Member i gets `source_counts[i]` elements from `source + source_offsets[i]`. What member j
 *     sends, which has to be `dest_counts[j]` elements, arrives at `dest + dest_offsets[j]`.
 * int shmemx_half_OP_reduce, shmemx_bfloat16_OP_reduce, and their _reduce_scatter
 *     For max, min, sum and prod, and with _sum_inscan and _sum_exscan. The elements are IEEE binary16,
 *     or the upper half of a float, under any type's name. Each step rounds to that type; a GPU's
 *     kernel instead works in float, and rounds once.
 */
#include "oxshmem/extended_collectives.h"

/*
 * ---- Communicators: collectives and messages on ordinary buffers, of any live kind. ----
 *
 * Members are ranked as `pes` lists them. They call the collectives in the same order, and each call
 * is complete on return. If members differ in a call or a size, all get SHMEMX_ERR_ARGUMENT, and may
 * go on. Sizes are in bytes and counts in elements, and both are one member's share.
 */

typedef struct oxshmem_comm *shmemx_comm_t;

#define SHMEMX_TYPE_INT8 1
#define SHMEMX_TYPE_INT16 2
#define SHMEMX_TYPE_INT32 3
#define SHMEMX_TYPE_INT64 4
#define SHMEMX_TYPE_UINT8 5
#define SHMEMX_TYPE_UINT16 6
#define SHMEMX_TYPE_UINT32 7
#define SHMEMX_TYPE_UINT64 8
#define SHMEMX_TYPE_HALF 9
#define SHMEMX_TYPE_BFLOAT16 10
#define SHMEMX_TYPE_FLOAT 11
#define SHMEMX_TYPE_DOUBLE 12
#define SHMEMX_TYPE_COMPLEXF 14
#define SHMEMX_TYPE_COMPLEXD 15

#define SHMEMX_OP_AND 1
#define SHMEMX_OP_OR 2
#define SHMEMX_OP_XOR 3
#define SHMEMX_OP_MAX 4
#define SHMEMX_OP_MIN 5
#define SHMEMX_OP_SUM 6
#define SHMEMX_OP_PROD 7

#define SHMEMX_ANY_RANK (-1)

/* Collective as shmemx_team_create is. */
int shmemx_comm_create(const int *_pes, int _count, uint64_t _tag, shmemx_comm_t *_comm);
/* It waits for nobody. A member that goes on to wait for this one gets an error. */
int shmemx_comm_destroy(shmemx_comm_t _comm);

int shmemx_comm_barrier(shmemx_comm_t _comm);
int shmemx_comm_broadcast(shmemx_comm_t _comm, void *_data, size_t _size, int _root);
int shmemx_comm_allreduce(shmemx_comm_t _comm, void *_data, size_t _count, int _type, int _op);
/* Only the root's data changes. */
int shmemx_comm_reduce(shmemx_comm_t _comm, void *_data, size_t _count, int _type, int _op, int _root);
int shmemx_comm_reduce_scatter(shmemx_comm_t _comm, void *_dest, const void *_source, size_t _count,
                               int _type, int _op);
int shmemx_comm_allgather(shmemx_comm_t _comm, void *_dest, const void *_source, size_t _size);
int shmemx_comm_gather(shmemx_comm_t _comm, void *_dest, const void *_source, size_t _size, int _root);
int shmemx_comm_scatter(shmemx_comm_t _comm, void *_dest, const void *_source, size_t _size, int _root);
/* Each buffer has a block for each member, one after another. */
int shmemx_comm_alltoallv(shmemx_comm_t _comm, void *_dest, const size_t *_dest_sizes,
                          const void *_source, const size_t *_source_sizes);

/* Returns once the source can be reused. A long message waits for its receiver. */
int shmemx_comm_send(shmemx_comm_t _comm, const void *_source, size_t _size, int _rank, int _tag);
/* The oldest message with this tag, which has to have this size. `sender` may be NULL. */
int shmemx_comm_recv(shmemx_comm_t _comm, void *_dest, size_t _size, int _rank, int _tag, int *_sender);

/*
 * ---- Mirrors: one buffer with a host side and a device side, copied only when stale. ----
 *
 * Nothing here is collective. While a write is outstanding only its release and the three
 * questions are allowed; while a read is, so are other reads.
 */

typedef struct oxshmem_mirror *shmemx_mirror_t;

#define SHMEMX_MIRROR_INVALID OXSHMEM_HANDLE(shmemx_mirror_t, 0)

#define SHMEMX_SIDE_HOST 0
#define SHMEMX_SIDE_DEVICE 1

#define SHMEMX_SET_COPY 0   /* copy the data, which may be of any kind */
#define SHMEMX_SET_OWN 1    /* take over memory from shmemx_kind_alloc of that side's kind */
#define SHMEMX_SET_BORROW 2 /* use the caller's memory until it is taken back or replaced */

/* The device side is of the kind, which may be the host's. At first neither side is valid. */
int shmemx_mirror_create(shmemx_kind_t _kind, size_t _size, shmemx_mirror_t *_mirror);
/* Frees what the mirror owns, never what it borrowed. */
int shmemx_mirror_destroy(shmemx_mirror_t _mirror);

/* Makes this side alone valid. It forgets what the side borrowed and frees what it owned. */
int shmemx_mirror_set(shmemx_mirror_t _mirror, int _side, int _mode, void *_data);
/* Brings the side up to date; the other stays as it is. It is an error if no side is valid. */
int shmemx_mirror_read(shmemx_mirror_t _mirror, int _side, const void **_data);
/* The same, and the other side becomes stale. */
int shmemx_mirror_write(shmemx_mirror_t _mirror, int _side, void **_data);
/* Ends a read or a write. */
int shmemx_mirror_release(shmemx_mirror_t _mirror, int _side);
/* Brings the borrowed buffer up to date, returns it and forgets it. That side becomes stale. */
int shmemx_mirror_take(shmemx_mirror_t _mirror, int _side, void **_data);

/* Each answers 1 or 0, and copies nothing. No side needs a sync when neither is valid. */
int shmemx_mirror_has_valid(shmemx_mirror_t _mirror, int *_answer);
int shmemx_mirror_has_borrowed(shmemx_mirror_t _mirror, int _side, int *_answer);
int shmemx_mirror_needs_sync(shmemx_mirror_t _mirror, int _side, int *_answer);
/* How often the mirror has copied from one side to the other. */
int shmemx_mirror_get_syncs(shmemx_mirror_t _mirror, size_t *_count);

#ifdef __cplusplus
}
#endif

#endif
