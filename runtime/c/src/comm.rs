//! The communicators of `shmemx.h`.

use std::ffi::c_int;

use runtime::routines::collectives::{Element, OperatorCode, Reduction, reduction_of};
use runtime::routines::comm::{self, Comm, Operation};
use runtime::routines::extensions::bad_argument;
use runtime::routines::{Result, Routine, UserBuffer};

use crate::arguments::array;
use crate::extensions::{Out, give, give_if_wanted};

const ANY_RANK: c_int = -1;
const MOVES: Reduction = Reduction::NONE;

fn reduction(element: c_int, operator: c_int) -> Result<Reduction> {
    let numbers = element.try_into().ok().zip(operator.try_into().ok());
    let found = numbers
        .and_then(|(element, operator)| reduction_of(Element(element), OperatorCode(operator)));
    found.ok_or_else(|| {
        bad_argument(format_args!(
            "type {element} has no reduction by operator {operator}"
        ))
    })
}

/// # Safety
/// `start` is null or has `count` times `size` bytes, for the call.
unsafe fn buffer<const W: bool>(
    start: *const u8,
    count: usize,
    size: usize,
) -> Result<UserBuffer<'static, W, false>> {
    match count
        .checked_mul(size)
        .filter(|&len| len <= isize::MAX as usize)
    {
        None => Err(bad_argument("a size is too large")),
        Some(1..) if start.is_null() => Err(bad_argument("a buffer is NULL")),
        // SAFETY: as the caller promises.
        Some(len) => Ok(unsafe { UserBuffer::new(start, len) }),
    }
}

/// # Safety
/// `sizes` is null or has one for each member, and `start` has them all.
unsafe fn blocks<const W: bool>(
    mut start: *const u8,
    sizes: *const usize,
    members: usize,
) -> Result<Vec<UserBuffer<'static, W, false>>> {
    // SAFETY: as the caller promises.
    unsafe {
        let next =
            |&size: &usize| buffer(start, size, 1).inspect(|_| start = start.wrapping_add(size));
        array(sizes, members).iter().map(next).collect()
    }
}

/// The number of members, or 0 on all but `root` if there is one.
fn members(routine: Routine, comm: Comm, root: Option<c_int>) -> Result<usize> {
    let (rank, size, _) = comm.facts(routine)?;
    Ok(size as usize * usize::from(root.is_none_or(|root| root == rank as c_int)))
}

extensions! {
    fn comm_create(routine, pes: *const c_int, count: c_int, tag: u64, comm: Out<'_, Comm>) {
        give(comm, || comm::create(routine, array(pes, count.max(0) as usize), tag))
    }
    fn comm_destroy(routine, comm: Comm) {
        comm.destroy(routine)
    }
    fn comm_barrier(routine, comm: Comm) {
        comm.run(routine, (Operation::Barrier, 0, MOVES), &[], &[])
    }
    fn comm_broadcast(routine, comm: Comm, data: *const u8, size: usize, root: c_int) {
        comm.run(routine, (Operation::Broadcast, root as u32, MOVES), &[buffer(data, size, 1)?], &[])
    }
    fn comm_allreduce(routine, comm: Comm, data: *const u8, count: usize, element: c_int, operator: c_int) {
        let how = reduction(element, operator)?;
        comm.run(routine, (Operation::AllReduce, 0, how), &[buffer(data, count, how.size())?], &[])
    }
    fn comm_reduce(routine, comm: Comm, data: *const u8, count: usize, element: c_int, operator: c_int, root: c_int) {
        let how = reduction(element, operator)?;
        comm.run(routine, (Operation::Reduce, root as u32, how), &[buffer(data, count, how.size())?], &[])
    }
    fn comm_reduce_scatter(routine, comm: Comm, dest: *const u8, source: *const u8, count: usize, element: c_int, operator: c_int) {
        let how = reduction(element, operator)?;
        let source = buffer(source, count, how.size() * members(routine, comm, None)?)?;
        comm.run(routine, (Operation::ReduceScatter, 0, how), &[buffer(dest, count, how.size())?], &[source])
    }
    fn comm_allgather(routine, comm: Comm, dest: *const u8, source: *const u8, size: usize) {
        let dest = buffer(dest, size, members(routine, comm, None)?)?;
        comm.run(routine, (Operation::AllGather, 0, MOVES), &[dest], &[buffer(source, size, 1)?])
    }
    fn comm_gather(routine, comm: Comm, dest: *const u8, source: *const u8, size: usize, root: c_int) {
        let dest = buffer(dest, size, members(routine, comm, Some(root))?)?;
        comm.run(routine, (Operation::Gather, root as u32, MOVES), &[dest], &[buffer(source, size, 1)?])
    }
    fn comm_scatter(routine, comm: Comm, dest: *const u8, source: *const u8, size: usize, root: c_int) {
        let source = buffer(source, size, members(routine, comm, Some(root))?)?;
        comm.run(routine, (Operation::Scatter, root as u32, MOVES), &[buffer(dest, size, 1)?], &[source])
    }
    fn comm_alltoallv(routine, comm: Comm, dest: *const u8, dest_sizes: *const usize, source: *const u8, source_sizes: *const usize) {
        let members = members(routine, comm, None)?;
        comm.run(routine, (Operation::AllToAll, 0, MOVES), &blocks(dest, dest_sizes, members)?, &blocks(source, source_sizes, members)?)
    }
    fn comm_send(routine, comm: Comm, source: *const u8, size: usize, rank: c_int, tag: c_int) {
        comm.send_now(routine, buffer(source, size, 1)?, rank as u32, tag as u32)
    }
    fn comm_recv(routine, comm: Comm, dest: *const u8, size: usize, rank: c_int, tag: c_int, sender: Out<'_, c_int>) {
        let rank = (rank != ANY_RANK).then_some(rank as u32);
        comm.receive_now(routine, buffer(dest, size, 1)?, rank, tag as u32).map(|it| give_if_wanted(sender, it as c_int))
    }
}
