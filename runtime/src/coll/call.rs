//! A collective that moves data, as the program called it, and how it becomes a component's call.

use oxshmem_framework::{self as framework, Call, Operand, Reduction, Strided};

use super::Group;
use crate::base::{Result, Shape, bail};
use crate::memory::{Memory, Queues, Symmetric};

#[derive(Clone, Copy, PartialEq)]
pub enum Scan {
    Inclusive,
    Exclusive,
}

/// Nothing in it has been checked.
#[derive(Clone, Copy)]
pub struct Collective {
    pub dest: usize,
    pub source: usize,
    pub operation: Operation,
}

/// Lengths are in bytes, and are one member's share.
#[derive(Clone, Copy)]
pub enum Operation {
    /// The root's own `dest` gets the data too in a team, but not in an active set.
    Broadcast {
        len: usize,
        root: i32,
        fills_root: bool,
    },
    /// Members may differ in the length.
    Collect(usize),
    /// The same where each knows all the lengths, which are in a table.
    Collectv {
        len: usize,
        total: usize,
    },
    Fcollect(usize),
    /// What goes to one member. The blocks of the next follow on.
    Alltoall(Strided),
    /// How far this member's blocks reach in each buffer. A table says where they are.
    Alltoallv {
        dest_len: usize,
        source_len: usize,
    },
    /// So many elements. For a scan the operator is a sum, so that zero bytes are its identity.
    Reduce(usize, Reduction, Option<Scan>),
    /// So many elements for each member.
    ReduceScatter(usize, Reduction),
}

impl Operation {
    /// What each member gives, or in an exchange or a reduce-scatter gives each other.
    #[inline(always)]
    pub fn shape(self) -> Strided {
        match self {
            Self::Broadcast { len, .. }
            | Self::Collect(len)
            | Self::Collectv { len, .. }
            | Self::Fcollect(len)
            | Self::Alltoallv {
                source_len: len, ..
            } => Strided::contiguous(len),
            Self::Alltoall(shape) => shape,
            Self::Reduce(count, how, _) | Self::ReduceScatter(count, how) => {
                Strided::contiguous(count.saturating_mul(how.size()))
            }
        }
    }
}

impl Collective {
    /// The address and length of what the member of `rank` has written, and then of what it has read.
    /// Of a collect's `dest`, only its own share is known.
    #[inline(always)]
    pub(crate) fn ranges(&self, size: u32, rank: u32) -> [(usize, usize); 2] {
        let (len, size) = (self.operation.shape().len, size as usize);
        let lens = match self.operation {
            Operation::Broadcast {
                root, fills_root, ..
            } if root == rank as i32 => [len * usize::from(fills_root), len],
            Operation::Broadcast { .. } => [len, 0],
            Operation::Fcollect(_) => [len.saturating_mul(size), len],
            Operation::Collectv {
                total: dest_len, ..
            }
            | Operation::Alltoallv { dest_len, .. } => [dest_len, len],
            Operation::ReduceScatter(..) => [len, len.saturating_mul(size)],
            Operation::Alltoall(shape) => {
                let whole = Strided {
                    count: shape.count.saturating_mul(size),
                    ..shape
                };
                return [
                    whole.range(self.dest, shape.dest_stride),
                    whole.range(self.source, shape.source_stride),
                ];
            }
            _ => [len, len],
        };
        [(self.dest, lens[0]), (self.source, lens[1])]
    }

