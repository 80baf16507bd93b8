/* A program for NVSHMEM: each PE's kernel sends its number to the next PE. See docs/nvshmem.md. */
#include <nvshmem.h>
#include <nvshmemx.h>
#include <stdio.h>

__global__ void send(int *inbox) {
    int pe = nvshmem_my_pe();
    nvshmem_int_p(inbox, pe, (pe + 1) % nvshmem_n_pes());
}

int main(void) {
    int devices = 1, received = -1;
    nvshmem_init();
    cudaGetDeviceCount(&devices);
    cudaSetDevice(nvshmem_team_my_pe(NVSHMEMX_TEAM_NODE) % devices);
    int *inbox = (int *)nvshmem_malloc(sizeof *inbox);

    send<<<1, 1>>>(inbox);
    nvshmemx_barrier_all_on_stream(0);
    cudaMemcpy(&received, inbox, sizeof received, cudaMemcpyDeviceToHost);
    printf("PE %d received %d\n", nvshmem_my_pe(), received);

    int is_right = (received + 1) % nvshmem_n_pes() == nvshmem_my_pe();
    nvshmem_free(inbox);
    nvshmem_finalize();
    return !is_right;
}
