/* Says whether shmem_long_p reaches the library. With -DTOOL it is a tool that replaces that. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pshmem.h>
#include <stdio.h>

#ifdef TOOL

#ifdef WRAP
#define shmem_long_p __wrap_shmem_long_p
#endif

void shmem_long_p(long *dest, long value, int pe) {
    printf("seen ");
    pshmem_long_p(dest, value, pe);
}

#else

int main(void) {
    shmem_init();
    long *word = shmem_calloc(2, sizeof *word);
    /* Only the header's code reads this table, so only its stores land one word further on. */
    char ***table = dlsym(RTLD_DEFAULT, "oxshmem_direct_1");
    enum { HEAP_OF_PE_0 = 7 };
    (*table)[HEAP_OF_PE_0] += sizeof *word;
    shmem_long_p(word, 1, 0);
    puts(word[0] ? "called" : word[1] ? "inlined" : "lost");
    shmem_finalize();
    return 0;
}

#endif
