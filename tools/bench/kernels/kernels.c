/* A job that stays up and runs kernels on request, asleep in between so that others can run.
 *
 *     kernels PES SOCKET CPU,... single|multiple LIMIT_SECONDS
 *
 * Each PE connects to SOCKET, reads lines of `KERNEL BYTES COUNT` and answers each with the
 * nanoseconds it took, `wrong` or `absent`. */
#define _GNU_SOURCE
#include "collectives.h"
#ifndef OVER_MPI
#include "hand_off.h"
#include "kinds.h"
#include "one_sided.h"
#include "threads.h"
#endif

static bool has_memory = true;

static verdict run(const char *name, long words, long count)
{
    if (!has_memory)
        return ABSENT;
#define KERNEL(known, call)                                                                        \
    if (strcmp(name, known) == 0)                                                                  \
    return call
#ifndef OVER_MPI
    KERNEL("p.heap", put_word(heap_word, count));
    KERNEL("p.static", put_word(static_word, count));
    KERNEL("g.heap", get_word(heap_word, count));
    KERNEL("g.static", get_word(static_word, count));
    KERNEL("fetch_add.heap", fetch_add(heap_word, count));
    KERNEL("fetch_add.static", fetch_add(static_word, count));
    KERNEL("compare_swap", compare_swap(heap_word, count));
    KERNEL("put", put_block(words, count, true));
    KERNEL("put_stream", put_block(words, count, false));
    KERNEL("get", get_block(words, count));
    KERNEL("message_rate", message_rate(count));
    KERNEL("iput", put_strided(words, count));
    KERNEL("iget", get_strided(words, count));
    KERNEL("random_atomics", random_atomics(count));
    KERNEL("ping_pong", ping_pong(count));
    KERNEL("late_flag", late_flag(count));
    KERNEL("fetch_poll", fetch_poll(count));
    KERNEL("lock.alone", locked_increment(1, count));
    KERNEL("lock.hand_off", locked_increment(2, count));
    KERNEL("threads", threaded_puts(count));
    KERNEL("malloc_free", malloc_free(words, count));
#endif
    KERNEL("barrier", barrier(count, true));
    KERNEL("broadcast", broadcast(words, count, true));
    KERNEL("reduce", sum_reduce(words, count, true));
    KERNEL("fcollect", exchange_blocks(FCOLLECT, words, count));
    KERNEL("collect", exchange_blocks(COLLECT, words, count));
    KERNEL("alltoall", exchange_blocks(ALLTOALL, words, count));
    KERNEL("active_set.barrier", barrier(count, false));
    KERNEL("active_set.broadcast", broadcast(words, count, false));
    KERNEL("active_set.reduce", sum_reduce(words, count, false));
    return ABSENT;
}

static void allocate_state(void)
{
    long bytes = least((long)pes * LARGEST_PAYLOAD, LARGEST_BUFFER);
    buffer_words = bytes / sizeof(long);
    for (int i = 0; i < 2; i++) {
        sources[i] = allocate(bytes);
        dests[i] = allocate(bytes);
    }
    heap_word = allocate(PAGE);
#ifdef FLOOR
    /* To the hardware, one shared page is like another. */
    static_word = heap_word;
#else
    static _Alignas(PAGE) long static_page[PAGE / sizeof(long)];
    static_word = static_page;
#endif
    allocate_collective_state();
#ifndef OVER_MPI
    lock = allocate(PAGE);
    *lock = 0;
    if (getenv("OSHBENCH_MEMORY"))
        has_memory = use_memory(getenv("OSHBENCH_MEMORY"));
#endif
    shmem_barrier_all();
}

int main(int argc, char **argv)
{
    require(argc == 6, "understand its arguments");
    unsigned limit_seconds = atoi(argv[5]);
    pes = atoi(argv[1]);
    for (char *cpu = strtok(argv[3], ","); cpu; cpu = strtok(NULL, ","))
        cpus[cpu_count++] = atoi(cpu);
#ifdef FLOOR
    floor_fork(pes, pes > cpu_count);
#endif
    alarm(limit_seconds);
#ifdef OVER_MPI
    shmem_init();
#else
    if (strcmp(argv[4], "multiple") == 0) {
        int level;
        require(shmem_init_thread(SHMEM_THREAD_MULTIPLE, &level) == 0, "initialise");
        threads_allowed = level == SHMEM_THREAD_MULTIPLE;
    } else {
        shmem_init();
    }
#endif
    me = shmem_my_pe();
    require(shmem_n_pes() == pes, "find the other PEs: is this the library's own launcher?");
    pin_thread(me);
    allocate_state();
    serve(connect_to(argv[2]), limit_seconds);
    shmem_finalize();
    return 0;
}
