//! Long calls on device buffers, which pass through a space on the members' devices.
//!
//! Members meet on the host, and no kernel waits for another. So several can share a device without
//! taking turns at it, and one's death leaves nothing running.

use std::sync::Arc;

use super::algorithms::piece;
use super::call::{Buffers, Call, Operation};
use super::rounds::Rounds;
use crate::base::{Cause, Result, Unused};
use crate::coll::{self, Collective, Group};
use crate::memory::{Arena, Kind, Memory, Symmetric};
use crate::team;

/// The least that each member's two slots can have.
const LEAST_SLOTS: usize = 8 << 10;

#[derive(Default)]
pub(super) enum Staging {
    #[default]
    Untried,
    /// The members cannot map each other's memory, or one has too little.
    Unavailable,
    Ready(u64),
    /// This member's own part, which others may still have mapped.
    Left(#[allow(dead_code, reason = "it keeps the memory")] Vec<Arc<Arena>>),
}

impl Staging {
    /// Collective the first time.
    pub fn arena(&mut self, group: &Group, kind: &Kind) -> Result<Option<u64>> {
        if let Self::Untried = self {
            *self = Self::Unavailable;
            if !team::is_far(group) {
                self.open(group, kind)?;
            }
        }
        Ok(match *self {
            Self::Ready(arena) => Some(arena),
            _ => None,
        })
    }

    fn open(&mut self, group: &Group, kind: &Kind) -> Result<()> {
        let memory = group.memory();
        let len = (memory.job.params.comm_device_buffer.get() as usize)
            .max(LEAST_SLOTS * group.size() as usize);
        let arena = match team::create_space(group, memory.new_segment(kind, len).map(Into::into)) {
            Err(error) if matches!(error.cause(), Cause::Cancelled | Cause::TimedOut) => {
                return Err(error);
            }
            Err(error) => {
                memory
                    .job
                    .launcher
                    .link
                    .warn(&format!("device buffers pass through the host: {error}"));
                return Ok(());
            }
            Ok(arena) => arena,
        };
        *self = Self::Ready(arena);
        if group.least([memory.arena(arena).is_some_and(Arena::maps_all).into()])? == [0] {
            *self = Self::Unavailable;
            // SAFETY: it has just been made, and nobody has been told of it.
            team::destroy_space(group, arena, Ok(()), unsafe { Unused::vouch() })?;
        }
        Ok(())
    }

    /// Unmaps the other members' memory.
    pub fn leave(&mut self, memory: &Memory, unused: Unused) {
        if let Self::Ready(arena) = *self {
            *self = Self::Left(memory.remove_spaces(Some(arena), unused));
        }
    }
}

/// Copies a piece at a time to `stage`, where the team's components reduce it.
pub(super) fn reduce(
    rounds: &Rounds<'_>,
    group: &Group,
    stage: Symmetric<'_>,
    call: &Call<'_>,
    buffers: &Buffers<'_>,
    longest: usize,
) -> Result<()> {
    let (rank, how) = (group.rank() as usize, call.how);
    let run = |dest: Symmetric<'_>, operation| {
        group.run(
            &Collective {
                dest: dest.address(),
                source: stage.address(),
                operation,
            },
            &[],
        )
    };
    if call.operation != Operation::ReduceScatter {
        let wants = call.operation == Operation::AllReduce || call.root == group.rank();
        return buffers
            .own
            .pieces(stage.len() / 256 * 256)
            .try_for_each(|(_, piece)| {
                let staged = stage.part(0, piece.len());
                rounds.copy(staged.own(), piece)?;
                run(
                    staged,
                    coll::Operation::Reduce(piece.len() / how.size(), how, None),
                )?;
                if wants {
                    rounds.copy(piece, staged.own())
                } else {
                    Ok(())
                }
            });
    }
    let most = stage.len() / group.size() as usize / 256 * 256;
    (0..longest).step_by(most).try_for_each(|offset| {
        // Where a member's share is shorter, what lay there is reduced too, and not used.
        let len = most.min(longest - offset);
        let block = |rank: usize, used: usize| stage.part(rank * len, len).own().part(0, used);
        for (rank, &source) in buffers.sources.iter().enumerate() {
            let source = piece(source, offset, len);
            rounds.copy(block(rank, source.len()), source)?;
        }
        run(
            stage.part(rank * len, len),
            coll::Operation::ReduceScatter(len / how.size(), how),
        )?;
        let dest = piece(buffers.dests[0], offset, len);
        rounds.copy(dest, block(rank, dest.len()))
    })
}
