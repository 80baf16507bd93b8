//! An array cannot be used once it is freed.

fn main() {
    oxshmem::run(|job| {
        let array = job.array::<u64>(4).unwrap();
        job.free(array);
        let _still_there = &array;
    });
}
