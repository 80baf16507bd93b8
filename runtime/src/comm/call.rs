//! A communicator's collective as the program called it, and the choice of a way to do it.

use std::sync::Arc;

use oxshmem_framework::Reduction;

use super::intent::Agreement;
use super::layout::Inbox;
use super::rounds::{Rounds, nothing};
use super::{Communicator, Turn, device};
use crate::base::{Result, bail, lock};
use crate::coll::{self, Collective, Group};
use crate::memory::{Local, Placed};

/// Below this a copy costs less than the meeting that doing without it takes.
pub(super) const LEAST_IN_PLACE: usize = 32 << 10;

/// What a call does with its destinations and sources. Where there is one for each member, one buffer
/// may stand for equal parts of itself.
#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(u32)]
pub enum Operation {
    /// It has neither.
    Barrier,
    /// One destination, which the root reads.
    Broadcast,
    /// One destination, which is also read.
    AllReduce,
    /// The same, but only the root's is written.
    Reduce,
    /// One destination, and a source for each member.
    ReduceScatter,
    /// A destination for each member, and one source.
    AllGather,
    /// The same, but only the root has destinations.
    Gather,
    /// One destination, and on the root a source for each member.
    Scatter,
    /// Both for each member.
    AllToAll,
}

impl Operation {
    /// By number, with their names.
    pub const ALL: [(Self, &str); 9] = [
        (Self::Barrier, "barrier"),
        (Self::Broadcast, "broadcast"),
        (Self::AllReduce, "all_reduce"),
        (Self::Reduce, "reduce"),
        (Self::ReduceScatter, "reduce_scatter"),
        (Self::AllGather, "all_gather"),
        (Self::Gather, "gather"),
        (Self::Scatter, "scatter"),
        (Self::AllToAll, "all_to_all"),
    ];

    pub(super) fn reduces(self) -> bool {
        matches!(self, Self::AllReduce | Self::Reduce | Self::ReduceScatter)
    }
}

pub(crate) struct Call<'a> {
    pub operation: Operation,
    /// 0 if there is none.
    pub root: u32,
    pub how: Reduction,
    pub dests: Vec<Placed<'a>>,
    pub sources: Vec<Placed<'a>>,
}

/// A call's buffers, once they have been checked.
pub(super) struct Buffers<'a> {
    /// That of a broadcast or a reduction.
    pub own: Local<'a>,
    /// By rank, unless the call has only that one.
    pub dests: Vec<Local<'a>>,
    pub sources: Vec<Local<'a>>,
}

impl Buffers<'_> {
    pub fn all(&self) -> impl Iterator<Item = Local<'_>> + Clone {
        self.dests
            .iter()
            .chain(&self.sources)
            .chain([&self.own])
            .copied()
            .filter(|it| it.len() > 0)
    }
}

