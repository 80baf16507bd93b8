/* A component of each framework but spml, from oxshmem/plugin.h alone. */

#define _GNU_SOURCE
#include <errno.h>
#include <oxshmem/plugin.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

OXSHMEM_MANIFEST(OXSHMEM_COMPONENT("atomic", "atomic", "plain", "1", 200, "The processor's atomics.")
                 OXSHMEM_COMPONENT("memkind", "memkind", "plain", "1", 200, "Memory files.")
                 OXSHMEM_COMPONENT("ctx", "ctx", "plain", "1", 200, "Every fence is a quiet.")
                 OXSHMEM_COMPONENT("scoll", "scoll", "plain", "1", 200, "A barrier on one counter."));

static void keep(OxshmemThis self) { (void)self; }
static OxshmemStatus succeed(OxshmemThis self) { return (void)self, NULL; }
static OxshmemReplyBool no(OxshmemThis self) { return (void)self, (OxshmemReplyBool){0}; }

static void *copy_of(const void *value, size_t len)
{
    void *copy = malloc(len);
    if (!copy) abort();
    return memcpy(copy, value, len);
}

/* ---- atomic ---- */

#define APPLY(word, amo)                                                                          \
    __typeof__(*word) found = amo.compare;                                                        \
    switch (amo.kind) {                                                                           \
    case OXSHMEM_AMO_KIND_FETCH: return __atomic_load_n(word, __ATOMIC_SEQ_CST);                  \
    case OXSHMEM_AMO_KIND_SWAP: return __atomic_exchange_n(word, amo.operand, __ATOMIC_SEQ_CST);  \
    case OXSHMEM_AMO_KIND_ADD: return __atomic_fetch_add(word, amo.operand, __ATOMIC_SEQ_CST);    \
    case OXSHMEM_AMO_KIND_AND: return __atomic_fetch_and(word, amo.operand, __ATOMIC_SEQ_CST);    \
    case OXSHMEM_AMO_KIND_OR: return __atomic_fetch_or(word, amo.operand, __ATOMIC_SEQ_CST);      \
    case OXSHMEM_AMO_KIND_XOR: return __atomic_fetch_xor(word, amo.operand, __ATOMIC_SEQ_CST);    \
    default: return __atomic_compare_exchange_n(word, &found, amo.operand, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST), found; \
    }

static uint64_t apply_4(uint32_t *word, OxshmemAmo amo) { APPLY(word, amo) }
static uint64_t apply_8(uint64_t *word, OxshmemAmo amo) { APPLY(word, amo) }

static OxshmemReplyU64 fetch(OxshmemThis self, OxshmemRemoteRef target, OxshmemAmo amo)
{
    void *word = ((void)self, target->mapped);
    if (!word) return (OxshmemReplyU64){.error = oxshmem_error(OXSHMEM_ERROR_KIND_UNSUPPORTED, "it is not mapped")};
    return (OxshmemReplyU64){NULL, target->len == 4 ? apply_4(word, amo) : apply_8(word, amo)};
}

static OxshmemStatus post(OxshmemThis self, OxshmemRemoteRef target, OxshmemAmo amo)
{
    return fetch(self, target, amo).error;
}

static OxshmemStatus fetch_nbi(OxshmemThis self, OxshmemRawSpan result, OxshmemRemoteRef target, OxshmemAmo amo)
{
    OxshmemReplyU64 old = fetch(self, target, amo);
    memcpy(result.address, &old.value, result.len);
    return old.error;
}

static const OxshmemAtomicChannelTable atomic_channel = {
    OXSHMEM_HEADER(OxshmemAtomicChannelTable, keep), fetch, post, fetch_nbi, succeed, succeed, succeed};

static OxshmemReplyBool never_direct(OxshmemThis self, uint32_t pe, OxshmemArena arena)
{
    return (void)pe, (void)arena, no(self);
}

static OxshmemReplyObjectAtomicChannelTable open_atomics(OxshmemThis self, OxshmemObjectChannelTable transport)
{
    OXSHMEM_RELEASE(transport);
    return (OxshmemReplyObjectAtomicChannelTable){NULL, {self, &atomic_channel}};
}

static const OxshmemAtomicTable atomic = {OXSHMEM_HEADER(OxshmemAtomicTable, keep), succeed, never_direct, no, open_atomics};

/* ---- memkind ---- */

