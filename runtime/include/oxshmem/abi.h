/*
 * The plugin ABI. Include oxshmem/plugin.h, which adds macros to it.
 *
 * Generated from framework/abi and the traits of framework/src/interfaces. Do not edit.
 * A comment that speaks of a default describes Rust's: in C, every entry of a table is filled.
 */
#ifndef OXSHMEM_ABI_H
#define OXSHMEM_ABI_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct OxshmemRawSpan OxshmemRawSpan;
typedef struct OxshmemRawError OxshmemRawError;
typedef struct OxshmemExtensionId OxshmemExtensionId;
typedef struct OxshmemRawHandle OxshmemRawHandle;
typedef struct OxshmemMaybeRawHandle OxshmemMaybeRawHandle;
typedef struct OxshmemReplyMaybeRawHandle OxshmemReplyMaybeRawHandle;
typedef struct OxshmemHeader OxshmemHeader;
typedef struct OxshmemObjectHeader OxshmemObjectHeader;
typedef struct OxshmemReplyObjectHeader OxshmemReplyObjectHeader;
typedef struct OxshmemJob OxshmemJob;
typedef struct OxshmemReplyJob OxshmemReplyJob;
typedef struct OxshmemReplyBool OxshmemReplyBool;
typedef struct OxshmemListU8 OxshmemListU8;
typedef struct OxshmemReplyListU8 OxshmemReplyListU8;
typedef struct OxshmemListU32 OxshmemListU32;
typedef struct OxshmemReplyListU32 OxshmemReplyListU32;
typedef struct OxshmemListListU8 OxshmemListListU8;
typedef struct OxshmemReplyListListU8 OxshmemReplyListListU8;
typedef struct OxshmemReplyReach OxshmemReplyReach;
typedef struct OxshmemOffers OxshmemOffers;
typedef struct OxshmemReplyOffers OxshmemReplyOffers;
typedef struct OxshmemMaybeListU8 OxshmemMaybeListU8;
typedef struct OxshmemReplyMaybeListU8 OxshmemReplyMaybeListU8;
typedef struct OxshmemRawRemote OxshmemRawRemote;
typedef struct OxshmemAmo OxshmemAmo;
typedef struct OxshmemStrided OxshmemStrided;
typedef struct OxshmemChannelTable OxshmemChannelTable;
typedef struct OxshmemObjectChannelTable OxshmemObjectChannelTable;
typedef struct OxshmemReplyObjectChannelTable OxshmemReplyObjectChannelTable;
typedef struct OxshmemSpmlTable OxshmemSpmlTable;
typedef struct OxshmemObjectSpmlTable OxshmemObjectSpmlTable;
typedef struct OxshmemMaybeObjectSpmlTable OxshmemMaybeObjectSpmlTable;
typedef struct OxshmemReplyMaybeObjectSpmlTable OxshmemReplyMaybeObjectSpmlTable;
typedef struct OxshmemHostTable OxshmemHostTable;
typedef struct OxshmemObjectHostTable OxshmemObjectHostTable;
typedef struct OxshmemEntry OxshmemEntry;
typedef struct OxshmemRoot OxshmemRoot;
typedef struct OxshmemReplyU64 OxshmemReplyU64;
typedef struct OxshmemAtomicChannelTable OxshmemAtomicChannelTable;
typedef struct OxshmemObjectAtomicChannelTable OxshmemObjectAtomicChannelTable;
typedef struct OxshmemReplyObjectAtomicChannelTable OxshmemReplyObjectAtomicChannelTable;
typedef struct OxshmemAtomicTable OxshmemAtomicTable;
typedef struct OxshmemReplyUsize OxshmemReplyUsize;
typedef struct OxshmemMaybeI32 OxshmemMaybeI32;
typedef struct OxshmemRawTicket OxshmemRawTicket;
typedef struct OxshmemReplyRawTicket OxshmemReplyRawTicket;
typedef struct OxshmemBlockTable OxshmemBlockTable;
typedef struct OxshmemObjectBlockTable OxshmemObjectBlockTable;
typedef struct OxshmemReplyObjectBlockTable OxshmemReplyObjectBlockTable;
typedef struct OxshmemMemKindTable OxshmemMemKindTable;
typedef struct OxshmemReplyU32 OxshmemReplyU32;
typedef struct OxshmemBufferTable OxshmemBufferTable;
typedef struct OxshmemObjectBufferTable OxshmemObjectBufferTable;
typedef struct OxshmemReplyObjectBufferTable OxshmemReplyObjectBufferTable;
typedef struct OxshmemReservationTable OxshmemReservationTable;
typedef struct OxshmemObjectReservationTable OxshmemObjectReservationTable;
typedef struct OxshmemReplyObjectReservationTable OxshmemReplyObjectReservationTable;
typedef struct OxshmemWordStore OxshmemWordStore;
typedef struct OxshmemItemsWordStore OxshmemItemsWordStore;
typedef struct OxshmemQueueTable OxshmemQueueTable;
typedef struct OxshmemObjectQueueTable OxshmemObjectQueueTable;
typedef struct OxshmemReplyObjectQueueTable OxshmemReplyObjectQueueTable;
typedef struct OxshmemReplyLanguage OxshmemReplyLanguage;
typedef struct OxshmemGrid OxshmemGrid;
typedef struct OxshmemMaybeUsize OxshmemMaybeUsize;
typedef struct OxshmemDeviceTable OxshmemDeviceTable;
typedef struct OxshmemObjectDeviceTable OxshmemObjectDeviceTable;
typedef struct OxshmemReplyObjectDeviceTable OxshmemReplyObjectDeviceTable;
typedef struct OxshmemDeviceChoice OxshmemDeviceChoice;
typedef struct OxshmemMaybeU32 OxshmemMaybeU32;
typedef struct OxshmemReplyMaybeU32 OxshmemReplyMaybeU32;
typedef struct OxshmemListListU32 OxshmemListListU32;
typedef struct OxshmemReplyListListU32 OxshmemReplyListListU32;
typedef struct OxshmemDeviceClassTable OxshmemDeviceClassTable;
typedef struct OxshmemContextTable OxshmemContextTable;
typedef struct OxshmemObjectContextTable OxshmemObjectContextTable;
typedef struct OxshmemReplyObjectContextTable OxshmemReplyObjectContextTable;
typedef struct OxshmemListObjectChannelTable OxshmemListObjectChannelTable;
typedef struct OxshmemCtxTable OxshmemCtxTable;
typedef struct OxshmemTask OxshmemTask;
typedef struct OxshmemDeviceContextTable OxshmemDeviceContextTable;
typedef struct OxshmemObjectDeviceContextTable OxshmemObjectDeviceContextTable;
typedef struct OxshmemReplyObjectDeviceContextTable OxshmemReplyObjectDeviceContextTable;
typedef struct OxshmemReplyMaybeUsize OxshmemReplyMaybeUsize;
typedef struct OxshmemWork OxshmemWork;
typedef struct OxshmemItemsWork OxshmemItemsWork;
typedef struct OxshmemMembersTable OxshmemMembersTable;
typedef struct OxshmemObjectMembersTable OxshmemObjectMembersTable;
typedef struct OxshmemDeviceCtxTable OxshmemDeviceCtxTable;
typedef struct OxshmemRawOperand OxshmemRawOperand;
typedef struct OxshmemRawReduction OxshmemRawReduction;
typedef struct OxshmemRawStream OxshmemRawStream;
typedef struct OxshmemRawCall OxshmemRawCall;
typedef struct OxshmemCollectivesTable OxshmemCollectivesTable;
typedef struct OxshmemObjectCollectivesTable OxshmemObjectCollectivesTable;
typedef struct OxshmemMaybeObjectCollectivesTable OxshmemMaybeObjectCollectivesTable;
typedef struct OxshmemReplyMaybeObjectCollectivesTable OxshmemReplyMaybeObjectCollectivesTable;
typedef struct OxshmemGroupFacts OxshmemGroupFacts;
typedef struct OxshmemReplyGroupFacts OxshmemReplyGroupFacts;
typedef struct OxshmemPlace OxshmemPlace;
typedef struct OxshmemMaybePlace OxshmemMaybePlace;
typedef struct OxshmemReplyMaybePlace OxshmemReplyMaybePlace;
typedef struct OxshmemReplyRawOperand OxshmemReplyRawOperand;
typedef struct OxshmemMaybeRawOperand OxshmemMaybeRawOperand;
typedef struct OxshmemReplyMaybeRawOperand OxshmemReplyMaybeRawOperand;
typedef struct OxshmemReplyObjectCollectivesTable OxshmemReplyObjectCollectivesTable;
typedef struct OxshmemMaybeObjectDeviceTable OxshmemMaybeObjectDeviceTable;
typedef struct OxshmemReplyMaybeObjectDeviceTable OxshmemReplyMaybeObjectDeviceTable;
typedef struct OxshmemGroupTable OxshmemGroupTable;
typedef struct OxshmemObjectGroupTable OxshmemObjectGroupTable;
typedef struct OxshmemDeviceScollTable OxshmemDeviceScollTable;
typedef struct OxshmemScollTable OxshmemScollTable;

/**
 * The version that a plugin's manifest and root must state. It changes only if a table has to.
 */
#define OXSHMEM_ABI_VERSION 2

/**
 * Why a call failed.
 */
enum OxshmemErrorKind
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint8_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
  /**
   * The component cannot run here; another may.
   */
  OXSHMEM_ERROR_KIND_DECLINED,
  /**
   * The component does not offer this operation.
   */
  OXSHMEM_ERROR_KIND_UNSUPPORTED,
  /**
   * The operation went wrong.
   */
  OXSHMEM_ERROR_KIND_FAILED,
  /**
   * The component panicked.
   */
  OXSHMEM_ERROR_KIND_PANICKED,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum OxshmemErrorKind OxshmemErrorKind;
