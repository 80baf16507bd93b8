#include "../support/test.h"

int main(void) {
    start();
    return finish();
}