typedef struct {
    char *mapping, *start;
    size_t mapped, len;
    int file;
} Block;

static OxshmemStatus failure(const char *call) { return oxshmem_error(OXSHMEM_ERROR_KIND_FAILED, "%s: %s", call, strerror(errno)); }

static void release_block(OxshmemThis self)
{
    const Block *block = self;
    munmap(block->mapping, block->mapped);
    close(block->file);
    free((void *)self);
}

static OxshmemReplyUsize address(OxshmemThis self) { return (OxshmemReplyUsize){NULL, (size_t)((const Block *)self)->start}; }

static OxshmemStatus commit(OxshmemThis self, size_t len)
{
    return len <= ((const Block *)self)->len ? NULL : oxshmem_error(OXSHMEM_ERROR_KIND_FAILED, "the block is shorter");
}

static OxshmemReplyUsize resident(OxshmemThis self)
{
    struct stat status;
    if (fstat(((const Block *)self)->file, &status) != 0) return (OxshmemReplyUsize){.error = failure("fstat")};
    return (OxshmemReplyUsize){NULL, (size_t)status.st_blocks * 512};
}

static OxshmemReplyRawTicket export_block(OxshmemThis self)
{
    int file = dup(((const Block *)self)->file);
    return (OxshmemReplyRawTicket){file < 0 ? failure("dup") : NULL, {.descriptor = {true, file}}};
}

static const OxshmemBlockTable block_table = {
    OXSHMEM_HEADER(OxshmemBlockTable, release_block), address, commit, resident, export_block};

static OxshmemReplyObjectBlockTable map(int file, size_t len, size_t align)
{
    Block block = {mmap(NULL, len + align, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), NULL, len + align, len, file};
    block.start = block.mapping + (-(size_t)block.mapping & (align - 1));
    if (block.mapping == MAP_FAILED || mmap(block.start, len, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file, 0) == MAP_FAILED) {
        OxshmemStatus error = failure("mmap");
        close(file);
        return (OxshmemReplyObjectBlockTable){.error = error};
    }
    return (OxshmemReplyObjectBlockTable){NULL, {copy_of(&block, sizeof block), &block_table}};
}

static OxshmemReplyObjectBlockTable reserve(OxshmemThis self, size_t len, size_t align)
{
    int file = ((void)self, memfd_create("plain", MFD_CLOEXEC));
    if (ftruncate(file, (off_t)len) == 0) return map(file, len, align);
    OxshmemStatus error = failure("ftruncate");
    close(file);
    return (OxshmemReplyObjectBlockTable){.error = error};
}

static OxshmemReplyObjectBlockTable import(OxshmemThis self, OxshmemRawTicket ticket)
{
    OXSHMEM_RELEASE_LIST(ticket.bytes);
    int file = ((void)self, ticket.descriptor.is_some ? ticket.descriptor.value : -1);
    return map(file, (size_t)lseek(file, 0, SEEK_END), 2 << 20);
}

static const OxshmemMemKindTable memkind = {
    OXSHMEM_HEADER(OxshmemMemKindTable, keep), .is_pageable = no, .start = succeed, .reserve = reserve, .import = import};

/* ---- ctx ---- */

typedef struct {
    OxshmemListObjectChannelTable channels;
    OxshmemObjectAtomicChannelTable atomics;
} Context;

static void release_context(OxshmemThis self)
{
    const Context *context = self;
    OXSHMEM_RELEASE(context->atomics);
    for (size_t i = 0; i < context->channels.len; i++) OXSHMEM_RELEASE(context->channels.items[i]);
    OXSHMEM_RELEASE_LIST(context->channels);
    free((void *)self);
}

#define ON_ALL_CHANNELS(method)                                                             \
    static OxshmemStatus method(OxshmemThis self)                                           \
    {                                                                                       \
        const Context *context = self;                                                      \
        OxshmemStatus error = context->atomics.table->method(context->atomics.this_);       \
        for (size_t i = 0; !error && i < context->channels.len; i++)                        \
            error = context->channels.items[i].table->method(context->channels.items[i].this_); \
        __atomic_thread_fence(__ATOMIC_SEQ_CST);                                            \
        return error;                                                                       \
    }

ON_ALL_CHANNELS(quiet)
ON_ALL_CHANNELS(progress)
static OxshmemStatus quiet_pe(OxshmemThis self, uint32_t pe) { return (void)pe, quiet(self); }

