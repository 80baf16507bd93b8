/* Compiled, not run: the headers under a program's own macros, in every language version. */
#include <stddef.h>
#include <stdint.h>

#define complex @
#define ctx @
#define dest @
#define g @
#define max @
#define mem @
#define name @
#define noplt @
#define noreturn @
#define p @
#define pe @
#define put @
#define shmem @
#define size @
#define sum @
#define team @
#define uint @
#define value @
#define N @
#define T @
#ifndef __cplusplus
#include <iso646.h>
#else
extern "C" {
#endif

#include <mpp/pshmem.h>
#include <mpp/shmem.h>
#include <mpp/shmemx.h>

#ifdef __cplusplus
}
#endif

shmem_ctx_t default_context = SHMEM_CTX_DEFAULT;
unsigned words[_SHMEM_REDUCE_SYNC_SIZE];
long longs[SHMEM_SYNC_SIZE];

int use(void) {
    shmem_uint_and_reduce(SHMEM_TEAM_WORLD, words, words, 1);
    pshmem_ctx_putmem(default_context, words, words, 1, 0);
    shmem_sync(0, 0, 1, longs);
    shmem_wait_until(longs, _SHMEM_CMP_EQ, 0);
#if defined(__cplusplus) || __STDC_VERSION__ >= 201112L
    shmem_sync(SHMEM_TEAM_WORLD);
    shmem_wait_until(words, SHMEM_CMP_EQ, 0);
    shmem_max_reduce(SHMEM_TEAM_WORLD, words, words, 1);
    shmem_p(default_context, words + 1, shmem_g(words, 0), 0);
    shmem_atomic_and(words, shmem_atomic_fetch_inc(SHMEM_CTX_DEFAULT, words, 0), 0);
    shmem_test_any(longs, 2, NULL, SHMEM_CMP_NE, 0);
#endif
#if !defined(__cplusplus) && __STDC_VERSION__ >= 201112L
    shmem_put(longs, ((long[]){1, 2}), 2, 0);
    shmem_put(default_context, longs, (long[]){1, 2}, 2, 0);
    shmem_test_all_vector(longs, 2, (int[]){0, 1}, SHMEM_CMP_EQ, (long[]){1, 2});
#endif
    /* Falling off the end is an error unless this is known not to return. */
    shmem_global_exit(0);
}
