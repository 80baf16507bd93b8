/*
 * Counts primes with a queue of tasks on each PE, from which the others steal.
 *
 * A task is a few numbers, and later ones take longer, so the PEs with the first finish early. A
 * queue is a counter: a fetch-add takes a task, whoever does it. The total is updated under a lock,
 * and checked against a sieve.
 *
 *     oshcc -O2 work_queue.c -o work_queue && oshrun -n 4 ./work_queue [LIMIT]
 */
#include <shmem.h>
#include <stdio.h>
#include <stdlib.h>

enum { TASK = 16 };

static int is_prime(unsigned number) {
    for (unsigned factor = 2; factor * factor <= number; factor++)
        if (number % factor == 0) return 0;
    return number >= 2;
}

static long sieve(long limit) {
    char *is_composite = calloc(limit, 1);
    long primes = 0;
    for (long number = 2; is_composite && number < limit; number++) {
        if (is_composite[number]) continue;
        primes++;
        for (long multiple = number * number; multiple < limit; multiple += number)
            is_composite[multiple] = 1;
    }
    free(is_composite);
    return primes;
}

int main(int argc, char **argv) {
    static long taken, total, lock;
    long limit = argc > 1 ? atol(argv[1]) : 1000000;
    shmem_init();
    if (limit < 1 || limit > 1000000000) {
        fprintf(stderr, "work_queue: give a limit from 1 to 1000000000\n");
        shmem_global_exit(1);
    }
    int me = shmem_my_pe(), npes = shmem_n_pes();
    long tasks_each = limit / TASK / npes + 1, primes = 0, task;

    for (int turn = 0; turn < npes; turn++) {
        int pe = (me + turn) % npes;
        while ((task = shmem_long_atomic_fetch_add(&taken, 1, pe)) < tasks_each) {
            long first = (pe * tasks_each + task) * TASK;
            for (long number = first; number < first + TASK && number < limit; number++)
                primes += is_prime(number);
        }
    }
    shmem_set_lock(&lock);
    shmem_long_p(&total, shmem_long_g(&total, 0) + primes, 0);
    shmem_clear_lock(&lock);
    shmem_barrier_all();

    int correct = me != 0 || total == sieve(limit);
    if (me == 0)
        printf("%ld primes below %ld, on %d PEs: %s\n", total, limit, npes,
               correct ? "correct" : "WRONG");
    shmem_finalize();
    return !correct;
}
