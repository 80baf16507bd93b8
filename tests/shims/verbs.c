/* Preloaded, it stands between spml ib and the real libibverbs, and adds what TEST_FABRIC names:
 *
 *   limited      The port is a limited member at index 0 of its partition table, and a full one at
 *                index 1. Limited members do not hear each other.
 *   all-limited  The same without index 1.
 *   busy         The first tries to resolve an address time out, in both calls that do so.
 *   unroutable   All do.
 *   small        The device has two queue pairs.
 *   fatal        The device reports its own failure as it connects, and carries nothing.
 *   down         The port reports that it is down, and datagrams are lost. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <endian.h>
#include <errno.h>
#include <infiniband/verbs.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>

#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))

enum { FEW_PAIRS = 2, SETBACKS = 2 };

static int is(const char *fabric) { return strcmp(getenv("TEST_FABRIC"), fabric) == 0; }

static int is_limited(void) { return is("limited") || is("all-limited"); }

/* The plugin looks its functions up in the library that it opens. */
void *dlopen(const char *file, int flags) {
    Dl_info this;
    if (file && strcmp(file, "libibverbs.so.1") == 0 && dladdr((void *)is, &this))
        file = this.dli_fname;
    return REAL(dlopen)(file, flags);
}

/* The descriptor of the made-up events stands in the context, except while a queue is made: the
 * kernel wants its own then. */
static int made_up_events = -1, real_events;
static pthread_mutex_t swap = PTHREAD_MUTEX_INITIALIZER;

#define WITH_REAL_EVENTS(context, call)                                                            \
    ({                                                                                             \
        pthread_mutex_lock(&swap);                                                                 \
        int usual = (context)->async_fd;                                                           \
        (context)->async_fd = real_events;                                                         \
        void *queue = call;                                                                        \
        (context)->async_fd = usual;                                                               \
        pthread_mutex_unlock(&swap);                                                               \
        queue;                                                                                     \
    })

#undef ibv_query_port
int ibv_query_port(struct ibv_context *context, uint8_t port, struct _compat_ibv_port_attr *into) {
    int code = REAL(ibv_query_port)(context, port, into);
    if (is("limited")) ((struct ibv_port_attr *)into)->pkey_tbl_len = 2;
    return code;
}

struct ibv_context *ibv_open_device(struct ibv_device *device) {
    struct ibv_context *context = REAL(ibv_open_device)(device);
    if (!context) return NULL;
    real_events = context->async_fd;
    if (is("fatal") || is("down"))
        context->async_fd = made_up_events = eventfd(is("down"), EFD_CLOEXEC);
    return context;
}

struct ibv_cq *ibv_create_cq(struct ibv_context *context, int depth, void *cookie,
                             struct ibv_comp_channel *channel, int vector) {
    return WITH_REAL_EVENTS(context, REAL(ibv_create_cq)(context, depth, cookie, channel, vector));
}

struct ibv_srq *ibv_create_srq(struct ibv_pd *domain, struct ibv_srq_init_attr *wanted) {
    return WITH_REAL_EVENTS(domain->context, REAL(ibv_create_srq)(domain, wanted));
}

int ibv_get_async_event(struct ibv_context *context, struct ibv_async_event *event) {
    eventfd_t count;
    if (made_up_events < 0) return REAL(ibv_get_async_event)(context, event);
    event->event_type = is("down") ? IBV_EVENT_PORT_ERR : IBV_EVENT_DEVICE_FATAL;
    event->element.port_num = 1;
    return eventfd_read(made_up_events, &count);
}

int ibv_query_device(struct ibv_context *context, struct ibv_device_attr *limits) {
    int code = REAL(ibv_query_device)(context, limits);
    if (is("small")) limits->max_qp = FEW_PAIRS;
    return code;
}

int ibv_query_pkey(struct ibv_context *context, uint8_t port, int index, __be16 *key) {
    if (!is_limited()) return REAL(ibv_query_pkey)(context, port, index, key);
    *key = htobe16(index == 0 ? 0x7fff : 0xffff);
    return 0;
}

struct ibv_qp *ibv_create_qp(struct ibv_pd *domain, struct ibv_qp_init_attr *wanted) {
    static _Atomic int made;
    if (is("small") && ++made > FEW_PAIRS) return errno = ENOMEM, NULL;
    return WITH_REAL_EVENTS(domain->context, REAL(ibv_create_qp)(domain, wanted));
}

int ibv_modify_qp(struct ibv_qp *pair, struct ibv_qp_attr *attributes, int mask) {
    static _Atomic int tries;
    struct ibv_qp_attr changed = *attributes;
    if (is("busy") && (mask & IBV_QP_AV) && ++tries <= SETBACKS) return errno = ETIMEDOUT;
    if (is("fatal") && (mask & IBV_QP_AV)) {
        eventfd_write(made_up_events, 1);
        changed.dest_qp_num = 0xfffff0;
    }
    /* Datagrams with another key are dropped in silence. */
    if (is("down") || (is_limited() && changed.pkey_index == 0)) changed.qkey++;
    changed.pkey_index = 0;
    return REAL(ibv_modify_qp)(pair, &changed, mask);
}

struct ibv_ah *ibv_create_ah(struct ibv_pd *domain, struct ibv_ah_attr *path) {
    static _Atomic int tries;
    /* Every other one, so that both requests and answers meet it. */
    int attempt = ++tries;
    if (is("unroutable") || (is("busy") && attempt % 2 && attempt < 8 * SETBACKS))
        return errno = ETIMEDOUT, NULL;
    return REAL(ibv_create_ah)(domain, path);
}