#else
typedef uint8_t OxshmemErrorKind;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

/**
 * Which PEs an spml can serve.
 */
enum OxshmemReach
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint8_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
  /**
   * Those whose memory is mapped into this process.
   */
  OXSHMEM_REACH_NODE,
  /**
   * All of them, this one included.
   */
  OXSHMEM_REACH_EVERYWHERE,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum OxshmemReach OxshmemReach;
#else
typedef uint8_t OxshmemReach;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

/**
 * What an atomic operation does to its word.
 */
enum OxshmemAmoKind
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint8_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
  /**
   * Leaves it as it is.
   */
  OXSHMEM_AMO_KIND_FETCH,
  /**
   * Replaces it with the operand.
   */
  OXSHMEM_AMO_KIND_SWAP,
  /**
   * Replaces it with the operand if it equals `compare`.
   */
  OXSHMEM_AMO_KIND_COMPARE_SWAP,
  /**
   * Adds the operand, wrapping around.
   */
  OXSHMEM_AMO_KIND_ADD,
  /**
   * Keeps only the operand's bits.
   */
  OXSHMEM_AMO_KIND_AND,
  /**
   * Sets the operand's bits.
   */
  OXSHMEM_AMO_KIND_OR,
  /**
   * Flips the operand's bits.
   */
  OXSHMEM_AMO_KIND_XOR,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum OxshmemAmoKind OxshmemAmoKind;
#else
typedef uint8_t OxshmemAmoKind;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

/**
 * Which threads use a channel.
 */
enum OxshmemSharing
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint8_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
  /**
   * One at a time, though not always the same one.
   */
  OXSHMEM_SHARING_SERIALIZED,
  /**
   * Several at once.
   */
  OXSHMEM_SHARING_CONCURRENT,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum OxshmemSharing OxshmemSharing;
#else
typedef uint8_t OxshmemSharing;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

/**
 * Bytes, or UTF-8 text with no terminator. The address of none may be null.
 */
struct OxshmemRawSpan {
  uint8_t *address;
  size_t len;
};

struct OxshmemRawError {
  OxshmemErrorKind kind;
  OxshmemRawSpan message;
  /**
   * Null for an error that is a constant.
   */
  void (*release)(OxshmemRawError*);
};

/**
 * Null if the call succeeded. Every call has one, so that a panic always has a way out.
 */
typedef OxshmemRawError *OxshmemStatus;

/**
 * The receiver of a call through a table.
 */
typedef const void *OxshmemThis;

/**
 * Names an extension and the version of its layout.
 */
struct OxshmemExtensionId {
  uint8_t name[28];
  uint32_t version;
};

struct OxshmemRawHandle {
  OxshmemExtensionId id;
  const void *pointer;
};

struct OxshmemMaybeRawHandle {
  uint8_t is_some;
  OxshmemRawHandle value;
};

struct OxshmemReplyMaybeRawHandle {
  OxshmemStatus error;
  /**
   * Ignored after an error.
   */
  OxshmemMaybeRawHandle value;
};

/**
 * The start of every table.
 */
struct OxshmemHeader {
  /**
   * Of the whole table, in bytes.
   */
  size_t size;
  /**
   * The object's holder calls it once, last.
   */
  void (*release)(OxshmemThis);
  OxshmemReplyMaybeRawHandle (*extension)(OxshmemThis, OxshmemExtensionId);
};

/**
 * An object whose methods are in `table`, which lasts for ever and has no null entry.
 */
struct OxshmemObjectHeader {
  OxshmemThis this_;
  const OxshmemHeader *table;
};

struct OxshmemReplyObjectHeader {
  OxshmemStatus error;
  /**
   * Ignored after an error.
   */
  OxshmemObjectHeader value;
};

/**
 * The job that a component serves.
 */
struct OxshmemJob {
  /**
   * This PE's number.
   */
  uint32_t pe;
  /**
   * The number of PEs in the job.
   */
  uint32_t n_pes;
  /**
   * The number of PEs, this one included, whose memory this PE can map.
   */
  uint32_t node_pes;
  /**
   * This PE's position among those, by ascending number.
   */
  uint32_t node_rank;
  /**
   * Whether several of the program's threads may call at once.
   */
  bool threads;
  /**
   * Whether the node has more PEs than CPUs for them, so that polling keeps a peer from running.
   */
  bool oversubscribed;
};

struct OxshmemReplyJob {
  OxshmemStatus error;
  /**
   * Ignored after an error.
   */
  OxshmemJob value;
};

struct OxshmemReplyBool {
  OxshmemStatus error;
  /**
   * Ignored after an error.
   */
  bool value;
};

/**
 * Its receiver moves the items out, and then passes `items` and `len` to `release` unless that is
 * null.
 */
struct OxshmemListU8 {
  uint8_t *items;
  size_t len;
  void (*release)(void*, size_t);
};

struct OxshmemReplyListU8 {
  OxshmemStatus error;
  /**
   * Ignored after an error.
   */
  OxshmemListU8 value;
};

/**
 * Its receiver moves the items out, and then passes `items` and `len` to `release` unless that is
 * null.
 */
struct OxshmemListU32 {
  uint32_t *items;
  size_t len;
  void (*release)(void*, size_t);
};

struct OxshmemReplyListU32 {
  OxshmemStatus error;
  /**
   * Ignored after an error.
   */
  OxshmemListU32 value;
};

/**
 * Its receiver moves the items out, and then passes `items` and `len` to `release` unless that is
 * null.
 */
struct OxshmemListListU8 {
  OxshmemListU8 *items;
  size_t len;
  void (*release)(void*, size_t);
};

struct OxshmemReplyListListU8 {
  OxshmemStatus error;
  /**
   * Ignored after an error.
   */
  OxshmemListListU8 value;
};

struct OxshmemReplyReach {
  OxshmemStatus error;
  /**
   * Ignored after an error.
   */
  OxshmemReach value;
};

/**
 * What an spml has or wants beyond puts and gets.
 */
struct OxshmemOffers {
  /**
   * It pins nothing that it registers. If that holds for all that touch the heap, freed pages go
   * back to the system, and swap counts as room.
   */
  bool pageable;
  /**
   * A thread of its own serves other PEs while the program computes.
   */
  bool progress_thread;
  /**
   * Its channels implement `put_signal`.
   */
  bool put_signal;
  /**
   * Its channels implement `put_strided` and `get_strided`.
   */
  bool strided;
  /**
   * It reaches only the node, yet wants keys and addresses, and needs no mapping. One that
   * reaches everywhere always gets them.
   */
  bool keys;
};

struct OxshmemReplyOffers {
  OxshmemStatus error;
  /**
   * Ignored after an error.
   */
  OxshmemOffers value;
};

/**
 * A range of symmetric memory. Its number is the same on every PE; spaces have those from 3 up.
 */
typedef uint32_t OxshmemArena;
/**
 * The symmetric heap.
 */
#define OXSHMEM_ARENA_HEAP 0
/**
 * The executable's global and static variables.
 */
#define OXSHMEM_ARENA_STATICS 1
/**
 * The runtime's own counters.
 */
#define OXSHMEM_ARENA_CONTROL 2

struct OxshmemMaybeListU8 {
  uint8_t is_some;
  OxshmemListU8 value;
};

struct OxshmemReplyMaybeListU8 {
  OxshmemStatus error;
  /**
   * Ignored after an error.
   */
  OxshmemMaybeListU8 value;
};

struct OxshmemRawRemote {
  uint32_t pe;
  uint32_t region;
  /**
   * In the owner's process. Zero for an spml that serves only the node and does not ask for keys.
   */
  uint64_t address;
  size_t len;
  OxshmemRawSpan key;
  /**
   * Null if the target is not mapped into this process.
   */
  uint8_t *mapped;
};

/**
 * Valid and unchanged for the call only. As a reference, it tells the compiler not to copy it.
 */
typedef const OxshmemRawRemote *OxshmemRemoteRef;

/**
 * An atomic operation. The target's length, 4 or 8, is its width; 4-byte values are zero-extended.
 */
struct OxshmemAmo {
  /**
   * What it does.
   */
  OxshmemAmoKind kind;
  /**
   * The value that it does that with.
   */
  uint64_t operand;
  /**
   * For `AmoKind::CompareSwap`, the value that the word must hold.
   */
  uint64_t compare;
};

/**
 * The shape of a strided transfer, in bytes. Each side's span covers all of that side's blocks;
 * with a negative stride, the first block is the highest one.
 */
struct OxshmemStrided {
  /**
   * The length of a block.
   */
  size_t len;
  /**
   * The number of blocks.
   */
  size_t count;
  /**
   * From the start of one block of the destination to that of the next.
   */
  ptrdiff_t dest_stride;
  /**
   * The same for the source.
   */
  ptrdiff_t source_stride;
};

/**
 * One context's stream of transfers.
 *
 * Source and destination have the same length, never zero. Local buffers are not registered.
 * A `Remote` stays valid until the next `quiet` returns. What was issued must arrive even if
 * neither PE makes another call. Any error ends the job. However many threads call a
 * `Serialized` channel, it must not corrupt memory.
 */