    /// Checks the buffers, and gives `run` the call, unless there is nothing to do.
    #[inline(always)]
    pub(super) fn with_operands(
        &self,
        group: &Group,
        table: &[usize],
        run: impl FnOnce(&Call<'_>) -> Result<()>,
    ) -> Result<()> {
        use framework::Operation as Kind;
        let memory = group.memory();
        let [dest, source] = self.ranges(group.size(), group.rank());
        let (operation, reduction) = match self.operation {
            Operation::Collect(_) | Operation::Collectv { .. } | Operation::Alltoallv { .. } => {
                return self.unevenly(group, [dest, source], table, run);
            }
            _ if dest.1 == 0 && source.1 == 0 => return Ok(()),
            Operation::Broadcast {
                len,
                root,
                fills_root,
            } => {
                let dest = memory.dest(self.dest, len)?.operand();
                // Only the root's has to be valid, unless it is on a device.
                let source = match memory.find(self.source, len) {
                    Some(source) => source.operand(),
                    None if source.1 == 0 => dest,
                    None => memory.source(self.source, len)?.operand(),
                };
                return run(&Call {
                    root: root as u32,
                    skips_root: !fills_root,
                    ..Call::new(Kind::BROADCAST, dest, source)
                });
            }
            Operation::Fcollect(_) => (Kind::GATHER, Reduction::NONE),
            Operation::Alltoall(_) => (Kind::ALLTOALL, Reduction::NONE),
            Operation::Reduce(_, how, None) => (Kind::REDUCE, how),
            Operation::Reduce(_, how, Some(Scan::Inclusive)) => (Kind::INCLUSIVE_SCAN, how),
            Operation::Reduce(_, how, Some(Scan::Exclusive)) => (Kind::EXCLUSIVE_SCAN, how),
            Operation::ReduceScatter(_, how) => {
                let (offset, own) = (
                    dest.0.wrapping_sub(source.0),
                    (group.rank() as usize).wrapping_mul(dest.1),
                );
                if offset != own && (offset < source.1 || offset.wrapping_neg() < dest.1) {
                    bail!("dest overlaps source, and is not this PE's own block of it");
                }
                (Kind::REDUCE_SCATTER, how)
            }
        };
        let (dest, source) = (
            memory.dest(dest.0, dest.1)?,
            memory.source(source.0, source.1)?,
        );
        let shape = if let Operation::Alltoall(shape) = &self.operation {
            Some(shape)
        } else {
            None
        };
        run(&Call {
            reduction,
            shape,
            ..Call::new(operation, dest.operand(), source.operand())
        })
    }

    /// A member with nothing to give or to get need not have that buffer, so only `dest` may decide
    /// between components.
    #[inline(never)]
    fn unevenly(
        &self,
        group: &Group,
        [dest, source]: [(usize, usize); 2],
        table: &[usize],
        run: impl FnOnce(&Call<'_>) -> Result<()>,
    ) -> Result<()> {
        let (memory, table) = (group.memory(), table.into());
        let room = room_at(memory, dest)?;
        let source = (source.1 > 0)
            .then(|| memory.source(source.0, source.1))
            .transpose()?;
        let mut copy = Vec::new();
        let source = match source {
            None => Operand::from(framework::Span::from(&[][..])),
            Some(source) if source.arena().is_on_host || !room.is_on_host() => source.operand(),
            Some(source) => {
                copy.resize(source.len(), 0);
                Queues::default().copy(copy.as_mut_slice().into(), source.own())?;
                framework::Span::from(&copy[..]).into()
            }
        };
        let call = |operation, dest| Call {
            table,
            ..Call::new(operation, dest, source)
        };
        match self.operation {
            Operation::Collectv { total: 0, .. } => Ok(()),
            Operation::Collectv { total, .. } => {
                run(&call(framework::Operation::GATHER, room.part(0..total)))
            }
            Operation::Alltoallv { .. } => {
                group.exchange_unevenly(&call(framework::Operation::ALLTOALLV, room))
            }
            _ => run(&call(framework::Operation::COLLECT, room)),
        }
    }
}

/// All the symmetric memory from `address` on, of which `len` bytes are needed.
fn room_at(memory: &Memory, (address, len): (usize, usize)) -> Result<Operand<'_>> {
    let first = match len {
        0 => memory.dest(address, 1).ok(),
        _ => Some(memory.dest(address, len)?),
    };
    let nothing =
        || Symmetric::within(&memory.control, 0, 0).expect("the control arena is not empty");
    Ok(first
        .map_or_else(nothing, |first| memory.rest_from(first))
        .operand())
}
