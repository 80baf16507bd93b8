//! Only symmetric memory can be a target.

fn main() {
    oxshmem::run(|job| {
        // Through a pointer, so that the error names no file of the runtime's.
        let put: fn(_, _, _, _) = oxshmem::Context::put::<u8, u8>;
        put(&**job, &[0u8; 2], &[1u8, 2], 0);
    });
}
