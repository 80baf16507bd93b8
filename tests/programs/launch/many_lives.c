/* Initializing again and again takes no more memory than PMIx leaks in its look-ups. */
#include "../support/test.h"

#include <malloc.h>

static size_t in_use_after(int lives) {
    while (lives--) {
        start();
        shmem_finalize();
    }
    struct mallinfo2 heap = mallinfo2();
    return heap.uordblks + heap.hblkhd;
}

int main(void) {
    size_t early = in_use_after(20), late = in_use_after(180);
    printf("%zu bytes, then %zu\n", early, late);
    CHECK(late < early + 180 * 2048);
    return passed();
}
