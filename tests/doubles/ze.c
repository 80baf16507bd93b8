/*
 * A driver for Level Zero's loader: the calls that oxshmem makes, over the pretend GPU of gpu.h.
 * Commands with no barrier between them run backwards.
 *
 *   GPU_DOUBLE_TILES   2: an allocation is spread over two tiles, and its dma-buf is the first's
 *   GPU_DOUBLE_CLOSES  0: an imported descriptor stays the caller's, as before Intel's driver 26.14
 */
#include <fcntl.h>
#include <level_zero/ze_ddi.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define CODE(status) result_of(status)
#include "gpu.h"

/* The signatures are the loader's. */
#pragma GCC diagnostic ignored "-Wunused-parameter"

enum { ARGUMENTS = 6, COMPUTE_GROUP = 1, MEMORIES = 2, SPIRV_MAGIC = 0x07230203 };
enum { LARGEST_POOLED = 2 << 20, PLACE_IN_POOL = 64 << 10 };

struct _ze_driver_handle_t {
    char unused;
};
struct _ze_device_handle_t {
    char unused;
};
struct _ze_event_handle_t {
    struct event point;
};
struct _ze_kernel_handle_t {
    uint64_t arguments[ARGUMENTS];
};

static struct _ze_driver_handle_t the_driver;
static struct _ze_device_handle_t devices[MOST_DEVICES];

static ze_result_t result_of(enum status status) {
    switch (status) {
    case OK:
        return ZE_RESULT_SUCCESS;
    case OUT_OF_MEMORY:
        return ZE_RESULT_ERROR_OUT_OF_DEVICE_MEMORY;
    case NO_DEVICE:
    case DEINITIALIZED:
        return ZE_RESULT_ERROR_UNINITIALIZED;
    case INJECTED:
        return ZE_RESULT_ERROR_DEVICE_LOST;
    default:
        return ZE_RESULT_ERROR_INVALID_ARGUMENT;
    }
}

#define DONE return ZE_RESULT_SUCCESS
#define IS(structure, type) REQUIRE((structure)->stype == ZE_STRUCTURE_TYPE_##type, INVALID_VALUE)
#define STREAM(list) ((struct stream *)(list))

static void *extension(const void *structure, ze_structure_type_t type) {
    const ze_base_desc_t *next = ((const ze_base_desc_t *)structure)->pNext;
    while (next && next->stype != type)
        next = next->pNext;
    return (void *)next;
}

/* The loader's own zeInit calls this twice, and hides why it failed. */
static ze_result_t Init(ze_init_flags_t flags) {
    RELEASE;
    return result_of(initialize());
}

static ze_result_t DriverGet(uint32_t *count, ze_driver_handle_t *all) {
    RELEASE;
    *count = 1;
    if (all)
        *all = &the_driver;
    DONE;
}

static ze_result_t DeviceGet(ze_driver_handle_t driver, uint32_t *count, ze_device_handle_t *all) {
    CALL;
    if (!*count || *count > (uint32_t)device_count())
        *count = device_count();
    for (uint32_t i = 0; all && i < *count; i++)
        all[i] = &devices[i];
    DONE;
}

static ze_result_t DeviceGetProperties(ze_device_handle_t device, ze_device_properties_t *facts) {
    CALL;
    IS(facts, DEVICE_PROPERTIES);
    facts->type = ZE_DEVICE_TYPE_GPU;
    facts->maxMemAllocSize = 256 << 20;
    memset(&facts->uuid, 1 + (device - devices), sizeof facts->uuid);
    return result_of(device_name(facts->name, sizeof facts->name, device - devices));
}

static ze_result_t DeviceGetMemoryProperties(ze_device_handle_t device, uint32_t *count,
                                             ze_device_memory_properties_t *all) {
    CALL;
    REQUIRE(!all, INVALID_VALUE);
    *count = MEMORIES;
    DONE;
}

static ze_result_t
DeviceGetCommandQueueGroupProperties(ze_device_handle_t device, uint32_t *count,
                                     ze_command_queue_group_properties_t *all) {
    CALL;
    for (uint32_t i = 0; all && i < *count; i++) {
        IS(&all[i], COMMAND_QUEUE_GROUP_PROPERTIES);
        all[i].flags = ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COPY |
                       (i == COMPUTE_GROUP ? ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COMPUTE : 0);
    }
    *count = 2;
    DONE;
}

static ze_result_t DriverGetApiVersion(ze_driver_handle_t driver, ze_api_version_t *version) {
    (void)driver;
    *version = ZE_API_VERSION_1_3;
    return ZE_RESULT_SUCCESS;
}