struct OxshmemChannelTable {
  OxshmemHeader header;
  /**
   * (this, dest, source)
   * Returns once `source` may be reused. The default copies to a mapped PE.
   */
  OxshmemStatus (*put)(OxshmemThis, OxshmemRemoteRef, OxshmemRawSpan);
  /**
   * (this, dest, source)
   * Returns once `dest` is filled. The default copies from a mapped PE.
   */
  OxshmemStatus (*get)(OxshmemThis, OxshmemRawSpan, OxshmemRemoteRef);
  /**
   * (this, dest, source)
   * Starts a put, and may return at once.
   *
   * # Safety
   * `source` stays valid and unchanged until the next `quiet` returns.
   */
  OxshmemStatus (*put_nbi)(OxshmemThis, OxshmemRemoteRef, OxshmemRawSpan);
  /**
   * (this, dest, source)
   * Starts a get, and may return at once.
   *
   * # Safety
   * `dest` stays valid and otherwise unused until the next `quiet` returns.
   */
  OxshmemStatus (*get_nbi)(OxshmemThis, OxshmemRawSpan, OxshmemRemoteRef);
  /**
   * (this, dest, source, deferred, signal, amo)
   * Starts a put, and then `amo`, a swap or an addition, on the 8 bytes of `signal`, which are
   * on the same PE. The signal is seen only after the data, and is atomic against the atomic
   * component that runs over this spml. Called only if offered.
   *
   * # Safety
   * If it is `deferred`, as for `put_nbi`. Otherwise it returns once `source` may be reused.
   */
  OxshmemStatus (*put_signal)(OxshmemThis,
                              OxshmemRemoteRef,
                              OxshmemRawSpan,
                              bool,
                              OxshmemRemoteRef,
                              OxshmemAmo);
  /**
   * (this, dest, source, shape)
   * Like `put`, for blocks of `shape`. The spans' lengths are their own extents, and the
   * gaps are left alone. Called only if offered.
   */
  OxshmemStatus (*put_strided)(OxshmemThis,
                               OxshmemRemoteRef,
                               OxshmemRawSpan,
                               OxshmemStrided);
  /**
   * (this, dest, source, shape)
   * The same for `get`.
   */
  OxshmemStatus (*get_strided)(OxshmemThis,
                               OxshmemRawSpan,
                               OxshmemRemoteRef,
                               OxshmemStrided);
  /**
   * (this, pe, message)
   * Has `pe` pass `message` to `Host::serve`, even while its program
   * computes, and returns the answer. Each is at most 256 bytes. It is not ordered with
   * transfers.
   */
  OxshmemReplyListU8 (*request)(OxshmemThis, uint32_t, OxshmemRawSpan);
  /**
   * (this)
   * Makes earlier puts arrive at each PE before later ones.
   */
  OxshmemStatus (*fence)(OxshmemThis);
  /**
   * (this)
   * Returns once everything issued is complete and visible to all PEs.
   */
  OxshmemStatus (*quiet)(OxshmemThis);
  /**
   * (this, pe)
   * The same for what was issued to `pe`.
   */
  OxshmemStatus (*quiet_pe)(OxshmemThis, uint32_t);
  /**
   * (this)
   * Moves outstanding work along without blocking. A waiting PE calls it over and over.
   */
  OxshmemStatus (*progress)(OxshmemThis);
};

/**
 * An object whose methods are in `table`, which lasts for ever and has no null entry.
 */
struct OxshmemObjectChannelTable {
  OxshmemThis this_;
  const OxshmemChannelTable *table;
};

struct OxshmemReplyObjectChannelTable {
  OxshmemStatus error;
  /**
   * Ignored after an error.
   */
  OxshmemObjectChannelTable value;
};

/**
 * A transport. Each peer is served by the selected spml of highest priority that reaches it.
 */
struct OxshmemSpmlTable {
  OxshmemHeader header;
  /**
   * (this)
   * Which PEs it can serve.
   */
  OxshmemReplyReach (*reach)(OxshmemThis);
  /**
   * (this)
   * Called once it is selected: the time to publish an address and start a thread. It may
   * still decline, as may the `start` of any framework.
   */
  OxshmemStatus (*start)(OxshmemThis);
  /**
   * (this)
   * What it has or wants beyond puts and gets. It may be asked before `start`.
   */
  OxshmemReplyOffers (*offers)(OxshmemThis);
  /**
   * (this, pe, arena)
   * Whether the runtime may reach this mapped arena of `pe` with plain loads and stores,
   * without calling the component.
   */
  OxshmemReplyBool (*grants_direct)(OxshmemThis, uint32_t, OxshmemArena);
  /**
   * (this, region, memory)
   * Opens `memory` to other PEs. Returns the key that they need, of at most 1 KiB.
   *
   * # Safety
   * `memory` stays valid, and no Rust reference to it is used, until `deregister`.
   */
  OxshmemReplyListU8 (*register_)(OxshmemThis, uint32_t, OxshmemRawSpan);
  /**
   * (this, kind, class, device)
   * The program is creating kind number `kind` on a device of `class`. An error refuses it.
   */
  OxshmemStatus (*kind_created)(OxshmemThis, uint32_t, OxshmemRawSpan, uint32_t);
  /**
   * (this, kind)
   * A kind that it did not refuse is gone, and so are its regions.
   */
  OxshmemStatus (*kind_destroyed)(OxshmemThis, uint32_t);
  /**
   * (this, region, memory, kind)
   * Like `register`, for device memory of `kind`. `None` means that it cannot reach the
   * memory, and the runtime stages it. Channels see no device address, as a target or as a
   * local buffer, outside the regions that were accepted here.
   *
   * # Safety
   * As for `register`.
   */
  OxshmemReplyMaybeListU8 (*register_device)(OxshmemThis,
                                                    uint32_t,
                                                    OxshmemRawSpan,
                                                    uint32_t);
  /**
   * (this, region)
   * Closes a region. No PE has an operation on it outstanding.
   */
  OxshmemStatus (*deregister)(OxshmemThis, uint32_t);
  /**
   * (this, sharing)
   * Makes the channel of one context. It is quieted before it is dropped, and dropped
   * before the component is.
   */
  OxshmemReplyObjectChannelTable (*open_channel)(OxshmemThis, OxshmemSharing);
};

/**
 * An object whose methods are in `table`, which lasts for ever and has no null entry.
 */
struct OxshmemObjectSpmlTable {
  OxshmemThis this_;
  const OxshmemSpmlTable *table;
};

struct OxshmemMaybeObjectSpmlTable {
  uint8_t is_some;
  OxshmemObjectSpmlTable value;
};

struct OxshmemReplyMaybeObjectSpmlTable {
  OxshmemStatus error;
  /**
   * Ignored after an error.
   */
  OxshmemMaybeObjectSpmlTable value;
};

/**
 * The runtime, as one component sees it. Any thread may call it.
 */
struct OxshmemHostTable {
  OxshmemHeader header;
  /**
   * (this)
   * The job that the component is to serve.
   */
  OxshmemReplyJob (*job)(OxshmemThis);
  /**
   * (this)
   * Whether the user's list for its framework names this component, as `--mca spml shm,ucx`
   * does. One that is not safe everywhere declines unless it is named.
   */
  OxshmemReplyBool (*is_named)(OxshmemThis);
  /**
   * (this, level, text)
   * Prints `text` if `<framework>_base_verbose` is at least `level`. Level 0 is a warning,
   * shown once per job. `oshinfo` shows what a query logs at level 1, so name the library's
   * release and the devices there.
   */
  OxshmemStatus (*log)(OxshmemThis, uint32_t, OxshmemRawSpan);
  /**
   * (this, key, value)
   * Makes `value`, of at most 64 KiB, known to this component on other PEs. Call it in
   * `start`, with a short key of lower-case letters.
   */
  OxshmemStatus (*publish)(OxshmemThis, OxshmemRawSpan, OxshmemRawSpan);
  /**
   * (this, pe, key)
   * What this component published on `pe`. It works once start-up is over and may ask the
   * launcher, so call it on first use and remember the answer.
   */
  OxshmemReplyListU8 (*lookup)(OxshmemThis, uint32_t, OxshmemRawSpan);
  /**
   * (this, pe)
   * The name of the machine that `pe` runs on, for messages.
   */
  OxshmemReplyListU8 (*host_name)(OxshmemThis, uint32_t);
  /**
   * (this)
   * The PEs on this PE's node, itself included, in ascending order.
   */
  OxshmemReplyListU32 (*node_pes)(OxshmemThis);
  /**
   * (this)
   * The network interfaces, such as `eth0`, that reach the job's other hosts, so that a
   * transport need listen on no others. With no other host, it is the loopback interface.
   */
  OxshmemReplyListListU8 (*interfaces)(OxshmemThis);
  /**
   * (this)
   * For an atomic component, the selected spml with the widest reach.
   */
  OxshmemReplyMaybeObjectSpmlTable (*transport)(OxshmemThis);
  /**
   * (this, message)
   * Answers a `Channel::request` that has reached this PE. It
   * makes no call to an spml.
   */
  OxshmemReplyListU8 (*serve)(OxshmemThis, OxshmemRawSpan);
  /**
   * (this, message)
   * Ends the job with `message`, for a thread that has no caller to return an error to.
   * It returns only where the program outlives its job, as a Python program does.
   */
  OxshmemStatus (*end_job)(OxshmemThis, OxshmemRawSpan);
};

/**
 * An object whose methods are in `table`, which lasts for ever and has no null entry.
 */
struct OxshmemObjectHostTable {
  OxshmemThis this_;
  const OxshmemHostTable *table;
};

/**
 * One interface that a plugin uses. The loader passes over those that it does not know.
 */
struct OxshmemEntry {
  /**
   * Such as `spml` or `channel`.
   */
  OxshmemRawSpan interface;
  /**
   * The component that `query` makes, if there is one.
   */
  OxshmemRawSpan component;
  /**
   * Takes each parameter's short name followed by its value, their count, and the host.
   */
  OxshmemReplyObjectHeader (*query)(const OxshmemRawSpan*,
                                           size_t,
                                           OxshmemObjectHostTable);
  /**
   * Null, or a table of the interface, so that a faulty one is found before any job uses it.
   */
  const OxshmemHeader *table;
  /**
   * Null, or the `TypeLayout` that `abi_stable` 0.11 gives the interface's table.
   */
  const void *layout;
};

