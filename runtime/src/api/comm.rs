//! Collectives and messages on ordinary slices.

use std::marker::PhantomData;

use bytemuck::Pod;

use super::{Job, number};
use crate::routines::collectives::{Operator, Reduction, reduction};
use crate::routines::comm::{self, Comm, Operation};
use crate::routines::{Dest, Result, Routine, Source};

/// Some of the job's PEs, ranked from 0, with collectives and messages on memory that need not be
/// symmetric.
///
/// Members call the collectives in the same order. If they differ in a call or a length, all get an
/// error, and can go on. Dropping it waits for nobody.
///
/// ```
/// oxshmem::run(|job| {
///     let comm = job.create_comm(&Vec::from_iter(0..job.n_pes()), 0)?;
///     let mut ones = vec![1.0; 1000];
///     comm.all_reduce(oxshmem::op::Sum, &mut ones)?;
///     assert_eq!(ones[999], comm.size() as f64);
///     oxshmem::Result::Ok(())
/// });
/// ```
pub struct Communicator<'job> {
    comm: Comm,
    rank: usize,
    size: usize,
    job: PhantomData<&'job ()>,
}

impl Job {
    /// Makes a communicator of `pes`, in that order. It is collective as
    /// [`create_team`](Self::create_team) is.
    pub fn create_comm(&self, pes: &[usize], tag: u64) -> Result<Communicator<'_>> {
        let routine = routine!("Job::create_comm");
        let comm = comm::create(
            routine,
            &Vec::from_iter(pes.iter().map(|&it| number(it))),
            tag,
        )?;
        let (rank, size, _) = comm.facts(routine)?;
        Ok(Communicator {
            comm,
            rank: rank as usize,
            size: size as usize,
            job: PhantomData,
        })
    }
}

fn dest<T: Pod>(slice: &mut [T]) -> Dest<'_, false> {
    bytemuck::cast_slice_mut::<_, u8>(slice).into()
}

fn source<T: Pod>(slice: &[T]) -> Source<'_, false> {
    bytemuck::cast_slice::<_, u8>(slice).into()
}

impl Communicator<'_> {
    /// This PE's.
    pub fn rank(&self) -> usize {
        self.rank
    }

    /// How many members it has.
    pub fn size(&self) -> usize {
        self.size
    }

    fn copy<T: Pod>(
        &self,
        routine: Routine,
        (operation, root): (Operation, usize),
        to: &mut [T],
        from: &[T],
    ) -> Result<()> {
        self.comm.run(
            routine,
            (operation, number(root) as u32, Reduction::NONE),
            &[dest(to)],
            &[source(from)],
        )
    }

    /// Returns once all members have called it.
    pub fn barrier(&self) -> Result<()> {
        self.copy::<u8>(
            routine!("Communicator::barrier"),
            (Operation::Barrier, 0),
            &mut [],
            &[],
        )
    }

    /// Copies the root's `data` to every member's.
    pub fn broadcast<T: Pod>(&self, data: &mut [T], root: usize) -> Result<()> {
        self.copy(
            routine!("Communicator::broadcast"),
            (Operation::Broadcast, root),
            data,
            &[],
        )
    }

    /// Combines the members' `data`, element by element, into every member's.
    pub fn all_reduce<T: Pod, O: Operator<T>>(&self, _: O, data: &mut [T]) -> Result<()> {
        self.comm.run(
            routine!("Communicator::all_reduce"),
            (Operation::AllReduce, 0, reduction::<T, O>()),
            &[dest(data)],
            &[],
        )
    }

    /// The same, into the root's alone.
    pub fn reduce<T: Pod, O: Operator<T>>(&self, _: O, data: &mut [T], root: usize) -> Result<()> {
        let call = (Operation::Reduce, number(root) as u32, reduction::<T, O>());
        self.comm
            .run(routine!("Communicator::reduce"), call, &[dest(data)], &[])
    }

    /// `parts` has one for each member, and `own` gets the reduction of this member's.
    pub fn reduce_scatter<T: Pod, O: Operator<T>>(
        &self,
        _: O,
        own: &mut [T],
        parts: &[T],
    ) -> Result<()> {
        let call = (Operation::ReduceScatter, 0, reduction::<T, O>());
        self.comm.run(
            routine!("Communicator::reduce_scatter"),
            call,
            &[dest(own)],
            &[source(parts)],
        )
    }

    /// `all` gets every member's `own`, by rank.
    pub fn all_gather<T: Pod>(&self, all: &mut [T], own: &[T]) -> Result<()> {
        self.copy(
            routine!("Communicator::all_gather"),
            (Operation::AllGather, 0),
            all,
            own,
        )
    }

    /// The same on the root alone.
    pub fn gather<T: Pod>(&self, all: &mut [T], own: &[T], root: usize) -> Result<()> {
        self.copy(
            routine!("Communicator::gather"),
            (Operation::Gather, root),
            all,
            own,
        )
    }

    /// `own` gets this member's part of the root's `all`.
    pub fn scatter<T: Pod>(&self, own: &mut [T], all: &[T], root: usize) -> Result<()> {
        self.copy(
            routine!("Communicator::scatter"),
            (Operation::Scatter, root),
            own,
            all,
        )
    }

    /// Gives each member one of `sources`, and fills one of `dests` from each.
    pub fn all_to_all<T: Pod>(&self, dests: &mut [&mut [T]], sources: &[&[T]]) -> Result<()> {
        let (dests, sources) = (
            dests.iter_mut().map(|it| dest(it)),
            sources.iter().map(|it| source(it)),
        );
        let call = (Operation::AllToAll, 0, Reduction::NONE);
        self.comm.run(
            routine!("Communicator::all_to_all"),
            call,
            &Vec::from_iter(dests),
            &Vec::from_iter(sources),
        )
    }

    /// A long message waits for its receiver.
    pub fn send<T: Pod>(&self, data: &[T], rank: usize, tag: u32) -> Result<()> {
        self.comm.send_now(
            routine!("Communicator::send"),
            source(data),
            number(rank) as u32,
            tag,
        )
    }

    /// Receives a message of that length from `rank`, or from any member. Returns the sender.
    pub fn recv<T: Pod>(&self, data: &mut [T], rank: Option<usize>, tag: u32) -> Result<usize> {
        let rank = rank.map(|it| number(it) as u32);
        Ok(self
            .comm
            .receive_now(routine!("Communicator::recv"), dest(data), rank, tag)?
            as usize)
    }
}

impl Drop for Communicator<'_> {
    fn drop(&mut self) {
        // It fails only with the job.
        let _ = self.comm.destroy(routine!("the end of a Communicator"));
    }
}
