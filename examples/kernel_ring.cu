/*
 * A token goes round the PEs inside one kernel, and each adds its number to it.
 *
 *     nvcc -arch=native -I$PREFIX/include kernel_ring.cu -L$PREFIX/lib -loxshmem -o ring
 *     oshrun -n 4 ./ring
 *
 * hipcc builds it too.
 */
#include "on_gpu.h"

__global__ void pass_token(long *token, uint64_t *has_arrived) {
    int me = shmemg_my_pe(), next = (me + 1) % shmemg_n_pes();
    if (me > 0)
        shmemg_signal_wait_until(has_arrived, SHMEM_CMP_EQ, 1);
    long sum = *token + me + 1;
    shmemg_long_put_signal(token, &sum, 1, has_arrived, 1, SHMEM_SIGNAL_SET, next);
    if (me == 0)
        shmemg_signal_wait_until(has_arrived, SHMEM_CMP_EQ, 1);
    shmemg_quiet();
}

int main() {
    shmemx_space_t space = start_on_gpu(1 << 20);
    long *token = (long *)shmemx_space_calloc(space, 1, sizeof *token);
    uint64_t *has_arrived = (uint64_t *)shmemx_space_calloc(space, 1, sizeof *has_arrived);
    check(!token || !has_arrived);

    pass_token<<<1, 1>>>(token, has_arrived);
    finish_kernels();

    long sum, last = shmem_my_pe() ? shmem_my_pe() : shmem_n_pes();
    check(shmemx_memcpy(&sum, token, sizeof sum));
    bool is_right = sum == last * (last + 1) / 2;
    printf("PE %d received %ld: %s\n", shmem_my_pe(), sum, is_right ? "right" : "WRONG");
    shmem_finalize();
    return !is_right;
}
