/* Allocates argv[1] bytes, and touches only their ends. */
#include "../support/blocks.h"

int main(int argc, char **argv) {
    CHECK(argc == 2);
    start();
    size_t size = strtoull(argv[1], NULL, 10);
    expect_symmetric(allocate(size), size);
    return finish();
}
