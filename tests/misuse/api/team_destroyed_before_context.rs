//! A team's contexts go before it does.

fn main() {
    oxshmem::run(|job| {
        let (row, _) = job.world().split_2d(2).unwrap();
        let context = row.create_context().unwrap();
        row.destroy();
        context.quiet();
    });
}
