/* What each of many blocks, teams, contexts or PEs costs.
 *
 *     growth allocations|teams|contexts|pes COUNT
 *
 * PE 0 prints the nanoseconds that it took to make and end them all, and the bytes that it held for
 * them. For PEs it is the caller who times the job, and the bytes are all that the job's PEs hold. */
#include <shmem.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

typedef union {
    void *block;
    shmem_team_t team;
    shmem_ctx_t context;
} object;

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1e9 + time.tv_nsec;
}

static double field(const char *path, const char *format)
{
    char line[256];
    double kibibytes = 0;
    FILE *file = fopen(path, "r");
    while (file && fgets(line, sizeof line, file) && sscanf(line, format, &kibibytes) != 1)
        ;
    if (!file || fclose(file))
        shmem_global_exit(1);
    return kibibytes * 1024;
}

/* Private memory, a fair share of what is shared, and page tables. Code does not grow. */
static double held(void)
{
    const char *pages = "/proc/self/smaps_rollup";
    return field(pages, "Pss_Anon: %lf") + field(pages, "Pss_Shmem: %lf") +
           field("/proc/self/status", "VmPTE: %lf");
}

static void make(char what, object *it, long number)
{
    int failed;
    if (what == 'a')
        failed = !(it->block = shmem_malloc(16 + number * 7919 % 1000));
    else if (what == 't')
        failed = shmem_team_split_strided(SHMEM_TEAM_WORLD, 0, 1, shmem_n_pes(), NULL, 0, &it->team) ||
                 shmem_team_sync(it->team);
    else
        failed = shmem_ctx_create(0, &it->context);
    if (failed)
        shmem_global_exit(1);
}

static void end(char what, object it)
{
    if (what == 'a')
        shmem_free(it.block);
    else if (what == 't')
        shmem_team_destroy(it.team);
    else
        shmem_ctx_destroy(it.context);
}

int main(int argc, char **argv)
{
    static double own, bytes;
    if (argc != 3)
        return 2;
    char what = argv[1][0];
    long count = atol(argv[2]);
    double time = 0;
    shmem_init();
    if (what == 'p') {
        own = held();
        shmem_double_sum_reduce(SHMEM_TEAM_WORLD, &bytes, &own, 1);
    } else {
        object *all = calloc(count, sizeof *all);
        double before = held();
        shmem_barrier_all();
        time -= now();
        for (long i = 0; i < count; i++)
            make(what, &all[i], i);
        /* Holes, and then requests that must be matched to them. */
        for (long i = 0; i < count; i += 2)
            end(what, all[i]);
        for (long i = 0; i < count; i += 2)
            make(what, &all[i], i + 1);
        time += now();
        bytes = held() - before;
        shmem_barrier_all();
        time -= now();
        for (long i = 0; i < count; i++)
            end(what, all[i]);
        time += now();
        free(all);
    }
    if (shmem_my_pe() == 0)
        printf("%.0f %.0f\n", time, bytes);
    shmem_finalize();
}
