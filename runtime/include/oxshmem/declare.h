/*
 * How one row of a family becomes prototypes.
 *
 * A row is D(result, N, OP, (parameters), (arguments)) and stands for the routine shmem##N##OP.
 * D is a macro from here or from overloads.h. Parts of names and parameters all begin with an
 * underscore, which keeps them clear of a program's own macros (uint, max, and, pe, size).
 */
#ifndef OXSHMEM_DECLARE_H
#define OXSHMEM_DECLARE_H

/* Calling through the GOT saves a jump on every call, and the routine can still be interposed. */
#if defined(__has_attribute)
#if __has_attribute(__noplt__)
#define OXSHMEM_NOPLT __attribute__((__noplt__))
#endif
#endif
#ifndef OXSHMEM_NOPLT
#define OXSHMEM_NOPLT
#endif

#ifdef __GNUC__
#define OXSHMEM_NORETURN __attribute__((__noreturn__))
#define OXSHMEM_EXTENSION __extension__
#else
#define OXSHMEM_NORETURN
#define OXSHMEM_EXTENSION
#endif

#define OXSHMEM_UNWRAP(...) __VA_ARGS__

#define OXSHMEM_ROUTINE(result, name, parameters) \
    OXSHMEM_NOPLT result OXSHMEM_PREFIXED(name) parameters;

#define OXSHMEM_DECLARE(result, N, OP, parameters, arguments) \
    OXSHMEM_ROUTINE(result, shmem##N##OP, parameters)

/* The routine and its twin that takes a context. */
#define OXSHMEM_DECLARE_CTX(result, N, OP, parameters, arguments) \
    OXSHMEM_ROUTINE(result, shmem##N##OP, parameters)             \
    OXSHMEM_ROUTINE(result, shmem_ctx##N##OP, (shmem_ctx_t _ctx, OXSHMEM_UNWRAP parameters))

#endif
