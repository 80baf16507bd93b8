//! Two threads cannot share a team.

#[path = "../thread.rs"]
mod thread;

fn main() {
    oxshmem::run(|job| {
        let world = job.world();
        thread::spawn(|| world.sync());
    });
}
