/* A library whose device calls are measured. */
#ifndef CONTENDER_H
#define CONTENDER_H

#include <stddef.h>

enum Work {
    WARP_PUT,
    BLOCK_PUT,
    THREAD_PUT,
    FETCH_ADD,
    /* The compiler cannot tell that all lanes have the same word, and so cannot merge them. */
    INDEXED_ADD,
    P_QUIET,
    P_APART,
    P_TOGETHER,
    /* Each lane from a word that is not next to its neighbour's. */
    G
};

/* Each group puts `len` bytes of its own, `repeats` times; the other works use words of `dest`. */
struct Load {
    Work work;
    int blocks, threads, repeats;
    size_t len, skew;
};

/* What all PEs do together, on floats. NVSHMEM lacks the last two. */
enum Joint { BARRIER, PING_PONG, BROADCAST, GATHER, EXCHANGE, SUM, SUM_SCATTER, COLLECT, INSCAN };

struct Call {
    Joint joint;
    float *dest;
    const float *source;
    size_t count;
};

struct Contender {
    /* Symmetric. */
    char *dest, *source;
    /* Launches the load towards PE 1. */
    void (*launch)(Load load, char *dest, const char *source);
    /* Launches one block that makes the call so many times. */
    void (*by_block)(Call call, int threads, int repeats);
    /* On the default stream. */
    void (*on_stream)(Call call);
};

/* Both are collective. */
Contender start_oxshmem(size_t size);
Contender start_nvshmem(size_t size, int pe, int n_pes, void (*broadcast)(void *bytes, size_t len));
void stop_nvshmem();

#endif
