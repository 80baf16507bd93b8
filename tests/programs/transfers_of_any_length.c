/* Puts and gets of every small length and some large ones, at odd addresses; and of nothing. */
#include "support/test.h"

enum { MARGIN = 32 };
#define LARGEST (MIB + 13)

static unsigned char variable[LARGEST + 2 * MARGIN], local[LARGEST + 2 * MARGIN];
static uint64_t flag;

static void expect(const unsigned char *bytes, size_t offset, size_t length, int pe) {
    for (size_t i = 0; i < length + 2 * MARGIN; i++) {
        int inside = i >= offset && i < offset + length;
        CHECK(bytes[i] == (inside ? NOISE(unsigned char, pe + length, i - offset) : 0));
    }
}

static void round_trip(unsigned char *remote, size_t length) {
    size_t near = length % 7 + 1, far = length % 17 + 1;
    memset(remote, 0, length + 2 * MARGIN);
    for (size_t i = 0; i < length; i++) local[near + i] = NOISE(unsigned char, me + length, i);
    shmem_barrier_all();
    shmem_putmem(remote + far, local + near, length, right);
    /* The source of a blocking put is free as soon as the call returns. */
    memset(local, 0, length + 2 * MARGIN);
    shmem_barrier_all();
    expect(remote, far, length, left);
    shmem_getmem(local + near, remote + far, length, right);
    expect(local, near, length, me);
    shmem_barrier_all();
}

static void zero_bytes_need_no_address(void) {
    shmem_putmem(NULL, NULL, 0, right);
    shmem_getmem(NULL, NULL, 0, right);
    shmem_long_put_nbi(NULL, NULL, 0, right);
    shmem_long_get_nbi(NULL, NULL, 0, right);
    shmem_int_iput(NULL, NULL, 2, 3, 0, right);
    shmem_int_iget(NULL, NULL, 2, 3, 0, right);
    shmem_int_ibput(NULL, NULL, 2, 3, 2, 0, right);
    shmem_int_ibget(NULL, NULL, 2, 3, 0, 2, right);
    shmem_putmem_signal(NULL, NULL, 0, &flag, 1, SHMEM_SIGNAL_ADD, right);
    shmem_long_put_signal_nbi(NULL, NULL, 0, &flag, 2, SHMEM_SIGNAL_ADD, right);
    shmem_barrier_all();
    CHECK(shmem_signal_fetch(&flag) == 3);
}

int main(void) {
    start();
    unsigned char *places[] = {variable, allocate(sizeof variable)};
    for (size_t i = 0; i < LENGTH(places); i++) {
        for (size_t length = 1; length < 70; length++) round_trip(places[i], length);
        for (size_t length = 127; length < LARGEST; length = length * 3 + 1)
            round_trip(places[i], length);
        round_trip(places[i], LARGEST);
    }
    zero_bytes_need_no_address();
    return finish();
}
