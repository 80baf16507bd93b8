/* An spml in C that copies to the mapped address. It declares ABI 2 for itself, so it shows both
   that the tables are plain C and that they have not changed. */

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

typedef const void *This;
typedef struct { void *address; size_t len; } Span;
typedef struct { uint32_t pe, region; uint64_t address; size_t len; Span key; void *mapped; } Remote;
typedef struct { uint8_t kind; uint64_t operand, compare; } Amo;
typedef struct { size_t len, count; intptr_t dest_stride, source_stride; } Strided;
typedef struct { uint8_t name[28]; uint32_t version; } ExtensionId;
typedef struct { bool pageable, progress_thread, put_signal, strided, keys; } Offers;
typedef struct { void *items; size_t len; void (*release)(void *, size_t); } List;
typedef struct Error { uint8_t kind; Span message; void (*release)(struct Error *); } *Status;

#define REPLY(name, ...) typedef struct { Status error; __VA_ARGS__ value; } name
REPLY(ByteReply, uint8_t);
REPLY(OffersReply, Offers);
REPLY(ListReply, List);
REPLY(MaybeListReply, struct { uint8_t is_some; List value; });
REPLY(HandleReply, struct { uint8_t is_some; struct { ExtensionId id; const void *pointer; } value; });

typedef struct { size_t size; void (*release)(This); HandleReply (*extension)(This, ExtensionId); } Header;
typedef struct { This self; const Header *table; } Object;
REPLY(ObjectReply, Object);

typedef struct {
    Span interface, component;
    ObjectReply (*query)(const Span *, size_t, Object);
    const Header *table;
    const void *layout;
} Entry;

enum { NODE = 0, UNSUPPORTED = 1 };

#define TEXT(literal) {literal, sizeof literal - 1}

static struct Error unsupported = {UNSUPPORTED, TEXT("in_c only copies"), NULL};

static void release(This self) {}
static HandleReply extension(This self, ExtensionId id) { return (HandleReply){0}; }
static Status succeed(This self) { return NULL; }
static Status accept(This self, uint32_t number) { return NULL; }

static Status put(This self, const Remote *dest, Span source) {
    memmove(dest->mapped, source.address, source.len);
    return NULL;
}

static Status get(This self, Span dest, const Remote *source) {
    memmove(dest.address, source->mapped, dest.len);
    return NULL;
}

static Status quiet(This self) {
    atomic_thread_fence(memory_order_seq_cst);
    return NULL;
}

static Status quiet_pe(This self, uint32_t pe) { return quiet(self); }
static Status put_signal(This self, const Remote *d, Span s, bool deferred, const Remote *signal, Amo amo) { return &unsupported; }
static Status put_strided(This self, const Remote *d, Span s, Strided shape) { return &unsupported; }
static Status get_strided(This self, Span d, const Remote *s, Strided shape) { return &unsupported; }
static ListReply request(This self, uint32_t pe, Span message) { return (ListReply){&unsupported}; }

#define SLOT(function) __typeof__(function) *

static const struct {
    Header header;
    SLOT(put) put;
    SLOT(get) get;
    SLOT(put) put_nbi;
    SLOT(get) get_nbi;
    SLOT(put_signal) put_signal;
    SLOT(put_strided) put_strided;
    SLOT(get_strided) get_strided;
    SLOT(request) request;
    SLOT(quiet) fence;
    SLOT(quiet) quiet;
    SLOT(quiet_pe) quiet_pe;
    SLOT(succeed) progress;
} channel = {
    {sizeof channel, release, extension},
    put, .get = get, put, get, put_signal, put_strided, get_strided, request, quiet, quiet, quiet_pe, succeed,
};

static ByteReply reach(This self) { return (ByteReply){NULL, NODE}; }
static OffersReply offers(This self) { return (OffersReply){0}; }
static ByteReply grants_direct(This self, uint32_t pe, uint32_t arena) { return (ByteReply){0}; }
static ListReply register_host(This self, uint32_t region, Span memory) { return (ListReply){0}; }
static Status kind_created(This self, uint32_t kind, Span name, uint32_t device) { return NULL; }
static MaybeListReply register_device(This self, uint32_t region, Span memory, uint32_t kind) { return (MaybeListReply){0}; }
static ObjectReply open_channel(This self, uint8_t sharing) { return (ObjectReply){NULL, {NULL, &channel.header}}; }

static const struct {
    Header header;
    SLOT(reach) reach;
    SLOT(succeed) start;
    SLOT(offers) offers;
    SLOT(grants_direct) grants_direct;
    SLOT(register_host) register_host;
    SLOT(kind_created) kind_created;
    SLOT(accept) kind_destroyed;
    SLOT(register_device) register_device;
    SLOT(accept) deregister;
    SLOT(open_channel) open_channel;
} spml = {
    {sizeof spml, release, extension},
    reach, .start = succeed, offers, grants_direct, register_host, kind_created, accept, register_device, accept,
    open_channel,
};

static ObjectReply query(const Span *words, size_t count, Object host) {
    host.table->release(host.self);
    return (ObjectReply){NULL, {NULL, &spml.header}};
}

/* The first is of a framework that no release has yet. */
static const Entry entries[] = {
    {TEXT("future"), TEXT("in_c"), .table = &channel.header},
    {TEXT("spml"), TEXT("in_c"), .query = query, &spml.header},
};

const struct { uint32_t abi_version; const Entry *entries; size_t count; } oxshmem_plugin = {2, entries, 2};

__attribute__((section(".oxshmem.manifest"))) const char oxshmem_manifest[] =
    "abi=2\0"
    "framework=future\0name=in_c\0version=1\0about=\0priority=1\0"
    "framework=spml\0name=in_c\0version=1\0about=Copies.\0priority=200";
