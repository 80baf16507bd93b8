/* Broadcast, collect and alltoall scale their counts and strides by the type. Also C++. */
#include "support/collective.h"
#include "support/typed.h"

static struct collective prepare(int kind, size_t width) {
    struct collective c = on_team(SHMEM_TEAM_WORLD, kind, width, 5);
    c.root = npes - 1;
    c.dest = arena;
    c.source = arena + ARENA_SIZE / 2;
    clear_dest(&c);
    fill_source(&c);
#ifdef GENERIC
    CHECK(shmem_sync(SHMEM_TEAM_WORLD) == 0);
#else
    CHECK(shmem_team_sync(SHMEM_TEAM_WORLD) == 0);
#endif
    return c;
}

#define EXCHANGES(N, T)                                                                             \
    for (int kind = BROADCAST; kind <= ALLTOALLS; kind++) {                                         \
        struct collective c = prepare(kind, sizeof(T));                                             \
        T *dest = (T *)c.dest;                                                                      \
        const T *source = (const T *)c.source;                                                      \
        shmem_team_t team = SHMEM_TEAM_WORLD;                                                       \
        if (kind == BROADCAST) CHECK(!TYPED(N, _broadcast)(team, dest, source, c.count, c.root));   \
        if (kind == COLLECT) CHECK(!TYPED(N, _collect)(team, dest, source, count_of(&c, me)));      \
        if (kind == FCOLLECT) CHECK(!TYPED(N, _fcollect)(team, dest, source, c.count));             \
        if (kind == ALLTOALL) CHECK(!TYPED(N, _alltoall)(team, dest, source, c.count));             \
        if (kind == ALLTOALLS) CHECK(!TYPED(N, _alltoalls)(team, dest, source, DST, SST, c.count)); \
        verify(&c);                                                                                 \
    }

static void every_exchange(void) { RMA_TYPES(EXCHANGES) }

int main(void) {
    start();
    in_heap_and_static(every_exchange);
    return finish();
}
