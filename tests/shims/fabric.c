/* Stands between spml ofi and the real libfabric, and dresses its TCP as an adapter. TEST_FABRIC has
 * the provider's name, and then any of these modes, which follow fi_mr(3), fi_endpoint(3) and fi_cq(3):
 *
 *   basic         It chooses the keys, and takes virtual addresses.
 *   short-keys    The caller chooses keys, of 4 bytes.
 *   endpoint      Memory works once it is bound to the endpoint and enabled.
 *   local         Every local buffer needs its descriptor.
 *   context       It writes to an operation's context.
 *   no-wait       A completion queue has nothing to sleep on.
 *   reorder       The same, and operations and completions are shuffled. A write or an atomic that
 *                 does not ask for delivery completes before it starts. Some calls find no room.
 *   fence         It has FI_FENCE.
 *   no-delivery   It lacks FI_DELIVERY_COMPLETE, and keeps sends behind writes.
 *   atomics       It has them all.
 *   few-atomics   It has those of verbs.
 *   hmem          It reaches the CUDA double's memory, through a descriptor.
 *   no-vni        Its domain refuses, as cxi's does with no authorization key.
 *
 * A caller that breaks a mode's rule is aborted. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <rdma/fi_atomic.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))
#define REQUIRE(holds) ((holds) ? (void)0 : (fputs("fabric shim: " #holds "\n", stderr), abort()))

static const char *const BENEATH = "tcp;ofi_rxm";

static bool has(const char *mode) {
    const char *modes = getenv("TEST_FABRIC"), *found = modes;
    while ((found = strstr(found + 1, mode)))
        if (found[-1] == ' ' && (found[strlen(mode)] | ' ') == ' ') return true;
    return false;
}

static int memory_mode(void) {
    return has("basic") * (FI_MR_PROV_KEY | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED) |
           has("endpoint") * FI_MR_ENDPOINT | has("local") * FI_MR_LOCAL | has("hmem") * FI_MR_HMEM;
}

/* The library's own entry for the loopback device. */
static struct fi_info *beneath(void) {
    struct fi_info *hints = fi_allocinfo(), *found = NULL;
    hints->caps = FI_MSG | FI_RMA | FI_ATOMIC;
    hints->addr_format = FI_SOCKADDR_IN;
    hints->ep_attr->type = FI_EP_RDM;
    hints->domain_attr->data_progress = FI_PROGRESS_MANUAL;
    hints->fabric_attr->prov_name = strdup(BENEATH);
    hints->tx_attr->size = hints->rx_attr->size = 64;
    REQUIRE(REAL(fi_getinfo)(FI_VERSION(1, 17), "127.0.0.1", NULL, FI_SOURCE, hints, &found) == 0);
    REQUIRE(strcmp(found->domain_attr->name, "lo") == 0);
    fi_freeinfo(hints);
    return found;
}

int fi_getinfo(uint32_t version, const char *node, const char *service, uint64_t flags,
               const struct fi_info *hints, struct fi_info **info) {
    const char *name = hints->fabric_attr->prov_name, *ours = getenv("TEST_FABRIC");
    if (strncmp(name, ours, strcspn(ours, " ")) != 0)
        return REAL(fi_getinfo)(version, node, service, flags, hints, info);
    uint64_t caps = FI_MSG | FI_RMA | has("fence") * FI_FENCE | has("hmem") * FI_HMEM |
                    (has("atomics") || has("few-atomics")) * FI_ATOMIC;
    if (hints->caps & ~caps || memory_mode() & ~hints->domain_attr->mr_mode ||
        (has("context") && !(hints->mode & FI_CONTEXT2)) ||
        (has("no-delivery") ? hints->tx_attr->op_flags : hints->tx_attr->msg_order))
        return -FI_ENODATA;
    struct fi_info *it = *info = beneath();
    free(it->fabric_attr->prov_name);
    it->fabric_attr->prov_name = strdup(name);
    it->caps = hints->caps, it->mode = has("context") * FI_CONTEXT2;
    it->domain_attr->mr_mode = memory_mode();
    it->domain_attr->mr_key_size = has("short-keys") ? 4 : 8;
    it->ep_attr->max_msg_size = 100000;
    it->tx_attr->size = 24;
    return 0;
}

