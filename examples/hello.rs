//! Each PE writes its number into the next PE's memory.

fn main() {
    oxshmem::run(|job| {
        let (me, n_pes) = (job.pe(), job.n_pes());
        // Symmetric: every PE has one, and can reach the others'.
        let sender = job.cell(0)?;
        job.store(&sender, me, (me + 1) % n_pes);
        job.barrier();
        println!("PE {me} of {n_pes}: hello from PE {}", sender.get());
        oxshmem::Result::Ok(())
    });
}
