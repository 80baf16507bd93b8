//! A program written for the first release. Change it only by an upgrade step.

use oxshmem::kinds::{Kind, Mirror, OnDevice, OnHost};
use oxshmem::{Cause, Cmp, Job, Local, Result, Signal, Strides, Watch, op};

fn one_sided(job: &Job, previous: usize, next: usize) -> Result<()> {
    let (mut inbox, arrived) = (job.array::<usize>(4)?, job.cell(0)?);
    job.put_signal(&inbox[..2], &[job.pe(), 1], &arrived, Signal::Set(1), next);
    arrived.wait_until(Cmp::Eq, 1);
    assert_eq!(Watch::new(&inbox[1..], Cmp::Gt, 0).test_any(), Some(0));
    job.with_slice(&mut inbox, |own| own[3] = own[0]);
    assert_eq!(inbox.read_vec(), [previous, 1, 0, previous]);

    let (mut ends, mut all) = ([0; 2], [0; 4]);
    let strides = Strides {
        dest: 1,
        source: 3,
        block: 1,
        blocks: 2,
    };
    job.get_strided(&mut ends, &inbox, strides, next);
    job.scope(|scope| scope.get(&mut all, &inbox, next));
    assert_eq!((ends, all[3]), ([job.pe(); 2], job.pe()));
    job.free(inbox);

    let (mut lock, total) = (job.create_lock()?, job.cell(0usize)?);
    let held = lock.acquire();
    job.store(&total, job.load(&total, 0) + 1, 0);
    drop(held);
    job.barrier();
    let context = job.world().create_context()?;
    std::thread::scope(|threads| drop(threads.spawn(|| context.atomic_add(&total, 1, 0))));
    context.quiet();
    job.barrier();
    assert_eq!(job.atomic_fetch(&total, 0), 2 * job.n_pes());
    Ok(())
}

fn teams_and_kinds(job: &Job) -> Result<()> {
    let (row, column) = job.world().split_2d(job.n_pes())?;
    let space = row.create_space(&Kind::HOST, 4096)?;
    let sums = space.array::<f64>(1)?;
    sums.write(&[0.5]);
    row.reduce(op::Sum, &sums, &sums);
    assert_eq!(sums[0].get(), job.n_pes() as f64 / 2.0);
    assert_eq!(column.reduce_one(op::Max, job.pe()), job.pe());
    space.destroy()?;
    row.destroy();

    let missing = Kind::open("nonesuch", 0).unwrap_err();
    assert_eq!(missing.cause(), Cause::Unavailable);
    let mut mirror = Mirror::new(&Kind::HOST, 2);
    mirror.set_copy(OnDevice, &[1, 2])?;
    assert_eq!(*mirror.read(OnHost)?, [1, 2]);
    Ok(())
}

/// A new variant would break it.
fn is_strict(cmp: Cmp) -> bool {
    match cmp {
        Cmp::Ne | Cmp::Gt | Cmp::Lt => true,
        Cmp::Eq | Cmp::Ge | Cmp::Le => false,
    }
}

fn main() {
    assert!(is_strict(Cmp::Gt));
    oxshmem::run(|job| {
        let (me, n_pes) = (job.pe(), job.n_pes());
        one_sided(job, (me + n_pes - 1) % n_pes, (me + 1) % n_pes)?;
        teams_and_kinds(job)?;
        println!("PE {me} passed");
        Result::Ok(())
    });
}