/**
 * The symbol `oxshmem_plugin`.
 */
struct OxshmemRoot {
  uint32_t abi_version;
  const OxshmemEntry *entries;
  size_t count;
};

struct OxshmemReplyU64 {
  OxshmemStatus error;
  /**
   * Ignored after an error.
   */
  uint64_t value;
};

/**
 * One context's stream of atomic operations.
 *
 * A target is aligned and 4 or 8 bytes long, and no other byte is touched. `fence`, `quiet`
 * and `progress` are called before the transport's, so a channel that leaves nothing
 * outstanding outside the transport needs none of them. Any error ends the job.
 */
struct OxshmemAtomicChannelTable {
  OxshmemHeader header;
  /**
   * (this, target, amo)
   * Performs `amo` and returns the word's old value.
   */
  OxshmemReplyU64 (*fetch)(OxshmemThis, OxshmemRemoteRef, OxshmemAmo);
  /**
   * (this, target, amo)
   * Performs `amo` by the time the next `quiet` returns.
   */
  OxshmemStatus (*post)(OxshmemThis, OxshmemRemoteRef, OxshmemAmo);
  /**
   * (this, result, target, amo)
   * The same, and stores the old value in `result`.
   *
   * # Safety
   * `result` stays valid and otherwise unused until this channel's next `quiet`, and then the
   * transport's, have returned.
   */
  OxshmemStatus (*fetch_nbi)(OxshmemThis, OxshmemRawSpan, OxshmemRemoteRef, OxshmemAmo);
  /**
   * (this)
   * Makes earlier operations reach each PE before later ones.
   */
  OxshmemStatus (*fence)(OxshmemThis);
  /**
   * (this)
   * Returns once everything issued is complete, or left to the transport's `quiet`.
   */
  OxshmemStatus (*quiet)(OxshmemThis);
  /**
   * (this)
   * Moves outstanding work along without blocking.
   */
  OxshmemStatus (*progress)(OxshmemThis);
};

/**
 * An object whose methods are in `table`, which lasts for ever and has no null entry.
 */
struct OxshmemObjectAtomicChannelTable {
  OxshmemThis this_;
  const OxshmemAtomicChannelTable *table;
};

struct OxshmemReplyObjectAtomicChannelTable {
  OxshmemStatus error;
  /**
   * Ignored after an error.
   */
  OxshmemObjectAtomicChannelTable value;
};

/**
 * A way to update words atomically. One serves the whole job, every PE's own words included,
 * since the atomics of a CPU and a NIC need not be atomic against each other.
 */
struct OxshmemAtomicTable {
  OxshmemHeader header;
  /**
   * (this)
   * Called once it is selected, after its transport has started.
   */
  OxshmemStatus (*start)(OxshmemThis);
  /**
   * (this, pe, arena)
   * Whether the runtime may use the CPU's atomics on this mapped arena of `pe`. Say yes
   * only if they are atomic against everything this component does there, from any PE.
   */
  OxshmemReplyBool (*grants_direct)(OxshmemThis, uint32_t, OxshmemArena);
  /**
   * (this)
   * Whether the transport's `fence` orders these operations against its puts. If not, a
   * fence has to wait for both to complete.
   */
  OxshmemReplyBool (*ordered_with_transport)(OxshmemThis);
  /**
   * (this, transport)
   * Makes the channel of one context, beside that context's channel of
   * `Host::transport`. The same threads use both.
   */
  OxshmemReplyObjectAtomicChannelTable (*open_channel)(OxshmemThis,
                                                              OxshmemObjectChannelTable);
};

struct OxshmemReplyUsize {
  OxshmemStatus error;
  /**
   * Ignored after an error.
   */
  size_t value;
};

struct OxshmemMaybeI32 {
  uint8_t is_some;
  int32_t value;
};

struct OxshmemRawTicket {
  OxshmemListU8 bytes;
  OxshmemMaybeI32 descriptor;
};

struct OxshmemReplyRawTicket {
  OxshmemStatus error;
  /**
   * Ignored after an error.
   */
  OxshmemRawTicket value;
};

/**
 * A range of addresses, released when dropped.
 *
 * # Safety
 * `address` never changes. Until the block is dropped, its committed bytes can be read and
 * written there, and nothing else in the process uses them. Its ticket is for those bytes.
 */
struct OxshmemBlockTable {
  OxshmemHeader header;
  /**
   * (this)
   * Where it starts in this process.
   */
  OxshmemReplyUsize (*address)(OxshmemThis);
  /**
   * (this, len)
   * Makes the first `len` bytes usable. New ones read as zero and old ones are kept. After
   * an error, such as a lack of memory, the block is as it was.
   */
  OxshmemStatus (*commit)(OxshmemThis, size_t);
  /**
   * (this)
   * How many of its bytes already count against the machine's free memory.
   */
  OxshmemReplyUsize (*resident)(OxshmemThis);
  /**
   * (this)
   * What another PE of this node needs to import it.
   */
  OxshmemReplyRawTicket (*export_)(OxshmemThis);
};

/**
 * An object whose methods are in `table`, which lasts for ever and has no null entry.
 */
struct OxshmemObjectBlockTable {
  OxshmemThis this_;
  const OxshmemBlockTable *table;
};

struct OxshmemReplyObjectBlockTable {
  OxshmemStatus error;
  /**
   * Ignored after an error.
   */
  OxshmemObjectBlockTable value;
};

/**
 * A kind of host memory: the CPU can load, store and use its atomics there. The symmetric heap
 * is of the kind with the highest priority.
 *
 * # Safety
 * A block that it returns has the length that was asked for, or that the exporter reserved.
 */
struct OxshmemMemKindTable {
  OxshmemHeader header;
  /**
   * (this)
   * Whether its blocks are shared memory that it does not pin: see
   * `Offers::pageable`.
   */
  OxshmemReplyBool (*is_pageable)(OxshmemThis);
  /**
   * (this)
   * Called once it is selected.
   */
  OxshmemStatus (*start)(OxshmemThis);
  /**
   * (this, len, align)
   * Sets aside `len` bytes of addresses at a multiple of `align`, a power of two. They may
   * be many more than the machine can back, and cost nothing until committed.
   */
  OxshmemReplyObjectBlockTable (*reserve)(OxshmemThis, size_t, size_t);
  /**
   * (this, ticket)
   * Maps the block that another PE of this node exported. What its owner has committed, at
   * any time, can be used here.
   */
  OxshmemReplyObjectBlockTable (*import)(OxshmemThis, OxshmemRawTicket);
};

struct OxshmemReplyU32 {
  OxshmemStatus error;
  /**
   * Ignored after an error.
   */
  uint32_t value;
};

/**
 * Memory that a `Device` allocated, adopted, pinned or imported. Dropping it undoes that.
 *
 * # Safety
 * `address` never changes, and the memory is there until the buffer is dropped.
 */
struct OxshmemBufferTable {
  OxshmemHeader header;
  /**
   * (this)
   * Where it starts in this process.
   */
  OxshmemReplyUsize (*address)(OxshmemThis);
  /**
   * (this)
   * What `Device::import` needs to map the same bytes. It is called once for each space.
   */
  OxshmemReplyRawTicket (*export_)(OxshmemThis);
};

/**
 * An object whose methods are in `table`, which lasts for ever and has no null entry.
 */
struct OxshmemObjectBufferTable {
  OxshmemThis this_;
  const OxshmemBufferTable *table;
};

struct OxshmemReplyObjectBufferTable {
  OxshmemStatus error;
  /**
   * Ignored after an error.
   */
  OxshmemObjectBufferTable value;
};

/**
 * Device addresses that are backed piece by piece, for a space that grows in place. Offsets
 * and lengths are multiples of the granularity. Dropping it releases every piece.
 *
 * # Safety
 * `address` never changes, and a piece is device memory there until it is released: one that
 * would overlap it, or leave the reservation, is refused.
 */
struct OxshmemReservationTable {
  OxshmemHeader header;
  /**
   * (this)
   * Where it starts in this process.
   */
  OxshmemReplyUsize (*address)(OxshmemThis);
  /**
   * (this)
   * What the offsets and lengths of pieces are multiples of.
   */
  OxshmemReplyUsize (*granularity)(OxshmemThis);
  /**
   * (this, offset, len)
   * Backs a piece with the device's symmetric memory, of any contents.
   */
  OxshmemStatus (*commit)(OxshmemThis, size_t, size_t);
  /**
   * (this, offset)
   * What a PE on the node needs to import the piece that was committed at `offset`.
   */
  OxshmemReplyRawTicket (*export_)(OxshmemThis, size_t);
  /**
   * (this, offset, len, ticket)
   * Maps there the piece that a PE on the node exported. It fails as `Device::import` does.
   */
  OxshmemStatus (*import)(OxshmemThis, size_t, size_t, OxshmemRawTicket);
  /**
   * (this, offset)
   * Undoes the `commit` or `import` at `offset`.
   *
   * # Safety
   * Nothing uses the piece any more.
   */
  OxshmemStatus (*release)(OxshmemThis, size_t);
};

/**
 * An object whose methods are in `table`, which lasts for ever and has no null entry.
 */
struct OxshmemObjectReservationTable {
  OxshmemThis this_;
  const OxshmemReservationTable *table;
};

struct OxshmemReplyObjectReservationTable {
  OxshmemStatus error;
  /**
   * Ignored after an error.
   */
  OxshmemObjectReservationTable value;
};

