/* Put and get: sizes, alignments, groups, kinds of local buffer, and merging. */
#include "../support/kernels.h"

enum Scope { THREAD, WARP, BLOCK };

/* Each form, with its own result complete on return. */
static __device__ __attribute__((noinline)) void
move(Scope scope, bool puts, bool blocks, void *dest, const void *source, size_t len, int pe) {
#define FORMS(SCOPE)                                                    \
    puts     ? blocks ? shmemg_putmem##SCOPE(dest, source, len, pe)     \
                      : shmemg_putmem_nbi##SCOPE(dest, source, len, pe) \
        : blocks ? shmemg_getmem##SCOPE(dest, source, len, pe)          \
             : shmemg_getmem_nbi##SCOPE(dest, source, len, pe)
    if (scope == BLOCK)
        FORMS(_tg);
    else if (scope == WARP && threadIdx.x < LANES)
        FORMS(_htg);
    else if (scope == THREAD && threadIdx.x == 0)
        FORMS();
    if (!blocks && threadIdx.x == 0)
        shmemg_quiet();
    __syncthreads();
}

/* Every length up to 112 and a few long ones, at every pair of alignments. */
enum {
    SHORT = 113,
    LENGTHS = SHORT + 8,
    CASES = LENGTHS * 16 * 16,
    ROOM = 8192,
    BATCH = AREA / ROOM
};

struct Case {
    size_t len, to, from;
    __device__ Case(unsigned number, unsigned slot) {
        len = number / 256 < SHORT ? number / 256 : 500 + number % 7919 * 7717 % 7600;
        to = slot * ROOM + 16 + number % 16, from = slot * ROOM + number / 16 % 16;
    }
};

/* Each case of a batch has a slot of its own in the areas. */
static __global__ void send_cases(Job job, Scope scope, bool puts, unsigned first,
                                  unsigned stride) {
    for (unsigned slot = blockIdx.x; slot < BATCH; slot += gridDim.x) {
        Case it((first + slot) * stride % CASES, slot);
        move(scope, puts, slot % 2, job.inbox + it.to, job.outbox + it.from, it.len,
             puts ? job.right : job.left);
    }
    if (threadIdx.x == 0)
        shmemg_quiet();
}

static __global__ void check_cases(Job job, unsigned first, unsigned stride) {
    for (unsigned slot = blockIdx.x; slot < BATCH; slot += gridDim.x) {
        Case it((first + slot) * stride % CASES, slot);
        for (size_t at = slot * ROOM + threadIdx.x; at < it.to + it.len + 48; at += blockDim.x) {
            bool is_inside = at - it.to < it.len;
            EXPECT(job.inbox[at] == (is_inside ? pattern(job.left, at - it.to + it.from) : 0));
            job.inbox[at] = 0;
        }
    }
}

/* A slow back end takes a sample: the stride is prime to the number of cases. */
TEST(every_size_and_alignment_arrives) {
    const unsigned stride = 7919, count = rounds(CASES);
    unsigned first = 0;
    for (Scope scope : {THREAD, WARP, BLOCK}) {
        for (bool puts : {true, false}) {
            for (unsigned end = first + count; first < end; first += BATCH) {
                RUN(send_cases, 4, LANES + 7, scope, puts, first, stride);
                RUN(check_cases, 4, 32, first, stride);
            }
        }
    }
}

/* The inbox holds the left PE's bytes wherever `stride * i + [0, len)` has bit i % 64 set. */
static __global__ void check_pieces(Job job, size_t count, size_t stride, size_t len,
                                    uint64_t bits) {
    for (size_t at = grid_rank(); at < count * stride + 64; at += grid_size()) {
        bool is_sent = at / stride < count && at % stride < len && bits >> at / stride % 64 & 1;
        EXPECT(job.inbox[at] == (is_sent ? pattern(job.left, at) : 0));
    }
}

static __global__ void send_pieces(Job job, bool puts, size_t stride, size_t len, uint64_t bits) {
    size_t rank = threadIdx.x + blockDim.x * threadIdx.y, at = rank * stride;
    if (!(bits >> rank % 64 & 1))
        return;
    if (puts) {
        shmemg_putmem(job.inbox + at, job.outbox + at, len, job.right);
        /* The source is this lane's again, even if another lane sent it. */
        job.outbox[at + len - 1] = 0;
        shmemg_quiet();
    } else {
        shmemg_getmem(job.inbox + at, job.outbox + at, len, job.left);
        EXPECT(job.inbox[at + len - 1] == pattern(job.left, at + len - 1));
    }
}

TEST(diverged_and_partial_warps_move_their_own_bytes) {
    const struct {
        size_t stride, len;
        uint64_t bits;
    } shapes[] = {{256, 256, ~0ull},
                  {67, 67, ~0ull},
                  {8, 8, ~0ull},
                  {3, 3, 0xff0fff0f00f0ffff},
                  {100, 100, 0x7ffffffe0001fff0},
                  {96, 80, 0x1111111111111111}};
    for (auto shape : shapes) {
        for (bool puts : {true, false}) {
            RUN(send_pieces, 1, dim3(15, 5), puts, shape.stride, shape.len, shape.bits);
            RUN(check_pieces, 1, 64, 75, shape.stride, shape.len, shape.bits);
            wipe();
        }
    }
}

static __global__ void send_by_warps(Job job, size_t len) {
    size_t at = threadIdx.x / LANES * len;
    shmemg_putmem_htg(job.inbox + at, job.outbox + at, len, job.right);
    shmemg_quiet();
}

static __global__ void count_warps(Job job, size_t threads, size_t len) {
    for (size_t at = threadIdx.x; at < 4 * len; at += blockDim.x)
        EXPECT(job.inbox[at] == (at / len * LANES < threads ? pattern(job.left, at) : 0));
}

