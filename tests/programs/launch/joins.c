/*
 * usage: joins SCENE PE N_PES
 *
 * One member of a job that has no launcher. Members share files in the current directory.
 */
#include <shmemx.h>
#include <signal.h>
#include <time.h>

#include "../support/child.h"

static void nap(void) { usleep(2000); }

/* `data` is a prefix. */
static int store_set(void *data, const char *key, const void *value, size_t size) {
    char path[64], unfinished[80];
    snprintf(path, sizeof path, "%s-%s", (const char *)data, strrchr(key, '/') + 1);
    snprintf(unfinished, sizeof unfinished, "%s.new", path);
    FILE *file = fopen(unfinished, "w");
    return !file || fwrite(value, size, 1, file) != 1 || fclose(file) || rename(unfinished, path);
}

static int store_get(void *data, const char *key, void *value, size_t size) {
    char path[64];
    snprintf(path, sizeof path, "%s-%s", (const char *)data, strrchr(key, '/') + 1);
    FILE *file;
    while (!(file = fopen(path, "r")))
        nap();
    return fread(value, size, 1, file) != 1 || fclose(file);
}

static int all_gather(void *data, const void *own, void *all, size_t size) {
    char key[16];
    int status = 0;
    for (int pe = me; pe < me + npes; pe++) {
        snprintf(key, sizeof key, "/%d", pe % npes);
        status |= pe == me && store_set(data, key, own, size);
        status |= store_get(data, key, (char *)all + pe % npes * size, size);
    }
    return status;
}

static int refuse(void *data, const void *own, void *all, size_t size) {
    return (void)data, (void)own, (void)all, (void)size, 42;
}

static shmemx_unique_id_t shared_id(char *prefix) {
    shmemx_unique_id_t id;
    CHECK(me != 0 || (!shmemx_get_unique_id(&id) && !store_set(prefix, "/id", &id, sizeof id)));
    CHECK(!store_get(prefix, "/id", &id, sizeof id));
    return id;
}

static int join_by_id(const shmemx_unique_id_t *id) {
    shmemx_init_attr_t attr = {.pe = me, .n_pes = npes, .id = id};
    return shmemx_init_attr(SHMEMX_INIT_WITH_UNIQUE_ID, &attr);
}

static void succeeds(int status) {
    check(status == SHMEMX_SUCCESS, __func__, __LINE__, shmemx_last_error());
}

static void fails(int status, const char *text) {
    check(status != SHMEMX_SUCCESS && strstr(shmemx_last_error(), text), text, __LINE__,
          shmemx_last_error());
}

static void join(unsigned how, char *prefix) {
    shmemx_init_attr_t attr = {.pe = me, .n_pes = npes, .all_gather = all_gather, .data = prefix};
    attr.store_set = store_set, attr.store_get = store_get;
    succeeds(shmemx_init_attr(how, &attr));
}

static void work_and_leave(void) {
    static long from_left, sum;
    CHECK(shmem_my_pe() == me && shmem_n_pes() == npes);
    long *own = allocate(sizeof *own);
    *own = me + 1;
    shmem_long_p(&from_left, me, right);
    shmem_barrier_all();
    shmem_long_sum_reduce(SHMEM_TEAM_WORLD, &sum, own, 1);
    CHECK(from_left == left && sum == npes * (npes + 1) / 2);
    shmem_finalize();
}

/* Pairs, then everyone in the opposite order, and then that again. */
static void change_jobs(int pe, int count) {
    char pair[] = {'a' + pe / 2, 0};
    take_place(pe % 2, 2);
    join(SHMEMX_INIT_WITH_STORE, pair);
    work_and_leave();
    take_place(count - 1 - pe, count);
    join(SHMEMX_INIT_WITH_ALL_GATHER, "second");
    work_and_leave();
    join(SHMEMX_INIT_WITH_STORE, "third");
}

/* Each job's members are new children of one that has been a PE. */
static void fork_members(void) {
    enum { JOBS = 30, MEMBERS = 12 };
    for (int round = 0; round < JOBS; round++) {
        shmemx_unique_id_t id;
        pid_t children[MEMBERS] = {1};
        int pe = 0;
        succeeds(shmemx_get_unique_id(&id));
        for (int next = 1; next < MEMBERS && pe == 0; next++)
            if ((children[next] = fork()) == 0)
                pe = next;
        take_place(pe, MEMBERS);
        succeeds(join_by_id(&id));
        work_and_leave();
        if (pe > 0)
            exit(0);
        while (++pe < MEMBERS)
            expect_clean_exit(children[pe]);
    }
}

