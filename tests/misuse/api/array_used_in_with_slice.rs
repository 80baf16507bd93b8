//! An array cannot be a target while it is lent as a slice.

fn main() {
    oxshmem::run(|job| {
        let mut keys = job.array::<i32>(3).unwrap();
        job.with_slice(&mut keys, |_| job.store(&keys[0], 1, 0));
    });
}