/**
 * A value for 4 or 8 aligned bytes of device memory.
 */
struct OxshmemWordStore {
  /**
   * Of the bytes.
   */
  size_t address;
  /**
   * Their number.
   */
  size_t width;
  /**
   * What they are to hold.
   */
  uint64_t value;
};

/**
 * Items that are borrowed for the call.
 */
struct OxshmemItemsWordStore {
  const OxshmemWordStore *first;
  size_t len;
};

/**
 * A device's operations, which take effect in order and without a further call.
 *
 * One thread at a time uses it. Spans are never empty. Device memory is any that the device
 * owns or has imported. A word is 4 or 8 aligned bytes of device memory.
 */
struct OxshmemQueueTable {
  OxshmemHeader header;
  /**
   * (this, dest, source)
   * Starts a copy between spans of equal length that do not overlap. One or both are device
   * memory; host memory may or may not be pinned.
   *
   * # Safety
   * The spans stay valid, and no Rust reference conflicts with the operation, until it is
   * known to be complete.
   */
  OxshmemStatus (*copy)(OxshmemThis, OxshmemRawSpan, OxshmemRawSpan);
  /**
   * (this, dest, source, shape)
   * The same for the blocks of `shape`, whose strides are at least their length.
   *
   * # Safety
   * As for `copy`.
   */
  OxshmemStatus (*copy_strided)(OxshmemThis,
                                OxshmemRawSpan,
                                OxshmemRawSpan,
                                OxshmemStrided);
  /**
   * (this, dest)
   * Starts to fill device memory with zeros.
   *
   * # Safety
   * As for `copy`.
   */
  OxshmemStatus (*zero)(OxshmemThis, OxshmemRawSpan);
  /**
   * (this, word, value)
   * Starts to store `value` in a word, in one piece, with no kernel if the driver can.
   *
   * # Safety
   * As for `copy`.
   */
  OxshmemStatus (*write)(OxshmemThis, OxshmemRawSpan, uint64_t);
  /**
   * (this, stores)
   * The same for each of several words.
   *
   * # Safety
   * As for `copy`.
   */
  OxshmemStatus (*write_all)(OxshmemThis, OxshmemItemsWordStore);
  /**
   * (this, word, amo)
   * Performs `amo` on a word, atomically against kernels, and returns the old value once it
   * and all before it are complete. The runtime does without it, and so without a kernel,
   * for a plain fetch or set.
   */
  OxshmemReplyU64 (*fetch)(OxshmemThis, OxshmemRawSpan, OxshmemAmo);
  /**
   * (this, word, amo)
   * Starts the same, with no result.
   *
   * # Safety
   * As for `copy`.
   */
  OxshmemStatus (*post)(OxshmemThis, OxshmemRawSpan, OxshmemAmo);
  /**
   * (this, event)
   * Makes `event`, which is below `QUEUE_EVENTS`, stand for all that was started so far.
   */
  OxshmemStatus (*record)(OxshmemThis, uint32_t);
  /**
   * (this, event)
   * Returns once what `event` was last recorded for is complete.
   */
  OxshmemStatus (*wait_for)(OxshmemThis, uint32_t);
  /**
   * (this)
   * Returns once everything is complete, and visible to other queues and processes.
   */
  OxshmemStatus (*synchronize)(OxshmemThis);
};

/**
 * An object whose methods are in `table`, which lasts for ever and has no null entry.
 */
struct OxshmemObjectQueueTable {
  OxshmemThis this_;
  const OxshmemQueueTable *table;
};

struct OxshmemReplyObjectQueueTable {
  OxshmemStatus error;
  /**
   * Ignored after an error.
   */
  OxshmemObjectQueueTable value;
};

/**
 * What a device's programs are written in.
 */
typedef uint8_t OxshmemLanguage;
/**
 * It loads none.
 */
#define OXSHMEM_LANGUAGE_NONE 0
/**
 * NVIDIA's PTX, ending in a null.
 */
#define OXSHMEM_LANGUAGE_PTX 1
/**
 * One file of HIP that includes nothing, ending in a null.
 */
#define OXSHMEM_LANGUAGE_HIP 2
/**
 * PTX for sm_90 and later. Every kernel starts with `griddepcontrol.wait`, since it may be
 * started before its stream's previous one has ended.
 */
#define OXSHMEM_LANGUAGE_PTX_90 3

struct OxshmemReplyLanguage {
  OxshmemStatus error;
  /**
   * Ignored after an error.
   */
  OxshmemLanguage value;
};

/**
 * The threads of a launch, in one dimension.
 */
struct OxshmemGrid {
  /**
   * How many blocks there are.
   */
  uint32_t blocks;
  /**
   * How many threads each has.
   */
  uint32_t threads;
};

struct OxshmemMaybeUsize {
  uint8_t is_some;
  size_t value;
};

/**
 * An open device.
 *
 * Any thread may call it, and what it makes; a call leaves that thread's current device as it
 * was. Errors carry the vendor's text. A `Buffer` or `Queue` keeps alive what it needs of
 * its device, and may be dropped from an exit handler, after the vendor's runtime has ended.
 *
 * # Safety
 * What it returns has the length and is the sort of memory that was asked for, and `owns` is
 * true of no host memory and of all its device memory.
 */
struct OxshmemDeviceTable {
  OxshmemHeader header;
  /**
   * (this)
   * Its place in `DeviceClass::devices`.
   */
  OxshmemReplyU32 (*ordinal)(OxshmemThis);
  /**
   * (this, len)
   * Device memory of any contents, aligned to 256 bytes or more. `len` is not zero.
   */
  OxshmemReplyObjectBufferTable (*allocate)(OxshmemThis, size_t);
  /**
   * (this, len)
   * The same, for memory that other PEs and their kernels are to reach. It differs on a device
   * whose ordinary memory is not coherent with its peers.
   */
  OxshmemReplyObjectBufferTable (*allocate_symmetric)(OxshmemThis, size_t);
  /**
   * (this, len)
   * Sets aside addresses for `len` bytes, rounded up to the granularity, and backs none.
   */
  OxshmemReplyObjectReservationTable (*reserve)(OxshmemThis, size_t);
  /**
   * (this, memory)
   * Wraps memory that the program allocated, or fails if not all of it is on this device.
   * It may be part of a larger allocation. Dropping the buffer leaves it allocated.
   *
   * # Safety
   * `memory` outlives the buffer.
   */
  OxshmemReplyObjectBufferTable (*adopt)(OxshmemThis, OxshmemRawSpan);
  /**
   * (this, len)
   * Host memory that the device copies to and from at full speed. `len` is not zero.
   */
  OxshmemReplyObjectBufferTable (*allocate_pinned)(OxshmemThis, size_t);
  /**
   * (this, memory)
   * Makes host memory, whole pages of it, as fast as that until the buffer is dropped.
   * The runtime carries on without it after an error.
   *
   * # Safety
   * `memory` outlives the buffer.
   */
  OxshmemReplyObjectBufferTable (*pin)(OxshmemThis, OxshmemRawSpan);
  /**
   * (this, address)
   * Whether `address` is device memory that this device's queues can copy: its own, or that
   * of a sibling. Host memory, pinned or not, and unknown addresses are not.
   */
  OxshmemReplyBool (*owns)(OxshmemThis, size_t);
  /**
   * (this, ticket)
   * Maps what a device of this class exported in another process of the node. Fail unless
   * this device can copy there and its atomics are atomic against the exporter's: the
   * runtime then stages the data instead.
   */
  OxshmemReplyObjectBufferTable (*import)(OxshmemThis, OxshmemRawTicket);
  /**
   * (this)
   * A new queue. It never waits for the program's own streams or kernels.
   */
  OxshmemReplyObjectQueueTable (*open_queue)(OxshmemThis);
  /**
   * (this)
   * Makes what adapters have written to its memory visible to running kernels. Returns false if
   * that never needs doing. After an error no transport is offered the device's memory.
   */
  OxshmemReplyBool (*flush_remote_writes)(OxshmemThis);
  /**
   * (this)
   * If processes take turns at it, as at an NVIDIA GPU without MPS, a name that it has in all of
   * the node's. Otherwise it is empty.
   */
  OxshmemReplyListU8 (*time_sliced_as)(OxshmemThis);
  /**
   * (this)
   * What `load` takes.
   */
  OxshmemReplyLanguage (*language)(OxshmemThis);
  /**
   * (this, kernel, source)
   * Makes a kernel of `source` ready, and returns how many multiprocessors it can have. That
   * may wait for running kernels the first time, and is quick afterwards. A source is known by
   * its address, and a kernel by its name.
   */
  OxshmemReplyU32 (*load)(OxshmemThis, OxshmemRawSpan, OxshmemRawSpan);
  /**
   * (this, kernel, grid, argument, stream)
   * Starts a kernel that has been loaded, in the program's `stream`, where a graph may capture
   * it. Without a stream it is complete on return.
   *
   * # Safety
   * `argument` is the kernel's one parameter, all that the kernel does with it is sound, and
   * `stream` is one of this device's.
   */
  OxshmemStatus (*launch)(OxshmemThis,
                          OxshmemRawSpan,
                          OxshmemGrid,
                          OxshmemRawSpan,
                          OxshmemMaybeUsize);
};

/**
 * An object whose methods are in `table`, which lasts for ever and has no null entry.
 */
struct OxshmemObjectDeviceTable {
  OxshmemThis this_;
  const OxshmemDeviceTable *table;
};

struct OxshmemReplyObjectDeviceTable {
  OxshmemStatus error;
  /**
   * Ignored after an error.
   */
  OxshmemObjectDeviceTable value;
};

/**
 * Which device of a class to open.
 */