struct region {
    struct fid_mr shown, *real;
    struct fi_mr_attr wanted;
    struct iovec bytes;
    char *reached;
    struct domain *domain;
    bool is_bound;
};

enum kind { SEND, WRITE, READ, UPDATE, FETCH, COMPARE };

struct operation {
    enum kind kind;
    fi_addr_t to;
    uint64_t flags;
    void *context, *copy;
    /* The data or the operand, the comparand and the result. */
    struct iovec local[3];
    struct fi_rma_iov remote;
    enum fi_datatype type;
    enum fi_op op;
    bool is_started, is_reported;
    struct operation *next;
};

/* A domain has one endpoint, which one thread at a time uses. */
struct domain {
    struct fi_ops_domain ops, *real_ops;
    struct fi_ops_mr mr, *real_mr;
    struct fi_ops_msg msg, *real_msg;
    struct fi_ops_rma rma, *real_rma;
    struct fi_ops_atomic atomic, *real_atomic;
    struct fi_ops_cq cq, *real_cq;
    struct fid_domain *real;
    struct fid_ep *endpoint;
    /* From the oldest, until they complete. */
    struct operation *operations;
    struct fi_cq_data_entry done[256];
    unsigned done_count, seed;
};

#define OF(object, table) container_of((object)->table, struct domain, table)
#define STAND_IN(object, table, ours) (it->real_##ours = (object)->table, it->ours = *(object)->table, (object)->table = &it->ours)

static bool by_chance(struct domain *it, int times) {
    return has("reorder") && rand_r(&it->seed) % times == 0;
}

static int enable_region(struct fid *fid, int command, void *argument) {
    struct region *region = (void *)fid;
    struct domain *it = region->domain;
    REQUIRE(command == FI_ENABLE && !argument && region->is_bound == has("endpoint"));
    struct iovec bytes = {region->reached, region->bytes.iov_len};
    struct fi_mr_attr wanted = region->wanted;
    wanted.mr_iov = &bytes, wanted.iface = FI_HMEM_SYSTEM;
    /* The key tells an initiator where the region starts. */
    if (has("basic")) wanted.requested_key = (uintptr_t)region->bytes.iov_base;
    region->shown.key = wanted.requested_key, region->shown.mem_desc = region;
    return it->real_mr->regattr(&it->real->fid, &wanted, 0, &region->real);
}

static int bind_region(struct fid *fid, struct fid *to, uint64_t flags) {
    struct region *region = (void *)fid;
    REQUIRE(has("endpoint") && to == &region->domain->endpoint->fid && !flags);
    return !(region->is_bound = true);
}

static int close_region(struct fid *fid) {
    struct region *region = (void *)fid;
    int code = region->real ? fi_close(&region->real->fid) : 0;
    free(region);
    return code;
}

static int make_region(struct fid *fid, const struct fi_mr_attr *wanted, uint64_t flags,
                       struct fid_mr **made) {
    static struct fi_ops ops = {
        .size = sizeof ops, .close = close_region, .bind = bind_region, .control = enable_region};
    REQUIRE(!flags && (wanted->iface == FI_HMEM_SYSTEM || has("hmem")));
    if (has("short-keys") && wanted->requested_key >> 32) return -FI_EKEYREJECTED;
    struct region *region = calloc(1, sizeof *region);
    *region = (struct region){.shown = {.fid.ops = &ops, .key = FI_KEY_NOTAVAIL},
                              .wanted = *wanted,
                              .bytes = *wanted->mr_iov,
                              .reached = wanted->mr_iov->iov_base,
                              .domain = OF((struct fid_domain *)fid, mr)};
    if (wanted->iface == FI_HMEM_CUDA) {
        void *(*translate)(void *) = dlsym(dlopen("libcuda.so.1", RTLD_NOW), "gpu_double_bus_address");
        region->reached = translate(region->reached);
    }
    *made = &region->shown;
    return has("endpoint") ? 0 : enable_region(&region->shown.fid, FI_ENABLE, NULL);
}

