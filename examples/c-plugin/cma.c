/*
 * spml cma: the kernel copies between the PEs of a node, so no PE needs another's memory mapped.
 *
 *     cc -O2 -shared -fPIC -I$PREFIX/include cma.c -o cma.so
 */
#define _GNU_SOURCE
#include <errno.h>
#include <oxshmem/plugin.h>
#include <stdatomic.h>
#include <sys/prctl.h>
#include <sys/uio.h>
#include <unistd.h>

/* A table fixes each function's parameters, and most here need few of them. */
#pragma GCC diagnostic ignored "-Wunused-parameter"

#define FAILED(...) oxshmem_error(OXSHMEM_ERROR_KIND_FAILED, __VA_ARGS__)
#define UNSUPPORTED(what) oxshmem_error(OXSHMEM_ERROR_KIND_UNSUPPORTED, "spml cma has no " what)

OXSHMEM_MANIFEST(
    OXSHMEM_COMPONENT("spml", "spml", "cma", "1.0", 60,
                      "Cross-memory attach: the kernel copies between the PEs of a node.")
    OXSHMEM_PARAM("attach", "bool", "true", 4,
                  "Let the user's other processes attach, where the kernel's Yama would allow only parents.")
    OXSHMEM_INT_PARAM("blocks", 1, 1024, "1024", 5, "The most blocks of a strided transfer in one system call."));

/* The component. It outlives its channels, so they are the same object with another table. */
struct cma {
    bool attach;
    size_t blocks;
};

typedef ssize_t copier(pid_t, const struct iovec *, unsigned long, const struct iovec *, unsigned long,
                       unsigned long);

/* ---- The channel. Every transfer is complete when its call returns ---- */

/* The kernel may stop early, as it does after 2 GiB, so this goes on from there. */
static OxshmemStatus copy(copier *call, OxshmemRemoteRef remote, struct iovec *here, struct iovec *there, size_t count)
{
    pid_t process;
    memcpy(&process, remote->key.address, sizeof process);
    while (count > 0) {
        ssize_t result = call(process, here, count, there, count, 0);
        if (result <= 0) return FAILED("spml cma cannot reach PE %u: %s", remote->pe, strerror(errno));
        size_t done = (size_t)result;
        for (; count > 0 && done >= here->iov_len; here++, there++, count--) done -= here->iov_len;
        if (count > 0) {
            *here = (struct iovec){(char *)here->iov_base + done, here->iov_len - done};
            *there = (struct iovec){(char *)there->iov_base + done, there->iov_len - done};
        }
    }
    return NULL;
}

static OxshmemStatus contiguous(copier *call, OxshmemRemoteRef remote, OxshmemRawSpan local)
{
    struct iovec here = {local.address, local.len}, there = {(void *)remote->address, local.len};
    return copy(call, remote, &here, &there, 1);
}

static OxshmemStatus put(OxshmemThis self, OxshmemRemoteRef dest, OxshmemRawSpan source)
{
    return contiguous(process_vm_writev, dest, source);
}

static OxshmemStatus get(OxshmemThis self, OxshmemRawSpan dest, OxshmemRemoteRef source)
{
    return contiguous(process_vm_readv, source, dest);
}

/* With a negative stride, the first block is the last of its span. */
static struct iovec block(uintptr_t span, OxshmemStrided shape, ptrdiff_t stride, size_t index)
{
    size_t steps = stride < 0 ? shape.count - 1 - index : index;
    return (struct iovec){(void *)(span + steps * (size_t)labs(stride)), shape.len};
}

static OxshmemStatus strided(const struct cma *cma, bool is_put, OxshmemRemoteRef remote, OxshmemRawSpan local,
                             OxshmemStrided shape)
{
    struct iovec here[1024], there[1024];
    OxshmemStatus error = NULL;
    for (size_t next = 0; next < shape.count && !error;) {
        size_t count = 0;
        for (; count < cma->blocks && next < shape.count; count++, next++) {
            here[count] = block((uintptr_t)local.address, shape, is_put ? shape.source_stride : shape.dest_stride, next);
            there[count] = block(remote->address, shape, is_put ? shape.dest_stride : shape.source_stride, next);
        }
        error = copy(is_put ? process_vm_writev : process_vm_readv, remote, here, there, count);
    }
    return error;
}

static OxshmemStatus put_strided(OxshmemThis self, OxshmemRemoteRef dest, OxshmemRawSpan source, OxshmemStrided shape)
{
    return strided(self, true, dest, source, shape);
}

static OxshmemStatus get_strided(OxshmemThis self, OxshmemRawSpan dest, OxshmemRemoteRef source, OxshmemStrided shape)
{
    return strided(self, false, source, dest, shape);
}