fn one<'a>(given: &'a [Placed<'_>]) -> Result<Local<'a>> {
    match given {
        [only] => Ok(only.local()),
        _ => bail!(
            Argument,
            "it takes one buffer there, and was given {}",
            given.len()
        ),
    }
}

fn each<'a>(given: &'a [Placed<'_>], size: usize) -> Result<Vec<Local<'a>>> {
    match given {
        _ if given.len() == size => Ok(given.iter().map(Placed::local).collect()),
        [only] if only.local().len().is_multiple_of(size) => {
            let len = only.local().len() / size;
            Ok((0..size)
                .map(|rank| only.local().part(rank * len, len))
                .collect())
        }
        [only] => bail!(
            Argument,
            "{} bytes cannot be shared evenly among {size} ranks",
            only.local().len()
        ),
        _ => bail!(
            Argument,
            "it takes a buffer for each of {size} ranks, and was given {}",
            given.len()
        ),
    }
}

impl Call<'_> {
    fn buffers(&self, comm: &Communicator) -> Result<Buffers<'_>> {
        let (size, root) = (comm.size() as usize, comm.check_rank(self.root)?);
        let (dests, sources) = (&self.dests[..], &self.sources[..]);
        let at_root = |given| {
            if root == comm.rank {
                each(given, size)
            } else {
                Ok(vec![nothing(); size])
            }
        };
        let for_root = |only| {
            Vec::from_iter((0..comm.size()).map(|rank| if rank == root { only } else { nothing() }))
        };
        let (own, dests, sources) = match self.operation {
            Operation::Barrier => (nothing(), vec![], vec![]),
            Operation::Broadcast | Operation::AllReduce | Operation::Reduce => {
                (one(dests)?, vec![], vec![])
            }
            Operation::ReduceScatter => (nothing(), vec![one(dests)?; size], each(sources, size)?),
            Operation::AllGather => (nothing(), each(dests, size)?, vec![one(sources)?; size]),
            Operation::Gather => (nothing(), at_root(dests)?, for_root(one(sources)?)),
            Operation::Scatter => (nothing(), for_root(one(dests)?), at_root(sources)?),
            Operation::AllToAll => (nothing(), each(dests, size)?, each(sources, size)?),
        };
        let buffers = Buffers {
            own,
            dests,
            sources,
        };
        let is_ragged =
            |it: &Local<'_>| self.operation.reduces() && !it.len().is_multiple_of(self.how.size());
        if let Some(len) = buffers.all().find(is_ragged).map(Local::len) {
            bail!(
                Argument,
                "{len} bytes are not a whole number of elements of {}",
                self.how.size()
            );
        }
        Ok(buffers)
    }

    /// The same call for the team's components, which take symmetric buffers as they are.
    pub(super) fn on_team(&self, buffers: &Buffers<'_>) -> Option<Collective> {
        let (dest, source) = (
            buffers.dests.first().unwrap_or(&buffers.own),
            buffers.sources.first().unwrap_or(&buffers.own),
        );
        let (len, count) = (dest.len(), dest.len() / self.how.size().max(1));
        let is_one_run = || {
            let mut each = buffers.sources.iter().zip(0..);
            each.all(|(it, rank)| (it.address(), it.len()) == (source.address() + rank * len, len))
        };
        let overlaps = || {
            dest.address() < source.address() + len * buffers.sources.len()
                && source.address() < dest.address() + len
        };
        let operation = match self.operation {
            _ if len < LEAST_IN_PLACE => return None,
            Operation::Broadcast => coll::Operation::Broadcast {
                len,
                root: self.root as i32,
                fills_root: true,
            },
            Operation::AllReduce => coll::Operation::Reduce(count, self.how, None),
            Operation::ReduceScatter if is_one_run() && !overlaps() => {
                coll::Operation::ReduceScatter(count, self.how)
            }
            _ => return None,
        };
        Some(Collective {
            dest: dest.address(),
            source: source.address(),
            operation,
        })
    }
}

impl Communicator {
    /// `group` is its team's. After an error in the arguments, or members that differ, it can be used again.
    pub fn run(self: &Arc<Self>, group: &Group, call: &Call<'_>) -> Result<()> {
        let buffers = call.buffers(self)?;
        let Turn { rounds, staging } = &mut *lock(&self.turn);
        self.check()?;
        self.fatally(|| {
            let mut rounds = Rounds::new(self, rounds);
            let agreement = match Agreement::reach(&mut rounds, call, &buffers)? {
                Ok(agreement) => agreement,
                Err(difference) => return Ok(Err(difference)),
            };
            if let Some(collective) = agreement.on_team {
                return group.run(&collective, &[]).map(Ok);
            }
            let kind = || {
                call.dests
                    .iter()
                    .chain(&call.sources)
                    .find_map(Placed::device_kind)
            };
            if let Some(kind) = agreement.is_on_devices.then(kind).flatten()
                && let Some(arena) = staging.arena(group, &kind)?
            {
                if call.operation.reduces() {
                    return device::reduce(
                        &rounds,
                        group,
                        self.whole(arena),
                        call,
                        &buffers,
                        agreement.longest,
                    )
                    .map(Ok);
                }
                rounds.inbox = Inbox::new(self.whole(arena), self.size());
            }
            match call.operation {
                Operation::Barrier => Ok(()),
                Operation::Broadcast => rounds.broadcast(buffers.own, call.root),
                Operation::AllReduce => rounds.reduce(buffers.own, call.how, None),
                Operation::Reduce => rounds.reduce(buffers.own, call.how, Some(call.root)),
                Operation::ReduceScatter => {
                    rounds.reduce_scatter(&buffers, call.how, agreement.longest)
                }
                _ => rounds.exchange(&buffers, &agreement),
            }
            .map(Ok)
        })?
    }
}