/* Where the library beneath finds a local buffer. */
static struct iovec reach(struct domain *it, void *start, size_t len, struct region *region) {
    REQUIRE(region || !has("local"));
    if (!region) return (struct iovec){start, len};
    size_t offset = (char *)start - (char *)region->bytes.iov_base;
    REQUIRE(region->domain == it && offset <= region->bytes.iov_len - len);
    return (struct iovec){region->reached + offset, len};
}

static ssize_t start(struct domain *it, struct operation *o) {
    struct fid_ep *ep = it->endpoint;
    uint64_t flags = FI_COMPLETION | (o->kind == SEND || o->kind == READ ? 0 : FI_DELIVERY_COMPLETE);
    struct fi_msg message = {o->local, NULL, 1, o->to, o, 0};
    struct fi_msg_rma rma = {o->local, NULL, 1, o->to, &o->remote, 1, o, 0};
    struct fi_ioc operand = {o->local[0].iov_base, 1}, compare = {o->local[1].iov_base, 1};
    struct fi_ioc result = {o->local[2].iov_base, 1};
    struct fi_rma_ioc word = {o->remote.addr, 1, o->remote.key};
    struct fi_msg_atomic amo = {&operand, NULL, 1, o->to, &word, 1, o->type, o->op, o, 0};
    switch (o->kind) {
    case SEND: return it->real_msg->sendmsg(ep, &message, flags);
    case WRITE: return it->real_rma->writemsg(ep, &rma, flags);
    case READ: return it->real_rma->readmsg(ep, &rma, flags);
    case UPDATE: return it->real_atomic->writemsg(ep, &amo, flags);
    case FETCH: return it->real_atomic->readwritemsg(ep, &amo, &result, NULL, 1, flags);
    default: return it->real_atomic->compwritemsg(ep, &amo, &compare, NULL, 1, &result, NULL, 1, flags);
    }
}

static bool is_held(struct domain *it, struct operation *o) {
    bool has_earlier = false;
    for (struct operation *other = it->operations;; other = other->next) {
        if (other->to != o->to) continue;
        if (other->flags & FI_FENCE && has_earlier) return true;
        if (other == o) return false;
        if (has("no-delivery") && o->kind == SEND && other->kind == WRITE) return true;
        has_earlier = true;
    }
}

static void start_some(struct domain *it) {
    for (struct operation *o = it->operations; o; o = o->next)
        if (!o->is_started && (!has("reorder") || by_chance(it, 3)) && !is_held(it, o)) {
            ssize_t code = start(it, o);
            REQUIRE(code == 0 || code == -FI_EAGAIN);
            o->is_started = code == 0;
            if (code && !has("reorder")) return;
        }
}

static void report(struct domain *it, struct fi_cq_data_entry entry) {
    REQUIRE(it->done_count < sizeof it->done / sizeof *it->done);
    it->done[it->done_count++] = entry;
}

static ssize_t accept_operation(struct domain *it, struct operation wanted) {
    REQUIRE(has("fence") || !(wanted.flags & FI_FENCE));
    REQUIRE(!has("no-delivery") || !(wanted.flags & FI_DELIVERY_COMPLETE));
    REQUIRE(wanted.local[0].iov_len <= 100000);
    struct operation **end = &it->operations;
    int count = 0;
    for (; *end; end = &(*end)->next) count++;
    if (count >= 24 || by_chance(it, 16)) return -FI_EAGAIN;
    if (has("basic")) wanted.remote.addr -= wanted.remote.key;
    if (has("context") && wanted.context) memset(wanted.context, 0x5a, sizeof(struct fi_context2));
    bool sends = wanted.kind == SEND || wanted.kind == WRITE || wanted.kind == UPDATE;
    if (!wanted.context || (has("reorder") && sends && !(wanted.flags & FI_DELIVERY_COMPLETE))) {
        struct iovec *data = wanted.local;
        data->iov_base = wanted.copy = memcpy(malloc(data->iov_len), data->iov_base, data->iov_len);
        if (wanted.context) report(it, (struct fi_cq_data_entry){.op_context = wanted.context});
        wanted.is_reported = true;
    }
    *(*end = malloc(sizeof wanted)) = wanted;
    start_some(it);
    return 0;
}