static ze_result_t DeviceGetP2PProperties(ze_device_handle_t device, ze_device_handle_t peer,
                                          ze_device_p2p_properties_t *link) {
    CALL;
    int has_atomics = 0;
    IS(link, DEVICE_P2P_PROPERTIES);
    enum status status = peer_attribute(&has_atomics, true, device - devices, peer - devices);
    link->flags = ZE_DEVICE_P2P_PROPERTY_FLAG_ACCESS |
                  (has_atomics ? ZE_DEVICE_P2P_PROPERTY_FLAG_ATOMICS : 0);
    return result_of(status);
}

static ze_result_t ContextCreate(ze_driver_handle_t driver, const ze_context_desc_t *wanted,
                                 ze_context_handle_t *context) {
    CALL;
    IS(wanted, CONTEXT_DESC);
    *context = hold(1);
    DONE;
}

#define DESTROYS(name, type)                                                                       \
    static ze_result_t name##Destroy(type handle) {                                                \
        RELEASE;                                                                                   \
        let_go(handle);                                                                            \
        DONE;                                                                                      \
    }
DESTROYS(Context, ze_context_handle_t)
DESTROYS(EventPool, ze_event_pool_handle_t)
DESTROYS(Event, ze_event_handle_t)
DESTROYS(Module, ze_module_handle_t)
DESTROYS(Kernel, ze_kernel_handle_t)

static unsigned long inode_of(int file) {
    struct stat status;
    return fstat(file, &status) == 0 ? status.st_ino : 0;
}

static bool closes_imports(void) { return setting("GPU_DOUBLE_CLOSES", 1); }

/* The length is the file's, whatever was asked. */
static enum status import(void **address, int file, int device) {
    enum status status = import_file(address, file, lseek(file, 0, SEEK_END), device);
    if (status != OK)
        return status;
    if (closes_imports()) {
        /* As if another thread took the free number at once. */
        int other = open("/dev/null", O_RDONLY);
        dup2(other, file);
        close(other);
    }
    range_at(*address)->tag = inode_of(file);
    return OK;
}

static void check_descriptor(const struct range *imported) {
    bool is_open = inode_of(imported->file) == imported->tag;
    if (is_open != closes_imports())
        misuse("an imported descriptor was %s", is_open ? "never closed" : "closed twice");
    if (is_open)
        close(imported->file);
}

static ze_result_t MemAllocDevice(ze_context_handle_t context,
                                  const ze_device_mem_alloc_desc_t *wanted, size_t len,
                                  size_t alignment, ze_device_handle_t device, void **address) {
    CALL;
    IS(wanted, DEVICE_MEM_ALLOC_DESC);
    REQUIRE(wanted->ordinal < MEMORIES, INVALID_VALUE);
    if (len > 256 << 20 && !extension(wanted, ZE_STRUCTURE_TYPE_RELAXED_ALLOCATION_LIMITS_EXP_DESC))
        return ZE_RESULT_ERROR_UNSUPPORTED_SIZE;
    ze_external_memory_import_fd_t *file =
        extension(wanted, ZE_STRUCTURE_TYPE_EXTERNAL_MEMORY_IMPORT_FD);
    if (file)
        return result_of(import(address, file->fd, device - devices));
    /* A pool's members all have its dma-buf. */
    bool is_pooled =
        len <= LARGEST_POOLED && !extension(wanted, ZE_STRUCTURE_TYPE_EXTERNAL_MEMORY_EXPORT_DESC);
    struct range range = {.len = len, .device = device - devices};
    range.offset = is_pooled ? PLACE_IN_POOL : 0;
    range.is_on_two_tiles = setting("GPU_DOUBLE_TILES", 1) == 2;
    return result_of(allocate(address, range));
}

static ze_result_t MemAllocHost(ze_context_handle_t context, const ze_host_mem_alloc_desc_t *wanted,
                                size_t len, size_t alignment, void **address) {
    CALL;
    IS(wanted, HOST_MEM_ALLOC_DESC);
    return result_of(allocate_host(address, len));
}

static ze_result_t MemFree(ze_context_handle_t context, void *address) {
    RELEASE;
    const struct range *range = range_at(address);
    if (range && range->origin == IMPORTED)
        check_descriptor(range);
    return result_of(release(address, range ? range->origin : DEVICE));
}

static ze_result_t MemGetAllocProperties(ze_context_handle_t context, const void *address,
                                         ze_memory_allocation_properties_t *facts,
                                         ze_device_handle_t *device) {
    CALL;
    IS(facts, MEMORY_ALLOCATION_PROPERTIES);
    const struct range *range = range_at(address);
    facts->type = is_device_memory(range) ? ZE_MEMORY_TYPE_DEVICE
                  : range                 ? ZE_MEMORY_TYPE_HOST
                                          : ZE_MEMORY_TYPE_UNKNOWN;
    if (device)
        *device = is_device_memory(range) ? &devices[range->device] : NULL;
    ze_external_memory_export_fd_t *file =
        extension(facts, ZE_STRUCTURE_TYPE_EXTERNAL_MEMORY_EXPORT_FD);
    REQUIRE(!file || (range && range->origin == DEVICE), INVALID_VALUE);
    if (file)
        file->fd = range->file;
    DONE;
}

