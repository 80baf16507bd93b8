/* The deprecated location of pshmem.h. */
#include "../pshmem.h"