static ssize_t inject(struct fid_ep *ep, const void *bytes, size_t len, fi_addr_t to) {
    return accept_operation(OF(ep, msg), (struct operation){.kind = SEND, .to = to, .local = {{(void *)bytes, len}}});
}

#define COMMON(what, m) .kind = what, .to = m->addr, .flags = flags, .context = m->context
#define DATA(it, m) reach(it, m->msg_iov->iov_base, m->msg_iov->iov_len, *m->desc)

static ssize_t send_message(struct fid_ep *ep, const struct fi_msg *m, uint64_t flags) {
    struct domain *it = OF(ep, msg);
    return accept_operation(it, (struct operation){COMMON(SEND, m), .local = {DATA(it, m)}});
}

static ssize_t receive(struct fid_ep *ep, void *into, size_t len, void *descriptor, fi_addr_t from,
                       void *context) {
    reach(OF(ep, msg), into, len, descriptor);
    return OF(ep, msg)->real_msg->recv(ep, into, len, NULL, from, context);
}

static ssize_t transfer(enum kind kind, struct domain *it, const struct fi_msg_rma *m, uint64_t flags) {
    return accept_operation(it, (struct operation){COMMON(kind, m), .local = {DATA(it, m)}, .remote = *m->rma_iov});
}

static ssize_t write_remote(struct fid_ep *ep, const struct fi_msg_rma *m, uint64_t flags) {
    return transfer(WRITE, OF(ep, rma), m, flags);
}

static ssize_t read_remote(struct fid_ep *ep, const struct fi_msg_rma *m, uint64_t flags) {
    return transfer(READ, OF(ep, rma), m, flags);
}

static ssize_t compare_atomic(struct fid_ep *ep, const struct fi_msg_atomic *m,
                              const struct fi_ioc *compare, void **compare_descriptor, size_t compares,
                              struct fi_ioc *result, void **result_descriptor, size_t results,
                              uint64_t flags) {
    REQUIRE(has("atomics"));
    struct domain *it = OF(ep, atomic);
    size_t width = m->datatype == FI_UINT32 ? 4 : 8;
    struct operation o = {COMMON(UPDATE + results + compares, m), .type = m->datatype, .op = m->op,
                          .local = {reach(it, m->msg_iov->addr, width, *m->desc)},
                          .remote = {m->rma_iov->addr, width, m->rma_iov->key}};
    if (compares) o.local[1] = reach(it, compare->addr, width, *compare_descriptor);
    if (results) o.local[2] = reach(it, result->addr, width, *result_descriptor);
    return accept_operation(it, o);
}

static ssize_t fetch_atomic(struct fid_ep *ep, const struct fi_msg_atomic *m, struct fi_ioc *result,
                            void **descriptor, size_t results, uint64_t flags) {
    return compare_atomic(ep, m, NULL, NULL, 0, result, descriptor, results, flags);
}

static ssize_t update_atomic(struct fid_ep *ep, const struct fi_msg_atomic *m, uint64_t flags) {
    return fetch_atomic(ep, m, NULL, NULL, 0, flags);
}

static int query_atomic(struct fid_domain *domain, enum fi_datatype type, enum fi_op op,
                        struct fi_atomic_attr *limits, uint64_t flags) {
    if (has("few-atomics") && (type != FI_UINT64 || (op != FI_SUM && op != FI_CSWAP))) return -FI_EOPNOTSUPP;
    return OF(domain, ops)->real_ops->query_atomic(domain, type, op, limits, flags);
}