static ze_result_t MemGetAddressRange(ze_context_handle_t context, const void *address, void **base,
                                      size_t *len) {
    CALL;
    return result_of(bounds_of(base, len, address));
}

static ze_result_t CommandListCreateImmediate(ze_context_handle_t context,
                                              ze_device_handle_t device,
                                              const ze_command_queue_desc_t *wanted,
                                              ze_command_list_handle_t *list) {
    CALL;
    IS(wanted, COMMAND_QUEUE_DESC);
    REQUIRE(wanted->ordinal == COMPUTE_GROUP, INVALID_VALUE);
    *list = (ze_command_list_handle_t)open_stream(device - devices, false);
    DONE;
}

static ze_result_t CommandListDestroy(ze_command_list_handle_t list) {
    RELEASE;
    close_stream(STREAM(list));
    DONE;
}

#define EVENTS ze_event_handle_t signal, uint32_t waits, ze_event_handle_t *awaited
#define CALL_WITHOUT_EVENTS                                                                        \
    CALL;                                                                                          \
    REQUIRE(!signal && !waits, INVALID_VALUE)

static ze_result_t CommandListAppendBarrier(ze_command_list_handle_t list, EVENTS) {
    CALL;
    struct event point = record(STREAM(list));
    if (signal && signal->point.stream)
        misuse("an event is signalled again without a reset");
    if (signal)
        signal->point = point;
    DONE;
}

static ze_result_t CommandListAppendMemoryCopy(ze_command_list_handle_t list, void *dest,
                                               const void *source, size_t len, EVENTS) {
    CALL_WITHOUT_EVENTS;
    return result_of(start_copy(STREAM(list), dest, source, len));
}

static ze_result_t CommandListAppendMemoryFill(ze_command_list_handle_t list, void *dest,
                                               const void *pattern, size_t pattern_len, size_t len,
                                               EVENTS) {
    CALL_WITHOUT_EVENTS;
    REQUIRE(pattern_len == 1, INVALID_VALUE);
    return result_of(start_fill(STREAM(list), dest, *(const unsigned char *)pattern, len));
}

static ze_result_t CommandListAppendLaunchKernel(ze_command_list_handle_t list,
                                                 ze_kernel_handle_t kernel,
                                                 const ze_group_count_t *groups, EVENTS) {
    CALL_WITHOUT_EVENTS;
    void *arguments[ARGUMENTS];
    REQUIRE(groups->groupCountX * groups->groupCountY * groups->groupCountZ == 1, INVALID_VALUE);
    for (int i = 0; i < ARGUMENTS; i++)
        arguments[i] = &kernel->arguments[i];
    return result_of(start_atomic(STREAM(list), arguments));
}

static ze_result_t EventPoolCreate(ze_context_handle_t context, const ze_event_pool_desc_t *wanted,
                                   uint32_t count, ze_device_handle_t *users,
                                   ze_event_pool_handle_t *pool) {
    CALL;
    IS(wanted, EVENT_POOL_DESC);
    REQUIRE(wanted->flags & ZE_EVENT_POOL_FLAG_HOST_VISIBLE, INVALID_VALUE);
    *pool = memcpy(hold(sizeof wanted->count), &wanted->count, sizeof wanted->count);
    DONE;
}

static ze_result_t EventCreate(ze_event_pool_handle_t pool, const ze_event_desc_t *wanted,
                               ze_event_handle_t *event) {
    CALL;
    IS(wanted, EVENT_DESC);
    REQUIRE(wanted->index < *(uint32_t *)pool, INVALID_VALUE);
    *event = hold(sizeof **event);
    DONE;
}

static ze_result_t EventHostSynchronize(ze_event_handle_t event, uint64_t timeout) {
    CALL;
    if (!event->point.stream)
        misuse("this wait would never end: nothing signals the event");
    wait_for(event->point);
    DONE;
}

static ze_result_t EventHostReset(ze_event_handle_t event) {
    CALL;
    event->point.stream = NULL;
    DONE;
}

static ze_result_t ModuleCreate(ze_context_handle_t context, ze_device_handle_t device,
                                const ze_module_desc_t *code, ze_module_handle_t *module,
                                ze_module_build_log_handle_t *log) {
    CALL;
    IS(code, MODULE_DESC);
    REQUIRE(*(const uint32_t *)code->pInputModule == SPIRV_MAGIC, INVALID_IMAGE);
    *module = hold(1);
    DONE;
}

