//! The slice of `with_slice` cannot be kept.

fn main() {
    oxshmem::run(|job| {
        let mut keys = job.array::<i32>(3).unwrap();
        let _kept = job.with_slice(&mut keys, |keys| keys);
    });
}
