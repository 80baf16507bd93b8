/* For plugins in C11: the ABI, and macros for what every plugin writes. It needs no library. */
#ifndef OXSHMEM_PLUGIN_H
#define OXSHMEM_PLUGIN_H

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "abi.h"

/* ---- The manifest, which is read without running the plugin ---- */

#define OXSHMEM_QUOTED(number) #number
#define OXSHMEM_FIELD(key, value) key "=" value "\0"
#define OXSHMEM_NUMBER_FIELD(key, number) OXSHMEM_FIELD(key, OXSHMEM_QUOTED(number))
#define OXSHMEM_EXPORTED __attribute__((visibility("default"), used))

/* Takes components, each followed by its parameters, with no commas between. */
#define OXSHMEM_MANIFEST(components)                                                               \
    OXSHMEM_EXPORTED __attribute__((section(".oxshmem.manifest"))) const char oxshmem_manifest[] = \
        OXSHMEM_NUMBER_FIELD("abi", OXSHMEM_ABI_VERSION) components

/* The interface is the framework's name, or device_class, device_ctx or device_scoll. */
#define OXSHMEM_COMPONENT(framework, interface, name, version, priority, help)  \
    OXSHMEM_FIELD("framework", framework) OXSHMEM_FIELD("interface", interface) \
    OXSHMEM_FIELD("name", name) OXSHMEM_FIELD("version", version)               \
    OXSHMEM_FIELD("about", help) OXSHMEM_NUMBER_FIELD("priority", priority)

/*
 * The type is "bool", "size", "duration", "string", "list", "path" or "paths". The default is a
 * string, and the level is 1-3 for users, 4-6 for tuners and 7-9 for developers.
 */
#define OXSHMEM_PARAM(name, type, value, level, help)                                        \
    OXSHMEM_FIELD("param", name) OXSHMEM_FIELD("type", type) OXSHMEM_FIELD("default", value) \
    OXSHMEM_NUMBER_FIELD("level", level) OXSHMEM_FIELD("help", help)
#define OXSHMEM_INT_PARAM(name, least, most, value, level, help) \
    OXSHMEM_PARAM(name, "int", value, level, help)               \
    OXSHMEM_NUMBER_FIELD("min", least) OXSHMEM_NUMBER_FIELD("max", most)
/* One or more of these follow a parameter of the type "enum". */
#define OXSHMEM_CHOICE(word) OXSHMEM_FIELD("choice", word)

/* ---- The root and the tables ---- */

#define OXSHMEM_TEXT(literal) {(uint8_t *)(literal), sizeof(literal) - 1}

/* The table is that of the objects which the query makes. */
#define OXSHMEM_ENTRY(interface, name, query, table) \
    {OXSHMEM_TEXT(interface), OXSHMEM_TEXT(name), query, &(table).header, NULL}

/* Takes an entry for each component of the manifest. */
#define OXSHMEM_PLUGIN(...)                                      \
    static const OxshmemEntry oxshmem_entries[] = {__VA_ARGS__}; \
    OXSHMEM_EXPORTED const OxshmemRoot oxshmem_plugin = {        \
        OXSHMEM_ABI_VERSION, oxshmem_entries, sizeof oxshmem_entries / sizeof *oxshmem_entries}

static inline OxshmemReplyMaybeRawHandle oxshmem_no_extension(OxshmemThis self, OxshmemExtensionId id)
{
    (void)self, (void)id;
    return (OxshmemReplyMaybeRawHandle){0};
}

/* The first field of a table of this type, whose objects offer no extension. */
#define OXSHMEM_HEADER(type, release) {sizeof(type), release, oxshmem_no_extension}

/* Gives up an object that a call has handed over, such as the host. */
#define OXSHMEM_RELEASE(object) (object).table->header.release((object).this_)

/* The same for a list. Objects in it are released one by one, before. */
#define OXSHMEM_RELEASE_LIST(list) ((list).release ? (list).release((list).items, (list).len) : (void)0)

/* ---- Errors and lists, which their receivers release ---- */

static inline void oxshmem_free_error(OxshmemRawError *error) { free(error); }

/* A message of up to 1,023 bytes. The kind is OXSHMEM_ERROR_KIND_DECLINED, _UNSUPPORTED or _FAILED. */
__attribute__((format(printf, 2, 3))) static inline OxshmemStatus
oxshmem_error(OxshmemErrorKind kind, const char *format, ...)
{
    enum { ROOM = 1024 };
    static OxshmemRawError no_memory = {OXSHMEM_ERROR_KIND_FAILED, OXSHMEM_TEXT("out of memory"), NULL};
    OxshmemRawError *error = calloc(1, sizeof *error + ROOM);
    if (!error) return &no_memory;
    char *text = (char *)(error + 1);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, ROOM, format, arguments);
    va_end(arguments);
    *error = (OxshmemRawError){kind, {(uint8_t *)text, strlen(text)}, oxshmem_free_error};
    return error;
}

/* For an error of the runtime's that is not passed on. */
static inline void oxshmem_release_error(OxshmemStatus error)
{
    if (error && error->release) error->release(error);
}

static inline void oxshmem_free_list(void *items, size_t len)
{
    (void)len;
    free(items);
}

/* A reply with a copy of some bytes, such as a key. */
static inline OxshmemReplyListU8 oxshmem_bytes(const void *bytes, size_t len)
{
    uint8_t *copy = malloc(len + 1);
    if (!copy) return (OxshmemReplyListU8){.error = oxshmem_error(OXSHMEM_ERROR_KIND_FAILED, "out of memory")};
    memcpy(copy, bytes, len);
    return (OxshmemReplyListU8){NULL, {copy, len, oxshmem_free_list}};
}

/* ---- Parameters. A query gets all that its component declares, checked and in one spelling ---- */

static inline bool oxshmem_text_is(OxshmemRawSpan text, const char *word)
{
    return text.len == strlen(word) && (text.len == 0 || memcmp(text.address, word, text.len) == 0);
}

/* It has no terminator, and lasts until the query returns. Lists have commas, and paths colons. */
static inline OxshmemRawSpan oxshmem_param_text(const OxshmemRawSpan *words, size_t count, const char *name)
{
    for (size_t i = 0; i + 1 < count; i += 2)
        if (oxshmem_text_is(words[i], name)) return words[i + 1];
    return (OxshmemRawSpan){NULL, 0};
}

/* An int, a bool as 0 or 1, a size in bytes or a duration in nanoseconds, up to INT64_MAX. */
static inline int64_t oxshmem_param_number(const OxshmemRawSpan *words, size_t count, const char *name)
{
    static const struct {
        const char *name;
        int64_t scale;
    } units[] = {
        {"K", 1LL << 10}, {"M", 1LL << 20}, {"G", 1LL << 30},    {"T", 1LL << 40},       {"us", 1000},
        {"ms", 1000000},  {"s", 1000000000}, {"min", 60000000000}, {"h", 3600000000000},
    };
    OxshmemRawSpan value = oxshmem_param_text(words, count, name);
    char text[32] = "", *unit;
    if (value.len > 0 && value.len < sizeof text) memcpy(text, value.address, value.len);
    int64_t number = strtoll(text, &unit, 10);
    for (size_t i = 0; i < sizeof units / sizeof *units; i++)
        if (strcmp(unit, units[i].name) == 0)
            return number > INT64_MAX / units[i].scale ? INT64_MAX : number * units[i].scale;
    return strcmp(unit, "true") == 0 ? 1 : number;
}

#endif
