/* Stands between spml ucx and a real UCX on TCP, and adds the habits of the RDMA hardware that
 * TEST_ADAPTER names:
 *
 *   relaxed  One adapter with relaxed ordering on its bus. A long put completes, and a flush with
 *            it, while later writes can still pass it. No read passes it.
 *   two      Long puts take one adapter and all else the other. Only a strong fence orders them, and
 *            only if the worker has something outstanding.
 *   plain    The same if both are among its devices, but of a make that has no strong fence.
 *   severed  Two adapters, of which the second has lost its link: a strong fence never ends.
 *   counted  One adapter. The PE aborts if it holds more than 20 unpacked keys.
 *   efa      No events: the worker can be armed, but its descriptor stays silent.
 *   mixed    The worker has device atomics, and a peer asks it for one in software.
 *
 * It is for one thread of the program: spml ucx locks the only worker around every call. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <ucp/api/ucp.h>
#include <ucs/debug/log_def.h>

#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))

enum { LONG_PUT = 1024, MOST_KEYS = 20 };

static int is(const char *adapter) { return strcmp(getenv("TEST_ADAPTER"), adapter) == 0; }

static ucp_worker_h the_worker;
static int has_strong_fence, is_busy, has_only_the_first;

static int has_two(void) { return (is("two") || is("plain") || is("severed")) && !has_only_the_first; }

/* The first release whose transfers use several adapters. */
void ucp_get_version(unsigned *major, unsigned *minor, unsigned *release) {
    *major = 1, *minor = 16, *release = 0;
}

ucs_status_t ucp_config_modify(ucp_config_t *config, const char *name, const char *value) {
    if (strcmp(name, "NET_DEVICES") == 0) {
        has_only_the_first = strstr(value, "card0:1") && !strstr(value, "card1:1");
        value = "lo";
    }
    if (strcmp(name, "FENCE_MODE") != 0) return REAL(ucp_config_modify)(config, name, value);
    has_strong_fence = strcmp(value, "strong") == 0 && !is("plain");
    return UCS_OK;
}

void ucp_context_print_info(const ucp_context_h context, FILE *stream) {
    (void)context;
    const char *transport = is("efa") ? "srd" : is("plain") ? "rc_verbs" : "rc_mlx5";
    for (int i = 0; i <= has_two(); i++)
        fprintf(stream, "# resource %d : md 0 dev %d flags -- %s/card%d:1\n", i, i, transport, i);
}

ucs_status_t ucp_worker_get_efd(ucp_worker_h worker, int *descriptor) {
    the_worker = worker;
    if (!is("efa")) return REAL(ucp_worker_get_efd)(worker, descriptor);
    *descriptor = eventfd(0, EFD_CLOEXEC);
    return UCS_OK;
}

/* The put that an adapter has acknowledged, and that is not in memory yet. */
static struct {
    ucp_ep_h endpoint;
    void *bytes;
    size_t count;
    uint64_t address;
    ucp_rkey_h key;
} late;

static void finish(ucs_status_ptr_t request) {
    if (UCS_PTR_IS_ERR(request)) abort();
    if (!request) return;
    while (ucp_request_check_status(request) == UCS_INPROGRESS) ucp_worker_progress(the_worker);
    ucp_request_free(request);
}

static void land(void) {
    if (!late.bytes) return;
    ucp_request_param_t plain = {0};
    finish(REAL(ucp_put_nbx)(late.endpoint, late.bytes, late.count, late.address, late.key, &plain));
    finish(ucp_ep_flush_nbx(late.endpoint, &plain));
    free(late.bytes);
    late.bytes = NULL;
}

ucs_status_ptr_t ucp_put_nbx(ucp_ep_h endpoint, const void *bytes, size_t count, uint64_t address,
                             ucp_rkey_h key, const ucp_request_param_t *parameters) {
    if (count < LONG_PUT || !(is("relaxed") || has_two()))
        return REAL(ucp_put_nbx)(endpoint, bytes, count, address, key, parameters);
    land();
    late = (__typeof__(late)){endpoint, memcpy(malloc(count), bytes, count), count, address, key};
    return NULL;
}

ucs_status_ptr_t ucp_get_nbx(ucp_ep_h endpoint, void *bytes, size_t count, uint64_t address,
                             ucp_rkey_h key, const ucp_request_param_t *parameters) {
    if (is("relaxed") && endpoint == late.endpoint) land();
    is_busy = 1;
    return REAL(ucp_get_nbx)(endpoint, bytes, count, address, key, parameters);
}

ucs_status_t ucp_worker_fence(ucp_worker_h worker) {
    while (is("severed") && late.bytes) ucp_worker_progress(worker);
    if (has_strong_fence && is_busy) land();
    return REAL(ucp_worker_fence)(worker);
}

static int keys;

ucs_status_t ucp_ep_rkey_unpack(ucp_ep_h endpoint, const void *packed, ucp_rkey_h *key) {
    if (++keys > MOST_KEYS && is("counted")) abort();
    return REAL(ucp_ep_rkey_unpack)(endpoint, packed, key);
}

void ucp_rkey_destroy(ucp_rkey_h key) {
    keys--;
    REAL(ucp_rkey_destroy)(key);
}

unsigned ucp_worker_progress(ucp_worker_h worker) {
    unsigned events = REAL(ucp_worker_progress)(worker);
    if (events) is_busy = 0;
    if (events && is("mixed"))
        ucs_error("Unsupported: got software atomic request while device atomics are selected on "
                  "worker %p", (void *)worker);
    return events;
}
