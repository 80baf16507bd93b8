/* One atomic operation. The parameters are those of KernelArguments.
 *
 * atomic.spv is made from this, as the test `the_level_zero_kernel_matches_its_source` shows. */
#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable
#pragma OPENCL EXTENSION cl_khr_int64_extended_atomics : enable

#define SCOPE memory_scope_all_svm_devices
#define ORDER memory_order_seq_cst

#define APPLY(type)                                                                                \
    static type apply_##type(global atomic_##type *word, ulong kind, type operand, type old) {     \
        switch (kind) {                                                                            \
        case 1: return atomic_exchange_explicit(word, operand, ORDER, SCOPE);                      \
        case 2:                                                                                    \
            atomic_compare_exchange_strong_explicit(word, &old, operand, ORDER, ORDER, SCOPE);     \
            return old;                                                                            \
        case 3: return atomic_fetch_add_explicit(word, operand, ORDER, SCOPE);                     \
        case 4: return atomic_fetch_and_explicit(word, operand, ORDER, SCOPE);                     \
        case 5: return atomic_fetch_or_explicit(word, operand, ORDER, SCOPE);                      \
        case 6: return atomic_fetch_xor_explicit(word, operand, ORDER, SCOPE);                     \
        default: return atomic_load_explicit(word, ORDER, SCOPE);                                  \
        }                                                                                          \
    }
APPLY(uint)
APPLY(ulong)

kernel void oxshmem_atomic(global void *word, global ulong *result, ulong width, ulong kind,
                           ulong operand, ulong compare) {
    *result = width == 4 ? apply_uint(word, kind, operand, compare)
                         : apply_ulong(word, kind, operand, compare);
}
