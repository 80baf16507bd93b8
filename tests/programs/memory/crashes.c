/* Leaves a mark in the middle of untouched variables and heap, and then crashes as argv[1] says. */
#include "../support/test.h"

#define SIZE (100 * MIB)
static char variables[SIZE];

int main(int argc, char **argv) {
    CHECK(argc == 2);
    start();
    char *block = allocate(SIZE);
    sprintf(variables + SIZE / 2, "mark %d in the variables", npes);
    sprintf(block + SIZE / 2, "mark %d in the heap", npes);
    __asm__ volatile("" : : "r"(variables) : "memory");
    if (!strcmp(argv[1], "abort")) abort();
    *(volatile char *)shmem_ptr(argv, 0) = 0;
}
