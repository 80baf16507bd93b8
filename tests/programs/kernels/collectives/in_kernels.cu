/* Every row, for a thread, a warp and a block. So many would take minutes to compile if they were inlined. */
#define OXSHMEM_NO_INLINE
#include "../../support/launch.h"
#include "cases.h"

#define CALL(OP, arguments, NAME, T, SCOPE)                                                         \
    case ROW_##NAME##_##OP:                                                                         \
        return shmemg_ctx_##NAME##_##OP##SCOPE(ctx, it.team, (T *)it.dest, (const T *)it.source,    \
                                               SPREAD arguments) == 0;

/* Each returns whether the row is one of its own. Small functions compile sooner. */
#define CALLS(NAME, T, OPERATIONS, SCOPE)                                                      \
    static __device__ __attribute__((noinline)) bool call_##NAME##SCOPE(const shmemg_ctx_t &ctx, \
                                                                        const Case &it) {      \
        switch (it.row) { OPERATIONS(CALL, NAME, T, SCOPE) }                                   \
        return false;                                                                          \
    }
#define IN_SCOPES(NAME, T, CLASS, OPERATIONS) \
    CALLS(NAME, T, OPERATIONS, ) CALLS(NAME, T, OPERATIONS, _htg) CALLS(NAME, T, OPERATIONS, _tg)
TYPES(IN_SCOPES)

#define TRY(NAME, T, CLASS, OPERATIONS)                                                \
    (form == THREAD ? call_##NAME(ctx, it)                                             \
                    : form == WARP ? call_##NAME##_htg(ctx, it) : call_##NAME##_tg(ctx, it)) ||

static __global__ void make_calls(Form form, shmemg_ctx_t ctx, Batch batch) {
    /* The group is not the first of its block. */
    if ((form == THREAD && threadIdx.x != 3) || (form == WARP && threadIdx.x < LANES))
        return;
    for (int i = 0; i < batch.count; i++) {
        const Case it = batch.cases[i];
        if (!(TYPES(TRY) false))
            oxshmem_gpu::trap();
    }
}

void start_in_a_kernel(Form form, shmemg_ctx_t ctx, const Batch &batch) {
    /* The warp is a short one every other time. */
    static unsigned turn;
    LAUNCH(make_calls, 1, form == BLOCK ? 2 * LANES + 7 : 2 * LANES - turn++ % 2 * 9, form, ctx, batch);
}
