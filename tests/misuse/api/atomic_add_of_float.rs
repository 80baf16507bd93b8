//! Only integers can be added atomically.

fn main() {
    oxshmem::run(|job| {
        let cell = job.cell(0.5f64).unwrap();
        job.atomic_add(&cell, 1.0, 0);
    });
}