struct OxshmemDeviceChoice {
  /**
   * Its place in the class's list. It counts only if `native_device` is 0.
   */
  uint32_t ordinal;
  /**
   * Which of the device's memories to allocate from, where there are several.
   */
  uint32_t memory_ordinal;
  /**
   * The vendor's handle of the device, or 0.
   */
  size_t native_device;
  /**
   * The vendor's handle of the program's context, or 0.
   */
  size_t native_context;
};

struct OxshmemMaybeU32 {
  uint8_t is_some;
  uint32_t value;
};

struct OxshmemReplyMaybeU32 {
  OxshmemStatus error;
  /**
   * Ignored after an error.
   */
  OxshmemMaybeU32 value;
};

/**
 * Its receiver moves the items out, and then passes `items` and `len` to `release` unless that is
 * null.
 */
struct OxshmemListListU32 {
  OxshmemListU32 *items;
  size_t len;
  void (*release)(void*, size_t);
};

struct OxshmemReplyListListU32 {
  OxshmemStatus error;
  /**
   * Ignored after an error.
   */
  OxshmemListListU32 value;
};

/**
 * A vendor's devices. The component's name is the class that programs ask for.
 */
struct OxshmemDeviceClassTable {
  OxshmemHeader header;
  /**
   * (this)
   * Called before its first device is opened.
   */
  OxshmemStatus (*start)(OxshmemThis);
  /**
   * (this)
   * The name of each device, by ordinal.
   */
  OxshmemReplyListListU8 (*devices)(OxshmemThis);
  /**
   * (this, choice)
   * Opens a device, in the context that the program itself uses. One may be open many times.
   */
  OxshmemReplyObjectDeviceTable (*open)(OxshmemThis, OxshmemDeviceChoice);
  /**
   * (this, native_device)
   * The ordinal of the device with this handle of the vendor's.
   */
  OxshmemReplyU32 (*ordinal_of)(OxshmemThis, size_t);
  /**
   * (this)
   * The ordinal of the calling thread's current device, if it has one.
   */
  OxshmemReplyMaybeU32 (*current)(OxshmemThis);
  /**
   * (this)
   * Waits for all the process's work on that device, the program's too.
   */
  OxshmemStatus (*finish_current)(OxshmemThis);
  /**
   * (this)
   * For each device, the others on whose memory it can load, store and use atomics.
   */
  OxshmemReplyListListU32 (*peers)(OxshmemThis);
};

/**
 * Orders and completes what was issued on a context's channels, and the calling thread's own
 * stores. Several threads may call at once. Any error ends the job.
 */
struct OxshmemContextTable {
  OxshmemHeader header;
  /**
   * (this)
   * An operation has just been issued to a PE that puts and atomics reach by different
   * paths. No channel can order it against the other path, so the next fence must complete
   * it.
   */
  OxshmemStatus (*note_second_path)(OxshmemThis);
  /**
   * (this)
   * Makes earlier puts, atomics and stores reach each PE before later ones.
   */
  OxshmemStatus (*fence)(OxshmemThis);
  /**
   * (this)
   * Returns once everything issued is complete and visible to all PEs.
   */
  OxshmemStatus (*quiet)(OxshmemThis);
  /**
   * (this, pe)
   * The same for what was issued to `pe`.
   */
  OxshmemStatus (*quiet_pe)(OxshmemThis, uint32_t);
  /**
   * (this)
   * Moves every channel along without blocking.
   */
  OxshmemStatus (*progress)(OxshmemThis);
};

/**
 * An object whose methods are in `table`, which lasts for ever and has no null entry.
 */
struct OxshmemObjectContextTable {
  OxshmemThis this_;
  const OxshmemContextTable *table;
};

struct OxshmemReplyObjectContextTable {
  OxshmemStatus error;
  /**
   * Ignored after an error.
   */
  OxshmemObjectContextTable value;
};

/**
 * Its receiver moves the items out, and then passes `items` and `len` to `release` unless that is
 * null.
 */
struct OxshmemListObjectChannelTable {
  OxshmemObjectChannelTable *items;
  size_t len;
  void (*release)(void*, size_t);
};

/**
 * A maker of contexts for the program's threads.
 *
 * # Safety
 * Its contexts' `quiet` and `quiet_pe` complete the channels that they were made from: the
 * runtime then lets go of the buffers of non-blocking operations.
 */
struct OxshmemCtxTable {
  OxshmemHeader header;
  /**
   * (this)
   * Called once it is selected.
   */
  OxshmemStatus (*start)(OxshmemThis);
  /**
   * (this)
   * Whether a context whose operations are all the CPU's own loads, stores and atomics may
   * do without this component, and fence and quiet with the CPU's fences.
   */
  OxshmemReplyBool (*grants_direct)(OxshmemThis);
  /**
   * (this, channels, atomics)
   * Makes a context from its channels: one for each selected spml, and one for atomics.
   */
  OxshmemReplyObjectContextTable (*create)(OxshmemThis,
                                                  OxshmemListObjectChannelTable,
                                                  OxshmemObjectAtomicChannelTable);
};

/**
 * A stream-ordered call, as `oxshmem/gpu/task.h` has it and explains it.
 */
struct OxshmemTask {
  uint32_t step;
  uint32_t element;
  uint32_t operator_;
  int32_t pe;
  size_t team;
  size_t dest;
  size_t source;
  size_t count;
  size_t size;
  ptrdiff_t dest_stride;
  ptrdiff_t source_stride;
  size_t signal;
  uint64_t value;
  int64_t how;
};

/**
 * A context for kernels. It is closed before it is dropped.
 */
struct OxshmemDeviceContextTable {
  OxshmemHeader header;
  /**
   * (this)
   * The bytes that a program passes to its kernels. No other context ever has the same.
   */
  OxshmemReplyListU8 (*handle)(OxshmemThis);
  /**
   * (this, handle, pes, slots)
   * Tells kernels of a team whose members are all the context's. By rank, `pes` has their numbers
   * here, and `slots` a number that no other team of that member has. Slots are mostly small.
   */
  OxshmemStatus (*add_team)(OxshmemThis, size_t, OxshmemListU32, OxshmemListU32);
  /**
   * (this, handle)
   * All members have finished with a team, which it may never have been told of.
   */
  OxshmemStatus (*remove_team)(OxshmemThis, size_t);
  /**
   * (this, task, stream)
   * Starts a call other than a collective that moves data, in the order of the program's stream.
   *
   * # Safety
   * `stream` is one of the device's, and the task's local buffer is valid until it is done.
   */
  OxshmemStatus (*enqueue)(OxshmemThis, OxshmemTask, size_t);
  /**
   * (this)
   * Returns once all that kernels which have ended left to it is complete.
   */
  OxshmemStatus (*quiet)(OxshmemThis);
  /**
   * (this)
   * Completes what kernels have issued, and stops using the members. It may be called
   * again.
   */
  OxshmemStatus (*close)(OxshmemThis);
};

/**
 * An object whose methods are in `table`, which lasts for ever and has no null entry.
 */
struct OxshmemObjectDeviceContextTable {
  OxshmemThis this_;
  const OxshmemDeviceContextTable *table;
};

struct OxshmemReplyObjectDeviceContextTable {
  OxshmemStatus error;
  /**
   * Ignored after an error.
   */
  OxshmemObjectDeviceContextTable value;
};

struct OxshmemReplyMaybeUsize {
  OxshmemStatus error;
  /**
   * Ignored after an error.
   */
  OxshmemMaybeUsize value;
};

/**
 * What a `Work` does.
 */
typedef uint8_t OxshmemAction;
#define OXSHMEM_ACTION_PUT 0
#define OXSHMEM_ACTION_GET 1
/**
 * An atomic with no result.
 */
#define OXSHMEM_ACTION_POST 2
/**
 * One whose old value goes to the local bytes.
 */
#define OXSHMEM_ACTION_FETCH 3

/**
 * One operation of a kernel's on another PE.
 */
struct OxshmemWork {
  /**
   * Of its first block at that PE.
   */
  size_t offset;
  /**
   * The address of its first block here.
   */
  size_t local;
  /**
   * The bytes of a block, or an atomic's width.
   */
  size_t len;
  /**
   * The number of blocks.
   */
  size_t count;
  /**
   * From one block to the next at that PE, and here.
   */
  ptrdiff_t strides[2];
  /**
   * An atomic's operand, and the value that it compares with.
   */
  uint64_t operands[2];
  /**
   * What it does.
   */
  OxshmemAction action;
  /**
   * An atomic's `AmoKind`.
   */
  uint8_t amo;
  /**
   * Not 0 if it has to take effect after those before it.
   */
  uint8_t follows_fence;
  /**
   * Not 0 if `offset` is in the context's scratch memory, and not in the space.
   */
  uint8_t is_in_scratch;
  /**
   * Not 0 if the local bytes are known to be host memory.
   */
  uint8_t is_on_host;
};

/**
 * Items that are borrowed for the call.
 */
struct OxshmemItemsWork {
  const OxshmemWork *first;
  size_t len;
};

/**
 * The members of a space, as one device context reaches them. PEs are numbered as in the
 * space's team, and offsets count from a member's base.
 *
 * One thread at a time issues operations, and it need not be one of the program's. Local
 * buffers are host memory or the device's. Errors name the PE.
 *
 * # Safety
 * `size` bytes of device memory are at each base that `mapped` gives, and the scratch memory at
 * each that `scratch` gives, until the device context is closed.
 */
