/*
 * What the tests of NVSHMEM's API start from. They use nothing of oxshmem's, so that they build
 * against NVSHMEM too.
 */
#ifndef HARNESS_H
#define HARNESS_H

#include <nvshmem.h>
#include <nvshmemx.h>

#include <vector>

#if defined(OXSHMEM_GPU_VENDOR)
typedef void *Stream;
#define LAUNCH(kernel, threads, ...) (finish_stream(), simulate(1, threads, [&] { kernel(__VA_ARGS__); }))
#else
#ifdef __HIP__
#define VENDOR(name) hip##name
#else
#define VENDOR(name) cuda##name
#endif
typedef VENDOR(Stream_t) Stream;
#define LAUNCH(kernel, threads, ...) kernel<<<1, threads, 0, stream>>>(__VA_ARGS__)
#endif

#ifdef __HIP__
enum { LANES = 64 };
#else
enum { LANES = 32 };
#endif
enum { AREA = 320 << 10, WORDS = 64 };

/* What kernels are given. The memory is symmetric. */
struct Job {
    int me, npes, left, right, count;
    void *in, *out;
    uint64_t *words;
    /* The line of an EXPECT that failed in a kernel. */
    int *failed;
};
extern Job job;
extern Stream stream;

/* The program goes on, and fails in the end. */
void check(bool holds, const char *what, int line);
#define CHECK(condition) check(condition, #condition, __LINE__)
#define EXPECT(condition) ((condition) ? (void)0 : (void)(*job.failed = __LINE__))

void finish_stream();
/* Waits for every PE's work, and checks what its kernels expected. */
void settle();

template <class T> std::vector<T> read(const void *symmetric, size_t count) {
    std::vector<T> values(count);
    nvshmem_getmem(values.data(), symmetric, count * sizeof(T), job.me);
    return values;
}

/* Small enough for sums and products to be exact, and never zero. */
inline int value_of(int pe, size_t at) { return (at * 7 + at / 5 + pe * 3) % 5 + 1; }

/* Collective. `out` gets this PE's values, and the rest zeros. */
template <class T> void fill() {
    std::vector<T> values(AREA / sizeof(T)), zeros(values.size(), T(0));
    for (size_t at = 0; at < values.size(); at++)
        values[at] = T(value_of(job.me, at));
    nvshmem_barrier_all();
    nvshmem_putmem(job.out, values.data(), AREA, job.me);
    nvshmem_putmem(job.in, zeros.data(), AREA, job.me);
    nvshmem_putmem(job.words, zeros.data(), WORDS * sizeof *job.words, job.me);
    nvshmem_barrier_all();
}

/* Whether `in` starts with these values, and has a zero after them. */
template <class T, class F> bool holds(size_t count, F expected) {
    const std::vector<T> found = read<T>(job.in, count + 1);
    for (size_t at = 0; at <= count; at++)
        if ((double)found[at] != (at < count ? (double)expected(at) : 0))
            return false;
    return true;
}

enum Form { HOST, STREAM, THREAD, WARP, BLOCK };

/* A routine with its arguments, which may use `job`, `in`, `out` and `team`. */
#define ROW(T, NAME, ...) ROW_WITH(nvshmem_##NAME(__VA_ARGS__), T, NAME, __VA_ARGS__)
#define ROW_WITH(hosts_call, T, NAME, ...)                                                         \
    struct NAME##_row {                                                                            \
        typedef T Element;                                                                         \
        static const char *name() { return #NAME; }                                                \
        static void on_host(Form form, T *in, T *out, nvshmem_team_t team) {                       \
            (void)team;                                                                            \
            form == HOST ? (void)hosts_call                                                        \
                         : (void)nvshmemx_##NAME##_on_stream(__VA_ARGS__, stream);                 \
        }                                                                                          \
        static __device__ void in_kernel(Job job, Form form, T *in, T *out, nvshmem_team_t team) { \
            (void)job, (void)team;                                                                 \
            form == THREAD ? (void)nvshmem_##NAME(__VA_ARGS__)                                     \
            : form == WARP ? (void)nvshmemx_##NAME##_warp(__VA_ARGS__)                             \
                           : (void)nvshmemx_##NAME##_block(__VA_ARGS__);                           \
        }                                                                                          \
    };

template <class Row> __global__ void call(Job job, Form form, nvshmem_team_t team) {
    typedef typename Row::Element T;
    Row::in_kernel(job, form, (T *)job.in, (T *)job.out, team);
}

/* Calls a row in each form, on the members of `team`, who then see if `is_right`. */
template <class Row, class F> void in_every_form(F is_right, nvshmem_team_t team = NVSHMEM_TEAM_WORLD) {
    typedef typename Row::Element T;
    for (Form form : {HOST, STREAM, THREAD, WARP, BLOCK}) {
        fill<T>();
        if (team != NVSHMEM_TEAM_INVALID && form < THREAD)
            Row::on_host(form, (T *)job.in, (T *)job.out, team);
        else if (team != NVSHMEM_TEAM_INVALID)
            LAUNCH(call<Row>, form == THREAD ? 1 : form == WARP ? LANES : 3 * LANES, job, form, team);
        settle();
        check(team == NVSHMEM_TEAM_INVALID || is_right(), Row::name(), form);
    }
}

void test_memory();
void test_teams();
void test_transfers();
void test_atomics();
void test_waits();
void test_collectives();
void make_mistake(const char *name);

#endif
