//! An array cannot be used after its job.

fn main() {
    let mut kept = None;
    oxshmem::run(|job| kept = job.array::<u64>(4).ok());
}