struct OxshmemMembersTable {
  OxshmemHeader header;
  /**
   * (this)
   * The device of this PE's segment.
   */
  OxshmemReplyObjectDeviceTable (*device)(OxshmemThis);
  /**
   * (this)
   * This PE's number.
   */
  OxshmemReplyU32 (*own)(OxshmemThis);
  /**
   * (this)
   * How many members there are.
   */
  OxshmemReplyU32 (*count)(OxshmemThis);
  /**
   * (this)
   * The size that all the segments have.
   */
  OxshmemReplyUsize (*size)(OxshmemThis);
  /**
   * (this, pe)
   * The base of the segment of `pe`, if kernels may load, store and use atomics there.
   * This PE's own always has one.
   */
  OxshmemReplyMaybeUsize (*mapped)(OxshmemThis, uint32_t);
  /**
   * (this, pe)
   * The same for its [scratch memory](DeviceCtx::scratch_len), which is this context's alone,
   * and zero at first.
   */
  OxshmemReplyMaybeUsize (*scratch)(OxshmemThis, uint32_t);
  /**
   * (this, pe, work)
   * Starts operations on `pe`. Many at once cost far less than as many calls. Those of an
   * earlier call are not ordered with them.
   *
   * # Safety
   * Their local bytes stay valid, and nothing else writes them or reads what they fill, until
   * the next `quiet` returns.
   */
  OxshmemStatus (*issue)(OxshmemThis, uint32_t, OxshmemItemsWork);
  /**
   * (this)
   * Returns once everything issued is complete and visible to all PEs.
   */
  OxshmemStatus (*quiet)(OxshmemThis);
  /**
   * (this)
   * For a thread that polls: serves what other PEs have sent, sooner than a sleeping one would.
   */
  OxshmemStatus (*progress)(OxshmemThis);
  /**
   * (this, status)
   * Ends the job as `shmem_global_exit` does. In a job it does not return.
   */
  OxshmemStatus (*exit)(OxshmemThis, int32_t);
};

/**
 * An object whose methods are in `table`, which lasts for ever and has no null entry.
 */
struct OxshmemObjectMembersTable {
  OxshmemThis this_;
  const OxshmemMembersTable *table;
};

/**
 * A maker of contexts for kernels. It has the name of the device class whose spaces it serves.
 *
 * # Safety
 * Kernels follow the addresses in a context's handle, so those are valid until it is closed.
 */
struct OxshmemDeviceCtxTable {
  OxshmemHeader header;
  /**
   * (this)
   * Called before it makes a context.
   */
  OxshmemStatus (*start)(OxshmemThis);
  /**
   * (this)
   * How many bytes of symmetric device memory each of its contexts needs beside the space.
   */
  OxshmemReplyUsize (*scratch_len)(OxshmemThis);
  /**
   * (this, members, version)
   * Makes a context, without talking to other PEs. `version` is that of the structures in
   * the program's headers.
   */
  OxshmemReplyObjectDeviceContextTable (*create)(OxshmemThis,
                                                        OxshmemObjectMembersTable,
                                                        uint32_t);
};

/**
 * Where an operand is. It is the same on all members, for one that all may reach.
 */
typedef uint8_t OxshmemResidence;
/**
 * Host memory that is not symmetric.
 */
#define OXSHMEM_RESIDENCE_PRIVATE 0
/**
 * Symmetric host memory, whose copies on this node are mapped.
 */
#define OXSHMEM_RESIDENCE_MAPPED 1
/**
 * Symmetric host memory, of which some may not be.
 */
#define OXSHMEM_RESIDENCE_UNMAPPED 2
/**
 * Symmetric memory, which on some member is a device's.
 */
#define OXSHMEM_RESIDENCE_DEVICE 3

struct OxshmemRawOperand {
  uint8_t *address;
  size_t len;
  /**
   * Null, or a count and then by place the distance to each copy, or `Self::NOT_MAPPED`.
   */
  const ptrdiff_t *copies;
  OxshmemResidence residence;
  uint8_t is_writable;
};


/**
 * The type of a reduction's elements.
 */
typedef uint8_t OxshmemElement;
#define OXSHMEM_ELEMENT_OTHER 0
#define OXSHMEM_ELEMENT_I8 1
#define OXSHMEM_ELEMENT_I16 2
#define OXSHMEM_ELEMENT_I32 3
#define OXSHMEM_ELEMENT_I64 4
#define OXSHMEM_ELEMENT_U8 5
#define OXSHMEM_ELEMENT_U16 6
#define OXSHMEM_ELEMENT_U32 7
#define OXSHMEM_ELEMENT_U64 8
#define OXSHMEM_ELEMENT_F16 9
#define OXSHMEM_ELEMENT_BF16 10
#define OXSHMEM_ELEMENT_F32 11
#define OXSHMEM_ELEMENT_F64 12
/**
 * C's, on this machine.
 */
#define OXSHMEM_ELEMENT_LONG_DOUBLE 13
#define OXSHMEM_ELEMENT_COMPLEX_F32 14
#define OXSHMEM_ELEMENT_COMPLEX_F64 15

/**
 * How a reduction combines them. Integers wrap around.
 */
typedef uint8_t OxshmemOperator;
/**
 * Only the reduction's own function can do it. It is commutative and associative.
 */
#define OXSHMEM_OPERATOR_OTHER 0
#define OXSHMEM_OPERATOR_AND 1
#define OXSHMEM_OPERATOR_OR 2
#define OXSHMEM_OPERATOR_XOR 3
#define OXSHMEM_OPERATOR_MAX 4
#define OXSHMEM_OPERATOR_MIN 5
#define OXSHMEM_OPERATOR_SUM 6
#define OXSHMEM_OPERATOR_PROD 7

struct OxshmemRawReduction {
  void (*combine)(uint8_t*, const uint8_t*, const uint8_t*, size_t);
  /**
   * Of an element: a power of two up to 16.
   */
  uint8_t size;
  OxshmemElement element;
  OxshmemOperator operator_;
};

struct OxshmemRawStream {
  size_t handle;
  size_t team;
  OxshmemRawSpan context;
};

/**
 * What a collective does. Operands have the same lengths on all members, except as said.
 */
typedef uint8_t OxshmemOperation;
/**
 * The root's `source` goes to every `dest`. Others' `source` is not to be read.
 */
#define OXSHMEM_OPERATION_BROADCAST 0
/**
 * Each `source` goes to its block of every `dest`. It may be that block itself. Blocks are
 * equal, or the table has their bounds: 0, and then where each ends.
 */
#define OXSHMEM_OPERATION_GATHER 1
/**
 * The same, where each member knows only its own length, and only it may read its `source`.
 * `dest` is the room that there is.
 */
#define OXSHMEM_OPERATION_COLLECT 2
/**
 * Each member sends each the blocks of `shape`. Those for successive ranks follow on.
 */
#define OXSHMEM_OPERATION_ALLTOALL 3
/**
 * The table has five lists by rank: the offsets and the lengths of what this member sends, the
 * same of what it receives, and the offsets in the others' `dest` of what it sends. Every
 * member has entered the call.
 */
#define OXSHMEM_OPERATION_ALLTOALLV 4
/**
 * Every `dest` gets the same bits: the combination of all sources. `dest` may be `source`.
 */
#define OXSHMEM_OPERATION_REDUCE 5
/**
 * Each `dest` gets one block of that, with blocks as for a gather. It may be that block of
 * `source`, and only its owner may touch it.
 */
#define OXSHMEM_OPERATION_REDUCE_SCATTER 6
/**
 * The sum of the sources up to this member's. `dest` may be `source`.
 */
#define OXSHMEM_OPERATION_INCLUSIVE_SCAN 7
/**
 * The same without its own. The first member gets zero bytes.
 */
#define OXSHMEM_OPERATION_EXCLUSIVE_SCAN 8

struct OxshmemRawCall {
  OxshmemRawOperand dest;
  OxshmemRawOperand source;
  OxshmemRawReduction reduction;
  const size_t *table;
  size_t table_len;
  const OxshmemStrided *shape;
  const OxshmemRawStream *stream;
  uint32_t root;
  OxshmemOperation operation;
  uint8_t skips_root;
};

/**
 * A component's collectives for one group. Members make the same calls in the same order, one
 * thread at a time, and all take a call or all decline it. Before it is dropped, all have
 * returned from their last.
 */
struct OxshmemCollectivesTable {
  OxshmemHeader header;
  /**
   * (this)
   * Returns true once every member has called it, or declines with false. What a member
   * stored before is then visible to its node. It need not complete puts.
   */
  OxshmemReplyBool (*barrier)(OxshmemThis);
  /**
   * (this, call)
   * Does `call` and returns the bytes that `dest` now has, or declines with `None`.
   *
   * It touches no member's operands before that has entered the call, or after it has left.
   */
  OxshmemReplyMaybeUsize (*run)(OxshmemThis, const OxshmemRawCall*);
  /**
   * (this, operation, dest, source, root, reduction)
   * A cheaper way to pass a call on host memory whose blocks are 8 bytes: a broadcast, a
   * reduction, a gather or an exchange. A broadcast's root that is skipped has an empty `dest`.
   *
   * After false the call goes to `run`. Members may come by either way, so the
   * two have to take the same steps.
   */
  OxshmemReplyBool (*run_word)(OxshmemThis,
                                      OxshmemOperation,
                                      OxshmemRawSpan,
                                      OxshmemRawSpan,
                                      uint32_t,
                                      OxshmemRawReduction);
};

/**
 * An object whose methods are in `table`, which lasts for ever and has no null entry.
 */
struct OxshmemObjectCollectivesTable {
  OxshmemThis this_;
  const OxshmemCollectivesTable *table;
};

struct OxshmemMaybeObjectCollectivesTable {
  uint8_t is_some;
  OxshmemObjectCollectivesTable value;
};

struct OxshmemReplyMaybeObjectCollectivesTable {
  OxshmemStatus error;
  /**
   * Ignored after an error.
   */
  OxshmemMaybeObjectCollectivesTable value;
};