static ze_result_t KernelCreate(ze_module_handle_t module, const ze_kernel_desc_t *wanted,
                                ze_kernel_handle_t *kernel) {
    CALL;
    IS(wanted, KERNEL_DESC);
    REQUIRE(strcmp(wanted->pKernelName, "oxshmem_atomic") == 0, NOT_FOUND);
    *kernel = hold(sizeof **kernel);
    DONE;
}

static ze_result_t KernelSetGroupSize(ze_kernel_handle_t kernel, uint32_t x, uint32_t y,
                                      uint32_t z) {
    CALL;
    return result_of(x * y * z == 1 ? OK : INVALID_VALUE);
}

static ze_result_t KernelSetArgumentValue(ze_kernel_handle_t kernel, uint32_t index, size_t len,
                                          const void *value) {
    CALL;
    REQUIRE(index < ARGUMENTS && len == sizeof *kernel->arguments, INVALID_VALUE);
    memcpy(&kernel->arguments[index], value, len);
    DONE;
}

#define TABLE(Name, name, ...)                                                                     \
    ze_result_t zeGet##Name##ProcAddrTable(ze_api_version_t version,                               \
                                           ze_##name##_dditable_t *table) {                        \
        *table = (ze_##name##_dditable_t){__VA_ARGS__};                                            \
        DONE;                                                                                      \
    }
#define F(Name, Function) .pfn##Function = Name##Function

TABLE(Global, global, F(, Init))
TABLE(Driver, driver, F(Driver, Get), F(Driver, GetApiVersion))
TABLE(Device, device, F(Device, Get), F(Device, GetProperties), F(Device, GetMemoryProperties),
      F(Device, GetCommandQueueGroupProperties), F(Device, GetP2PProperties))
TABLE(Context, context, F(Context, Create), F(Context, Destroy))
TABLE(Mem, mem, F(Mem, AllocDevice), F(Mem, AllocHost), F(Mem, Free), F(Mem, GetAllocProperties),
      F(Mem, GetAddressRange))
TABLE(CommandList, command_list, F(CommandList, CreateImmediate), F(CommandList, Destroy),
      F(CommandList, AppendBarrier), F(CommandList, AppendMemoryCopy),
      F(CommandList, AppendMemoryFill), F(CommandList, AppendLaunchKernel))
TABLE(EventPool, event_pool, F(EventPool, Create), F(EventPool, Destroy))
TABLE(Event, event, F(Event, Create), F(Event, Destroy), F(Event, HostSynchronize),
      F(Event, HostReset))
TABLE(Module, module, F(Module, Create), F(Module, Destroy))
TABLE(Kernel, kernel, F(Kernel, Create), F(Kernel, Destroy), F(Kernel, SetGroupSize),
      F(Kernel, SetArgumentValue))

/* The loader refuses a driver that lacks one of these tables, though they may be empty. */
#define EMPTY(name)                                                                                \
    EXPORT ze_result_t empty_##name(void) __asm__(#name "ProcAddrTable");                          \
    ze_result_t empty_##name(void) { DONE; }

EMPTY(zeGetCommandQueue) EMPTY(zeGetDeviceExp) EMPTY(zeGetEventExp) EMPTY(zeGetFabricEdgeExp)
EMPTY(zeGetFabricVertexExp) EMPTY(zeGetFence) EMPTY(zeGetImageExp) EMPTY(zeGetImage)
EMPTY(zeGetKernelExp) EMPTY(zeGetModuleBuildLog) EMPTY(zeGetPhysicalMem) EMPTY(zeGetSampler)
EMPTY(zeGetVirtualMem) EMPTY(zesGetDevice) EMPTY(zesGetDiagnostics) EMPTY(zesGetDriver)
EMPTY(zesGetEngine) EMPTY(zesGetFabricPort) EMPTY(zesGetFan) EMPTY(zesGetFirmware)
EMPTY(zesGetFrequency) EMPTY(zesGetLed) EMPTY(zesGetMemory) EMPTY(zesGetPerformanceFactor)
EMPTY(zesGetPower) EMPTY(zesGetPsu) EMPTY(zesGetRas) EMPTY(zesGetScheduler) EMPTY(zesGetStandby)
EMPTY(zesGetTemperature) EMPTY(zetGetCommandList) EMPTY(zetGetContext) EMPTY(zetGetDebug)
EMPTY(zetGetDevice) EMPTY(zetGetKernel) EMPTY(zetGetMetricGroupExp) EMPTY(zetGetMetricGroup)
EMPTY(zetGetMetric) EMPTY(zetGetMetricQueryPool) EMPTY(zetGetMetricQuery)
EMPTY(zetGetMetricStreamer) EMPTY(zetGetModule) EMPTY(zetGetTracerExp)
