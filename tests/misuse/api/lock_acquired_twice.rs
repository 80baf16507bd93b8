//! A PE cannot wait for itself.

fn main() {
    oxshmem::run(|job| {
        let mut lock = job.create_lock().unwrap();
        let _first = lock.acquire();
        let _second = lock.acquire();
    });
}