TEST(a_short_last_warp_shares_its_copy) {
    RUN(send_by_warps, 1, 69, 3001);
    RUN(count_warps, 1, 64, 69, 3001);
}

enum { BUFFER = 1301 };

/* Forth from a local buffer that is spoiled at once, and back into it. */
static __device__ void echo(Job job, Scope scope, unsigned char *buffer, bool is_shared,
                            size_t at) {
    size_t rank = is_shared ? threadIdx.x : 0, size = is_shared ? blockDim.x : 1;
    for (size_t i = rank; i < BUFFER; i += size)
        buffer[i] = pattern(job.me, at + i);
    __syncthreads();
    move(scope, true, true, job.inbox + at, buffer, BUFFER, job.right);
    for (size_t i = rank; i < BUFFER; i += size)
        buffer[i] = 0;
    shmemg_quiet();
    __syncthreads();
    move(scope, false, scope != WARP, buffer, job.inbox + at, BUFFER, job.right);
    for (size_t i = rank; i < BUFFER && (is_shared || threadIdx.x == 0); i += size)
        EXPECT(buffer[i] == pattern(job.me, at + i));
    __syncthreads();
}

static __global__ void echo_local_buffers(Job job) {
    __shared__ unsigned char shared[BUFFER + 3];
    unsigned char own[BUFFER];
    for (int scope = THREAD; scope <= BLOCK; scope++)
        echo(job, (Scope)scope, shared + scope, true, scope * BUFFER);
    echo(job, THREAD, own, false, 3 * BUFFER);
}

/* Every lane's buffer has the same address on a GPU, and they go to neighbouring places. */
static __global__ void send_private_buffers(Job job) {
    unsigned char own[72];
    size_t at = 4 * BUFFER + threadIdx.x * sizeof own;
    for (size_t i = 0; i < sizeof own; i++)
        own[i] = pattern(job.me, at + i);
    shmemg_putmem(job.inbox + at, own, sizeof own, job.right);
    shmemg_quiet();
    shmemg_getmem(own, job.outbox + at, sizeof own, job.left);
    for (size_t i = 0; i < sizeof own; i++)
        EXPECT(own[i] == pattern(job.left, at + i));
}

TEST(shared_and_private_buffers_are_bounced) {
    RUN(echo_local_buffers, 1, LANES + 7);
    RUN(send_private_buffers, 1, 40);
    RUN(check_pieces, 1, 64, 1, 4 * BUFFER + 40 * 72, 4 * BUFFER + 40 * 72, 1);
}

static __global__ void count_messages(Job job) {
    unsigned lane = threadIdx.x;
    uint64_t before = tickets(job.ctx), each = shmemg_ptr(job.words, job.right) ? 0 : 1;
#define SENDS(count, call) \
    __syncthreads();       \
    call;                  \
    __syncthreads();       \
    EXPECT(tickets(job.ctx) == (before += count * each))
    SENDS(1, shmemg_putmem(job.inbox + lane * 64, job.outbox + lane * 64, 64, job.right));
    SENDS(1, shmemg_uint64_p(job.words + lane, lane + 1, job.right));
    shmemg_quiet();
    SENDS(1, EXPECT(shmemg_uint64_g(job.words + lane, job.right) == lane + 1));
    SENDS(2, shmemg_uint64_p(job.words + lane + lane / 20, 0, job.right));
    SENDS(1, shmemg_uint64_atomic_inc(job.words + 100, job.right));
    shmemg_quiet();
}

TEST(contiguous_lanes_make_one_message) { RUN(count_messages, 1, 32); }

/* No two are contiguous, and there are many more than the queue has entries. */
static __global__ void flood(Job job, unsigned count) {
    for (unsigned i = grid_rank(); i < count; i += grid_size())
        shmemg_uint32_p((uint32_t *)job.inbox + 2 * i, i + 1, job.right);
    shmemg_quiet();
    for (unsigned i = grid_rank(); i < count; i += grid_size())
        EXPECT(shmemg_uint32_g((uint32_t *)job.inbox + 2 * i, job.right) == i + 1);
}

static __global__ void check_flood(Job job, unsigned count) {
    for (unsigned i = grid_rank(); i < count; i += grid_size())
        EXPECT(((uint64_t *)job.inbox)[i] == i + 1);
}

TEST(a_full_queue_waits_and_wraps) {
    RUN(flood, 4, 96, 600);
    RUN(check_flood, 1, 64, 600);
}

template <class T> static __device__ T sample(int pe, int i) { return (T)(pe * 10 + i - 5); }

#define TYPED(A, N, T)                                                            \
    {                                                                             \
        T *there = (T *)(job.words + 4 * slot++);                                 \
        T two[] = {sample<T>(job.me, 0), sample<T>(job.me, 1)}, back[3];          \
        shmemg##N##_put(there, two, 2, job.right);                                \
        shmemg_ctx##N##_p(job.ctx, there + 2, sample<T>(job.me, 2), job.right);   \
        shmemg_quiet();                                                           \
        shmemg_ctx##N##_get(job.ctx, back, there + 1, 3, job.right);              \
        EXPECT(back[0] == two[1] && back[1] == sample<T>(job.me, 2) && !back[2]); \
        EXPECT(shmemg##N##_g(there, job.right) == two[0]);                        \
    }

static __global__ void move_types(Job job) {
    int slot = 0;
    TYPED(, _schar, signed char)
    TYPED(, _short, short) TYPED(, _float, float) TYPED(, _double, double)
        shmemg_putmem(nullptr, nullptr, 0, job.right);
    shmemg_getmem(nullptr, nullptr, 0, job.right);
}

TEST(typed_forms_count_elements) { RUN(move_types, 1, 1); }