/* Whichever byte of the id is wrong, nobody gets in with it. */
static void try_forgeries(const shmemx_unique_id_t *id) {
    enum { MAGIC = 0, NAME = 4, SECRET = 20, END = 36 };
    for (int at = MAGIC; at < END; at++) {
        shmemx_unique_id_t forged = *id;
        forged._bytes[at] ^= 1;
        fails(join_by_id(&forged), at < NAME     ? "not a unique id"
                                   : at < SECRET ? "another server answers"
                                                 : "turned this one away");
    }
}

static void make_mistakes(void) {
    shmemx_init_attr_t attr = {.pe = 0, .n_pes = 1};
    fails(shmemx_get_unique_id(NULL), "id is NULL");
    fails(shmemx_init_attr(SHMEMX_INIT_WITH_STORE, NULL), "attr is NULL");
    fails(shmemx_init_attr(SHMEMX_INIT_WITH_STORE, &attr), "store_set is NULL");
    fails(shmemx_init_attr(SHMEMX_INIT_WITH_UNIQUE_ID, &attr), "id is NULL");
    fails(shmemx_init_attr(9, &attr), "9 is none of");
    attr.mpi_comm = &attr;
    fails(shmemx_init_attr(SHMEMX_INIT_WITH_MPI_COMM, &attr), "call MPI_Init first");
    attr.all_gather = refuse;
    fails(shmemx_init_attr(SHMEMX_INIT_WITH_ALL_GATHER, &attr), "all_gather returned 42");
    attr.pe = 1;
    fails(shmemx_init_attr(SHMEMX_INIT_WITH_ALL_GATHER, &attr), "cannot be PE 1 of 1");
}

/* Odd PEs wait in the library, and even ones elsewhere. `culprit` returns. */
static void wait_for_the_end(int culprit) {
    shmem_barrier_all();
    if (me == culprit) {
        /* A child must not keep its parent's connections open. */
        if (fork() == 0)
            close(1), close(2), sleep(100), _exit(0);
        usleep(100000);
        return;
    }
    if (me % 2)
        shmem_barrier_all();
    else
        sleep(100);
    CHECK(!"it goes on");
}

int main(int argc, char **argv) {
    int pe, count, culprit;
    CHECK(argc == 4);
    take_place(pe = atoi(argv[2]), count = atoi(argv[3]));
#define IS(scene) (strcmp(argv[1], scene) == 0)

    if (IS("id") || IS("stranger")) {
        shmemx_unique_id_t id = shared_id("only");
        if (IS("stranger") && me == 1)
            try_forgeries(&id);
        succeeds(join_by_id(&id));
        work_and_leave();
        fails(join_by_id(&id), "An id serves one job");
        return passed();
    } else if (IS("forks")) {
        return fork_members(), passed();
    } else if (IS("unused")) {
        shmemx_unique_id_t id = shared_id("only");
        sleep(1);
        return fails(join_by_id(&id), "expires after"), passed();
    } else if (IS("again")) {
        change_jobs(pe, count);
    } else if (IS("missing") || IS("twins")) {
        shmemx_unique_id_t id = shared_id("first");
        take_place(IS("twins") ? 0 : pe * 2, 6);
        fails(join_by_id(&id), IS("twins") ? "two processes say that they are PE 0"
                                           : "PEs 1, 3-5 did not join within 2s");
        take_place(pe, count);
        join(SHMEMX_INIT_WITH_STORE, "second");
    } else {
        make_mistakes();
        join(IS("gather") ? SHMEMX_INIT_WITH_ALL_GATHER : SHMEMX_INIT_WITH_STORE, "only");
    }

    if (sscanf(argv[1], "dies-%d", &culprit) == 1)
        wait_for_the_end(culprit), raise(SIGKILL);
    if (sscanf(argv[1], "fails-%d", &culprit) == 1)
        wait_for_the_end(culprit), exit(5);
    if (sscanf(argv[1], "exits-%d", &culprit) == 1)
        wait_for_the_end(culprit), shmem_global_exit(7);
    work_and_leave();
    return passed();
}