static const OxshmemContextTable context_table = {
    OXSHMEM_HEADER(OxshmemContextTable, release_context), succeed, quiet, quiet, quiet_pe, progress};

static OxshmemReplyObjectContextTable create(OxshmemThis self, OxshmemListObjectChannelTable channels,
                                             OxshmemObjectAtomicChannelTable atomics)
{
    Context context = ((void)self, (Context){channels, atomics});
    return (OxshmemReplyObjectContextTable){NULL, {copy_of(&context, sizeof context), &context_table}};
}

static const OxshmemCtxTable ctx = {OXSHMEM_HEADER(OxshmemCtxTable, keep), succeed, no, create};

/* ---- scoll ---- */

typedef struct {
    OxshmemObjectGroupTable group;
    OxshmemRawOperand counter;
    uint32_t size;
    uint64_t expected;
} Team;

static void release_team(OxshmemThis self)
{
    OXSHMEM_RELEASE(((const Team *)self)->group);
    free((void *)self);
}

/* Each member adds to every counter, and waits for its own. Nobody is ever a whole barrier ahead. */
static OxshmemReplyBool barrier(OxshmemThis self)
{
    Team *team = (Team *)self;
    const OxshmemGroupTable *group = team->group.table;
    OxshmemStatus error = NULL;
    for (uint32_t rank = 0; !error && rank < team->size; rank++) error = group->add(team->group.this_, rank, team->counter, 1);
    OxshmemRawSpan word = {team->counter.address, 8};
    if (!error) error = group->wait(team->group.this_, (OxshmemMaybeU32){0}, word, team->expected += team->size, false);
    return (OxshmemReplyBool){error, true};
}

static OxshmemReplyMaybeUsize run(OxshmemThis self, const OxshmemRawCall *call)
{
    return (void)self, (void)call, (OxshmemReplyMaybeUsize){0};
}

static OxshmemReplyBool run_word(OxshmemThis self, OxshmemOperation operation, OxshmemRawSpan dest, OxshmemRawSpan source,
                                 uint32_t root, OxshmemRawReduction reduction)
{
    return (void)operation, (void)dest, (void)source, (void)root, (void)reduction, no(self);
}

static const OxshmemCollectivesTable collectives = {OXSHMEM_HEADER(OxshmemCollectivesTable, release_team), barrier, run, run_word};

static OxshmemReplyMaybeObjectCollectivesTable open_team(OxshmemThis self, OxshmemObjectGroupTable group)
{
    OxshmemReplyGroupFacts facts = ((void)self, group.table->facts(group.this_));
    OxshmemReplyMaybeUsize place = {.error = facts.error};
    if (!facts.error && !facts.value.is_transient) place = group.table->claim(group.this_, 8);
    OxshmemReplyRawOperand counters = {.error = place.error};
    if (!place.error && place.value.is_some) counters = group.table->counters(group.this_);
    if (counters.error || !place.value.is_some) {
        OXSHMEM_RELEASE(group);
        return (OxshmemReplyMaybeObjectCollectivesTable){.error = counters.error};
    }
    Team team = {group, counters.value, facts.value.size, 0};
    team.counter.address += place.value.value;
    team.counter.len = 8;
    return (OxshmemReplyMaybeObjectCollectivesTable){NULL, {true, {copy_of(&team, sizeof team), &collectives}}};
}

static const OxshmemScollTable scoll = {OXSHMEM_HEADER(OxshmemScollTable, keep), succeed, no, open_team};

#define QUERY(table)                                                                                                   \
    static OxshmemReplyObjectHeader query_##table(const OxshmemRawSpan *words, size_t count, OxshmemObjectHostTable host) \
    {                                                                                                                  \
        (void)words, (void)count;                                                                                      \
        OXSHMEM_RELEASE(host);                                                                                         \
        return (OxshmemReplyObjectHeader){NULL, {NULL, &table.header}};                                                \
    }

QUERY(atomic)
QUERY(memkind)
QUERY(ctx)
QUERY(scoll)

OXSHMEM_PLUGIN(OXSHMEM_ENTRY("atomic", "plain", query_atomic, atomic), OXSHMEM_ENTRY("memkind", "plain", query_memkind, memkind),
               OXSHMEM_ENTRY("ctx", "plain", query_ctx, ctx), OXSHMEM_ENTRY("scoll", "plain", query_scoll, scoll));