/**
 * A group, as one member sees it.
 */
struct OxshmemGroupFacts {
  /**
   * This member's.
   */
  uint32_t rank;
  /**
   * The number of members.
   */
  uint32_t size;
  /**
   * The most that its ring buffer lends at once. It may be 0.
   */
  size_t buffer_len;
  /**
   * How often it pays to test a word before asking the group to wait for it.
   */
  uint32_t polls;
  /**
   * Every member has a place, with a flag and lines.
   */
  bool is_on_node;
  /**
   * It is made for a few calls, after each of which its counters have to be zero again.
   */
  bool is_transient;
  /**
   * It can have subgroups.
   */
  bool can_be_divided;
};

struct OxshmemReplyGroupFacts {
  OxshmemStatus error;
  /**
   * Ignored after an error.
   */
  OxshmemGroupFacts value;
};

/**
 * A member whose memory this PE may load from and store to.
 */
struct OxshmemPlace {
  /**
   * Its rank in the node, which names its copy of an operand.
   */
  uint32_t index;
  /**
   * Its package, NUMA domain and last-level cache. Equal numbers are one domain.
   */
  uint32_t domains[3];
  /**
   * In a group on a node, the address of its flag. Neighbours' flags lie side by side.
   */
  size_t flag;
  /**
   * Likewise that of its lines, which are aligned to 128.
   */
  size_t lines;
  /**
   * Likewise that of a 32-bit count of those who sleep until it changes a word of either.
   */
  size_t sleepers;
};

struct OxshmemMaybePlace {
  uint8_t is_some;
  OxshmemPlace value;
};

struct OxshmemReplyMaybePlace {
  OxshmemStatus error;
  /**
   * Ignored after an error.
   */
  OxshmemMaybePlace value;
};

struct OxshmemReplyRawOperand {
  OxshmemStatus error;
  /**
   * Ignored after an error.
   */
  OxshmemRawOperand value;
};

struct OxshmemMaybeRawOperand {
  uint8_t is_some;
  OxshmemRawOperand value;
};

struct OxshmemReplyMaybeRawOperand {
  OxshmemStatus error;
  /**
   * Ignored after an error.
   */
  OxshmemMaybeRawOperand value;
};

struct OxshmemReplyObjectCollectivesTable {
  OxshmemStatus error;
  /**
   * Ignored after an error.
   */
  OxshmemObjectCollectivesTable value;
};

struct OxshmemMaybeObjectDeviceTable {
  uint8_t is_some;
  OxshmemObjectDeviceTable value;
};

struct OxshmemReplyMaybeObjectDeviceTable {
  OxshmemStatus error;
  /**
   * Ignored after an error.
   */
  OxshmemMaybeObjectDeviceTable value;
};

/**
 * The members of a team or an active set, and the runtime's ways to reach them.
 *
 * In a transfer the other member's side is named by this member's copy of it, which is
 * symmetric or the group's own memory. One that is `deferred` may use a symmetric local side
 * until the next `quiet`, or until its signal has been seen.
 *
 * # Safety
 * The addresses in a `Place` are valid while the group lives, for any thread.
 */
struct OxshmemGroupTable {
  OxshmemHeader header;
  /**
   * (this)
   * What does not change.
   */
  OxshmemReplyGroupFacts (*facts)(OxshmemThis);
  /**
   * (this, rank)
   * The job's number for a member.
   */
  OxshmemReplyU32 (*pe)(OxshmemThis, uint32_t);
  /**
   * (this)
   * By rank, a number that is equal for members which have a place on each other.
   */
  OxshmemReplyListU32 (*nodes)(OxshmemThis);
  /**
   * (this, rank)
   * Where a member is, if this PE may load from and store to its memory.
   */
  OxshmemReplyMaybePlace (*place)(OxshmemThis, uint32_t);
  /**
   * (this)
   * While opening a group on a node: takes its members' flags and lines, which are zero at first,
   * unless another component has.
   */
  OxshmemReplyBool (*claim_lines)(OxshmemThis);
  /**
   * (this, len)
   * While opening: takes `len` bytes of the counters, if there are enough,
   * and gives their offset. It is a multiple of 16, and the same on every member.
   */
  OxshmemReplyMaybeUsize (*claim)(OxshmemThis, size_t);
  /**
   * (this)
   * Memory of the group's that every member can reach, and that is zero at first.
   */
  OxshmemReplyRawOperand (*counters)(OxshmemThis);
  /**
   * (this, len, synchronizes, has_met)
   * Lends `len` bytes of the ring buffer for the current call, at most once. Others may put to
   * them before their owner has entered it. The call `synchronizes` if no member leaves it
   * before all have entered.
   *
   * `None` if they may still be in use. All members then meet in a barrier, and ask again
   * with `has_met`.
   */
  OxshmemReplyMaybeRawOperand (*buffer)(OxshmemThis, size_t, bool, bool);
  /**
   * (this, rank, dest, source, deferred)
   * Starts a put. Either side may be on a device.
   */
  OxshmemStatus (*put)(OxshmemThis,
                       uint32_t,
                       OxshmemRawOperand,
                       OxshmemRawOperand,
                       bool);
  /**
   * (this, rank, dest, source, deferred, counter)
   * The same, and then adds 1 to the 8 bytes of `counter`, after all earlier puts to `rank`.
   */
  OxshmemStatus (*put_signal)(OxshmemThis,
                              uint32_t,
                              OxshmemRawOperand,
                              OxshmemRawOperand,
                              bool,
                              OxshmemRawOperand);
  /**
   * (this, rank, dest, source, shape)
   * Starts a deferred put of the blocks of `shape`.
   */
  OxshmemStatus (*put_strided)(OxshmemThis,
                               uint32_t,
                               OxshmemRawOperand,
                               OxshmemRawOperand,
                               OxshmemStrided);
  /**
   * (this, rank, dest, source, deferred)
   * A get, which is complete on return unless it is deferred.
   */
  OxshmemStatus (*get)(OxshmemThis,
                       uint32_t,
                       OxshmemRawOperand,
                       OxshmemRawOperand,
                       bool);
  /**
   * (this, rank, counter, value)
   * Starts an atomic addition to the 8 bytes of `counter`, after this PE's own stores.
   */
  OxshmemStatus (*add)(OxshmemThis, uint32_t, OxshmemRawOperand, uint64_t);
  /**
   * (this)
   * Completes all that was started.
   */
  OxshmemStatus (*quiet)(OxshmemThis);
  /**
   * (this, rank, word, least, wakes)
   * Returns once the 8 bytes of `word` hold `least` or more, with all that was written
   * before that visible. It fails if the job ends first.
   * `rank` is the member that has to act. If it `wakes`, the word is in its flag or
   * lines, and it calls `wake` after a change whenever it has sleepers.
   */
  OxshmemStatus (*wait)(OxshmemThis, OxshmemMaybeU32, OxshmemRawSpan, uint64_t, bool);
  /**
   * (this, word)
   * Wakes those who wait for `word`.
   */
  OxshmemStatus (*wake)(OxshmemThis, OxshmemRawSpan);
  /**
   * (this)
   * For a loop that polls something else: makes progress, and gives way to other PEs. It fails
   * if the job is ending.
   */
  OxshmemStatus (*idle)(OxshmemThis);
  /**
   * (this, ranks)
   * While opening: the collectives of some members, this one among them, from whichever
   * components suit those. Each of them gives the same `ranks`.
   *
   * A member can be in two: one whose members all have a place on each other, and one other.
   * The first takes the flags and lines.
   */
  OxshmemReplyObjectCollectivesTable (*subgroup)(OxshmemThis, OxshmemListU32);
  /**
   * (this)
   * While opening: this group's collectives of last resort, which take every call. They
   * can carry what a component has to exchange to set itself up.
   */
  OxshmemReplyObjectCollectivesTable (*fallback)(OxshmemThis);
  /**
   * (this, operand)
   * The device that has this member's copy of `operand`, if one does. Keep it for one call
   * only: the program may close it.
   */
  OxshmemReplyMaybeObjectDeviceTable (*device)(OxshmemThis, OxshmemRawOperand);
};

/**
 * An object whose methods are in `table`, which lasts for ever and has no null entry.
 */
struct OxshmemObjectGroupTable {
  OxshmemThis this_;
  const OxshmemGroupTable *table;
};

/**
 * A maker of collectives on device memory. It is loaded for a program's first such call, and is
 * then offered those calls before any `Scoll` is.
 */
struct OxshmemDeviceScollTable {
  OxshmemHeader header;
  /**
   * (this, group)
   * As `Scoll::open`, in the group's first such call. It is too late to claim anything of the
   * group's or to divide it, but it has its fallback.
   */
  OxshmemReplyMaybeObjectCollectivesTable (*open)(OxshmemThis, OxshmemObjectGroupTable);
};

/**
 * A maker of collectives. Several are used at once: each call goes to the one of highest
 * priority that takes it. All PEs have the same ones, with the same parameters.
 */
struct OxshmemScollTable {
  OxshmemHeader header;
  /**
   * (this)
   * Called once, before start-up's fence.
   */
  OxshmemStatus (*start)(OxshmemThis);
  /**
   * (this)
   * Whether it takes every group, and every call that has no stream. Components of lower
   * priority are then not opened.
   */
  OxshmemReplyBool (*serves_all)(OxshmemThis);
  /**
   * (this, group)
   * Its collectives for a group, or `None` on all members.
   *
   * Members call it without having met, so it must not wait for them: what needs
   * communication belongs in the first call. Threads may open different groups at once.
   */
  OxshmemReplyMaybeObjectCollectivesTable (*open)(OxshmemThis, OxshmemObjectGroupTable);
};

#endif
