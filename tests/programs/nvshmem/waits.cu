/* Waits and tests, in kernels and on streams. */
#include "harness.h"

/* The order of the comparisons is part of the API. */
__global__ void compare(Job job) {
    int *word = (int *)job.words;
    const char *const answers[] = {"-+-", "+-+", "+--", "-++", "--+", "++-"};
    *word = -5;
    for (int cmp = 0; cmp < 6; cmp++)
        for (int at = 0; at < 3; at++)
            EXPECT(!!nvshmem_int_test(word, cmp, at - 6) == (answers[cmp][at] == '+'));
}

__global__ void watch_a_set(Job job) {
    long *words = (long *)job.words, *values = (long *)job.in;
    int *status = (int *)job.in + 100;
    size_t *found = (size_t *)job.in + 100;
    values[0] = values[1] = 7, values[2] = 8, status[0] = 1;
    nvshmem_long_p(words + 1, 7, job.right), nvshmem_long_p(words + 2, 8, job.right);
    nvshmem_long_wait_until(words + 1, NVSHMEM_CMP_NE, 0);
    nvshmem_long_wait_until_all(words, 3, status, NVSHMEM_CMP_GT, 6);
    nvshmem_long_wait_until_all_vector(words, 3, status, NVSHMEM_CMP_EQ, values);
    EXPECT(nvshmem_long_wait_until_any(words, 3, NULL, NVSHMEM_CMP_GE, 8) == 2);
    EXPECT(nvshmem_long_wait_until_some(words, 3, found, NULL, NVSHMEM_CMP_EQ, 7) == 1 && found[0] == 1);
    EXPECT(!nvshmem_long_test_all(words, 3, NULL, NVSHMEM_CMP_GT, 6));
    EXPECT(nvshmem_long_test_any(words, 3, NULL, NVSHMEM_CMP_LT, 0) == SIZE_MAX);
    EXPECT(nvshmem_long_test_any_vector(words, 3, NULL, NVSHMEM_CMP_LT, values) == 0);
    EXPECT(nvshmem_long_test_some(words, 3, found, NULL, NVSHMEM_CMP_GT, 7) == 1 && found[0] == 2);
    EXPECT(nvshmem_signal_fetch(job.words + 2) == 8);
}

/* A token goes round, and each PE's stream passes on what it has waited for. */
template <class Wait, class Send> static void pass_a_token(Wait wait, Send send) {
    fill<int>();
    if (job.me != 0)
        wait();
    nvshmemx_int_put_on_stream((int *)job.in, (int *)(job.me ? job.in : job.out), 100, job.right, stream);
    nvshmemx_quiet_on_stream(stream);
    send();
    if (job.me == 0)
        wait();
    finish_stream();
    CHECK(holds<int>(100, [](size_t at) { return value_of(0, at); }));
}

void test_waits() {
    fill<int>();
    LAUNCH(compare, 1, job);
    settle();
    fill<int>();
    LAUNCH(watch_a_set, 1, job);
    settle();

    int *ints = (int *)job.words;
    unsigned *naturals = (unsigned *)job.words;
    pass_a_token([] { nvshmemx_signal_wait_until_on_stream(job.words, NVSHMEM_CMP_GT, 2, stream); },
                 [] { nvshmemx_signal_op_on_stream(job.words, 3, NVSHMEM_SIGNAL_SET, job.right, stream); });
    pass_a_token([=] { nvshmemx_int_wait_until_on_stream(ints + 1, NVSHMEM_CMP_LT, 0, stream); },
                 [=] { nvshmemx_int_p_on_stream(ints + 1, -1, job.right, stream); });
    pass_a_token([=] { nvshmemx_uint_wait_until_all_on_stream(naturals, 2, NULL, NVSHMEM_CMP_GT, 9, stream); },
                 [=] { nvshmemx_uint64_p_on_stream(job.words, UINT64_MAX, job.right, stream); });
}
