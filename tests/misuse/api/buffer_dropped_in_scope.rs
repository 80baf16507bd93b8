//! The buffer of a non-blocking put cannot go away until its scope ends.

fn main() {
    oxshmem::run(|job| {
        let array = job.array::<u8>(2).unwrap();
        job.scope(|scope| {
            let buffer = vec![1, 2];
            scope.put(&array, &buffer, 0);
        });
    });
}