static OxshmemStatus put_signal(OxshmemThis self, OxshmemRemoteRef dest, OxshmemRawSpan source, bool deferred,
                                OxshmemRemoteRef signal, OxshmemAmo amo)
{
    return UNSUPPORTED("signals");
}

static OxshmemReplyListU8 request(OxshmemThis self, uint32_t pe, OxshmemRawSpan message)
{
    return (OxshmemReplyListU8){.error = UNSUPPORTED("requests")};
}

/* The kernel's copies are this CPU's stores. */
static OxshmemStatus quiet(OxshmemThis self)
{
    atomic_thread_fence(memory_order_seq_cst);
    return NULL;
}

static OxshmemStatus quiet_pe(OxshmemThis self, uint32_t pe) { return quiet(self); }
static OxshmemStatus progress(OxshmemThis self) { return NULL; }
static void release_channel(OxshmemThis self) {}

static const OxshmemChannelTable channel = {
    .header = OXSHMEM_HEADER(OxshmemChannelTable, release_channel),
    .put = put,
    .get = get,
    .put_nbi = put,
    .get_nbi = get,
    .put_signal = put_signal,
    .put_strided = put_strided,
    .get_strided = get_strided,
    .request = request,
    .fence = quiet,
    .quiet = quiet,
    .quiet_pe = quiet_pe,
    .progress = progress,
};

/* ---- The component ---- */

static OxshmemReplyReach reach(OxshmemThis self) { return (OxshmemReplyReach){NULL, OXSHMEM_REACH_NODE}; }

static OxshmemReplyOffers offers(OxshmemThis self)
{
    return (OxshmemReplyOffers){NULL, {.keys = true, .strided = true, .pageable = true}};
}

static OxshmemStatus start(OxshmemThis self)
{
    /* It fails only where there is no Yama to ask. */
    if (((const struct cma *)self)->attach) prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY, 0, 0, 0);
    return NULL;
}

static OxshmemReplyBool grants_direct(OxshmemThis self, uint32_t pe, OxshmemArena arena)
{
    return (OxshmemReplyBool){NULL, false};
}

/* The runtime takes a region's key to whoever reaches into it. */
static OxshmemReplyListU8 register_region(OxshmemThis self, uint32_t region, OxshmemRawSpan memory)
{
    pid_t process = getpid();
    return oxshmem_bytes(&process, sizeof process);
}

/* With no key, the runtime stages a device's memory. */
static OxshmemReplyMaybeListU8 register_device(OxshmemThis self, uint32_t region, OxshmemRawSpan memory, uint32_t kind)
{
    return (OxshmemReplyMaybeListU8){0};
}

static OxshmemStatus kind_created(OxshmemThis self, uint32_t kind, OxshmemRawSpan name, uint32_t device) { return NULL; }
static OxshmemStatus forget(OxshmemThis self, uint32_t number) { return NULL; }

static OxshmemReplyObjectChannelTable open_channel(OxshmemThis self, OxshmemSharing sharing)
{
    return (OxshmemReplyObjectChannelTable){NULL, {self, &channel}};
}

static void release(OxshmemThis self) { free((void *)self); }

static const OxshmemSpmlTable spml = {
    .header = OXSHMEM_HEADER(OxshmemSpmlTable, release),
    .reach = reach,
    .start = start,
    .offers = offers,
    .grants_direct = grants_direct,
    .register_ = register_region,
    .kind_created = kind_created,
    .kind_destroyed = forget,
    .register_device = register_device,
    .deregister = forget,
    .open_channel = open_channel,
};

static OxshmemReplyObjectHeader query(const OxshmemRawSpan *words, size_t count, OxshmemObjectHostTable host)
{
    OXSHMEM_RELEASE(host);
    /* Containers often forbid the call. */
    char byte = 0;
    struct iovec probe = {&byte, 1};
    if (process_vm_readv(getpid(), &probe, 1, &probe, 1, 0) != 1)
        return (OxshmemReplyObjectHeader){
            .error = oxshmem_error(OXSHMEM_ERROR_KIND_DECLINED, "process_vm_readv fails: %s", strerror(errno))};

    struct cma *cma = malloc(sizeof *cma);
    if (!cma) return (OxshmemReplyObjectHeader){.error = FAILED("out of memory")};
    cma->attach = oxshmem_param_number(words, count, "attach");
    cma->blocks = (size_t)oxshmem_param_number(words, count, "blocks");
    return (OxshmemReplyObjectHeader){NULL, {cma, &spml.header}};
}

OXSHMEM_PLUGIN(OXSHMEM_ENTRY("spml", "cma", query, spml));