static ssize_t read_completions(struct fid_cq *queue, void *into, size_t room) {
    struct domain *it = container_of(queue->ops, struct domain, cq);
    struct fi_cq_data_entry entry, *entries = into;
    start_some(it);
    ssize_t code = it->real_cq->read(queue, &entry, 1);
    if (code == 1 && entry.flags & FI_RECV) report(it, entry);
    for (struct operation **at = &it->operations; code == 1 && *at; at = &(*at)->next) {
        struct operation *o = *at;
        if (o != entry.op_context) continue;
        if (!o->is_reported) report(it, (struct fi_cq_data_entry){.op_context = o->context});
        *at = o->next;
        free(o->copy), free(o);
        break;
    }
    size_t count = 0;
    while (count < room && it->done_count && (!has("reorder") || by_chance(it, 2))) {
        unsigned at = has("reorder") ? rand_r(&it->seed) % it->done_count : 0;
        entries[count++] = it->done[at];
        memmove(it->done + at, it->done + at + 1, (--it->done_count - at) * sizeof entry);
    }
    return count ? (ssize_t)count : code == 1 ? -FI_EAGAIN : code;
}

static int make_queue(struct fid_domain *domain, struct fi_cq_attr *wanted, struct fid_cq **queue,
                      void *context) {
    struct domain *it = OF(domain, ops);
    if (wanted->wait_obj != FI_WAIT_NONE && (has("no-wait") || has("reorder"))) return -FI_ENOSYS;
    REQUIRE(it->real_ops->cq_open(domain, wanted, queue, context) == 0);
    STAND_IN(*queue, ops, cq);
    it->cq.read = read_completions;
    return 0;
}

static int make_endpoint(struct fid_domain *domain, struct fi_info *shown, struct fid_ep **made,
                         void *context) {
    REQUIRE(!(shown->mode & ~(FI_CONTEXT | FI_CONTEXT2)));
    struct domain *it = OF(domain, ops);
    struct fi_info *info = beneath();
    REQUIRE(!it->endpoint && it->real_ops->endpoint(domain, info, made, context) == 0);
    fi_freeinfo(info);
    struct fid_ep *ep = it->endpoint = *made;
    STAND_IN(ep, msg, msg), STAND_IN(ep, rma, rma), STAND_IN(ep, atomic, atomic);
    it->msg.inject = inject, it->msg.sendmsg = send_message, it->msg.recv = receive;
    it->rma.writemsg = write_remote, it->rma.readmsg = read_remote;
    it->atomic.writemsg = update_atomic, it->atomic.readwritemsg = fetch_atomic;
    it->atomic.compwritemsg = compare_atomic;
    return 0;
}

static struct fi_ops_fabric fabric_ops, *real_fabric_ops;

static int make_domain(struct fid_fabric *fabric, struct fi_info *shown, struct fid_domain **made,
                       void *context) {
    REQUIRE(shown->domain_attr->mr_mode == memory_mode());
    if (has("no-vni")) return -FI_ENOSYS;
    struct domain *it = calloc(1, sizeof *it);
    struct fi_info *info = beneath();
    REQUIRE(real_fabric_ops->domain(fabric, info, made, context) == 0);
    fi_freeinfo(info);
    it->real = *made;
    STAND_IN(*made, ops, ops), STAND_IN(*made, mr, mr);
    it->ops.cq_open = make_queue, it->ops.endpoint = make_endpoint;
    it->ops.query_atomic = query_atomic, it->mr.regattr = make_region;
    return 0;
}

/* The library calls this too, for what lies beneath. */
int fi_fabric(struct fi_fabric_attr *shown, struct fid_fabric **made, void *context) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    const char *ours = getenv("TEST_FABRIC");
    if (strncmp(shown->prov_name, ours, strcspn(ours, " ")) != 0) return REAL(fi_fabric)(shown, made, context);
    struct fi_fabric_attr wanted = *shown;
    wanted.prov_name = (char *)BENEATH;
    REQUIRE(REAL(fi_fabric)(&wanted, made, context) == 0);
    pthread_mutex_lock(&lock);
    if (!real_fabric_ops) {
        fabric_ops = *(real_fabric_ops = (*made)->ops);
        fabric_ops.domain = make_domain;
    }
    pthread_mutex_unlock(&lock);
    (*made)->ops = &fabric_ops;
    return 0;
}
