//! An array's elements are valid for any bits, which a `bool` is not.

fn main() {
    oxshmem::run(|job| {
        let _ = job.array::<bool>(4);
    });
}
