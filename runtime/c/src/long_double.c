/* What needs the C compiler's long double: passing one by value, and arithmetic on it. */
#include <stddef.h>

_Static_assert(sizeof(long double) == 16, "the Rust side takes a long double for 16 bytes");

/* In Rust. The names end up in error messages. */
void oxshmem_put_long_double(const char *routine, void *ctx, void *dest, const void *source, int pe);
void oxshmem_get_long_double(const char *routine, void *ctx, void *dest, const void *source, int pe);

#define DEFAULT_CTX ((void *)1)

void oxshmem_longdouble_p(long double *dest, long double value, int pe)
{
    oxshmem_put_long_double("shmem_longdouble_p", DEFAULT_CTX, dest, &value, pe);
}

void oxshmem_ctx_longdouble_p(void *ctx, long double *dest, long double value, int pe)
{
    oxshmem_put_long_double("shmem_ctx_longdouble_p", ctx, dest, &value, pe);
}

long double oxshmem_longdouble_g(const long double *source, int pe)
{
    long double value;
    oxshmem_get_long_double("shmem_longdouble_g", DEFAULT_CTX, &value, source, pe);
    return value;
}

long double oxshmem_ctx_longdouble_g(void *ctx, const long double *source, int pe)
{
    long double value;
    oxshmem_get_long_double("shmem_ctx_longdouble_g", ctx, &value, source, pe);
    return value;
}

/* Fortran's REAL*16, which on x86 is wider still. */
#ifdef __x86_64__
typedef __float128 quad __attribute__((aligned(4)));
#else
typedef long double quad;
#endif

#define KERNEL(NAME, T, RESULT)                                       \
    void oxshmem_##NAME(T *out, const T *a, const T *b, size_t count) \
    {                                                                 \
        for (size_t i = 0; i < count; i++)                            \
            out[i] = RESULT;                                          \
    }

#define KERNELS(NAME, T)                             \
    KERNEL(NAME##_max, T, a[i] > b[i] ? a[i] : b[i]) \
    KERNEL(NAME##_min, T, a[i] < b[i] ? a[i] : b[i]) \
    KERNEL(NAME##_sum, T, a[i] + b[i])               \
    KERNEL(NAME##_prod, T, a[i] * b[i])

KERNELS(longdouble, long double)
KERNELS(quad, quad)
