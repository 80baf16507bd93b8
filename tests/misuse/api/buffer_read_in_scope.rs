//! The buffer of a non-blocking get cannot be looked at until its scope ends.

fn main() {
    oxshmem::run(|job| {
        let (array, mut buffer) = (job.array::<u8>(2).unwrap(), [0; 2]);
        job.scope(|scope| {
            scope.get(&mut buffer, &array, 0);
            buffer[0]
        });
    });
}
