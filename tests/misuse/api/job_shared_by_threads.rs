//! A job stays on one thread.

#[path = "../thread.rs"]
mod thread;

fn main() {
    oxshmem::run(|job| {
        thread::spawn(|| job.barrier());
    });
}
