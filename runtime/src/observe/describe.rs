//! A call in words.

use std::fmt::{self, Display};

use oxshmem_framework::AmoKind;

use super::{Collective, Event, Fetched, What};
use crate::context::CtxHandle;
use crate::copy::Blocks;
use crate::raw::collectives::Participants;
use crate::team::{Members, TeamHandle};
use crate::world;

/// `routine(arguments) at file:line`.
impl Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.routine)?;
        if !matches!(self.what, What::Other) {
            write!(f, "({})", self.what.arguments().join(", "))?;
        }
        write!(f, " at {}", self.caller)
    }
}

impl What {
    fn arguments(&self) -> Vec<String> {
        let ctx = self.ctx().filter(|&ctx| ctx != CtxHandle::DEFAULT);
        let mut list = Vec::from_iter(ctx.map(|ctx| format!("ctx={:#x}", ctx.0)));
        match *self {
            Self::Put(transfer) | Self::Get(transfer) => {
                list.push(buffers(transfer.dest, transfer.source, transfer.blocks));
                list.extend(transfer.signal.map(|signal| {
                    format!("sig_addr={:p}, signal={}", signal.address, signal.value)
                }));
                list.push(format!("pe={}", transfer.pe));
            }
            Self::Atomic(atomic) => {
                if let Fetched::Stored(result) = atomic.fetched {
                    list.push(format!("fetch={result:p}"));
                }
                list.push(format!("dest={:p}", atomic.target));
                if atomic.amo.kind == AmoKind::CompareSwap {
                    list.push(format!("cond={:#x}", atomic.amo.compare));
                }
                if atomic.amo.kind != AmoKind::Fetch {
                    list.push(format!("value={:#x}", atomic.amo.operand));
                }
                list.push(format!("pe={}", atomic.pe));
            }
            Self::QuietPes(_, pes) => list.push(format!("npes={}", pes.len())),
            Self::Watch {
                variables,
                count,
                comparison,
                operand,
                size,
            } => {
                list.push(match count {
                    1 => format!("ivar={variables:p}"),
                    _ => format!("ivars={variables:p}, nelems={count} of {size} bytes"),
                });
                let names = ["EQ", "NE", "GT", "GE", "LT", "LE"];
                list.push(match names.get((comparison as usize).wrapping_sub(1)) {
                    Some(name) => format!("SHMEM_CMP_{name}"),
                    None => format!("cmp={comparison}"),
                });
                list.extend(operand.map(|operand| operand.to_string()));
            }
            Self::Lock(_, address) => list.push(format!("lock={address:p}")),
            Self::Collective(who, collective) => {
                list.extend(who.argument());
                list.extend(collective.arguments());
            }
            Self::CreateContext { team, .. } | Self::Query(team) => list.push(team_name(team)),
            Self::Pointer { address, pe } => list.push(format!("dest={address:p}, pe={pe}")),
            Self::Fence(_) | Self::Quiet(_) | Self::DestroyContext(_) | Self::Other => {}
        }
        list
    }
}

impl Participants {
    /// Many routines imply the world team, so it goes unsaid.
    fn argument(self) -> Option<String> {
        match self {
            Self::Team(TeamHandle::WORLD) => None,
            Self::Team(team) => Some(team_name(team)),
            Self::ActiveSet(set) => Some(format!(
                "PE_start={}, logPE_stride={}, PE_size={}, pSync={:p}",
                set.start, set.log_stride, set.size, set.sync
            )),
        }
    }
}

impl Collective {
    fn arguments(self) -> Option<String> {
        Some(match self {
            Self::Barrier | Self::Sync | Self::DestroyTeam | Self::Finalize => return None,
            Self::Broadcast {
                dest,
                source,
                len,
                root,
            } => {
                let buffers = buffers(dest, source, Blocks::contiguous(len));
                format!("{buffers}, root={root}")
            }
            Self::Collect {
                dest, source, len, ..
            } => buffers(dest, source, Blocks::contiguous(len)),
            Self::Alltoall {
                dest,
                source,
                blocks,
            } => buffers(dest, source, blocks),
            Self::Reduce {
                dest,
                source,
                count,
                ..
            } => format!("dest={dest:p}, source={source:p}, nelems={count}"),
            Self::Allocate { len, align: 1 } => format!("bytes={len}"),
            Self::Allocate { len, align } => format!("alignment={align}, bytes={len}"),
            Self::Reallocate { block, len } => format!("ptr={block:p}, bytes={len}"),
            Self::Free { block } => format!("ptr={block:p}"),
            Self::Split {
                start,
                stride,
                size,
            } => format!("start={start}, stride={stride}, size={size}"),
            Self::Split2d { width } => format!("xrange={width}"),
        })
    }
}

fn buffers(dest: *mut u8, source: *const u8, blocks: Blocks) -> String {
    let shape = match blocks.merged() {
        Blocks { len, count: 1, .. } => format!("bytes={len}"),
        Blocks {
            len,
            count,
            dest_stride,
            source_stride,
        } => format!("{count} blocks of {len} bytes, strides {dest_stride} and {source_stride}"),
    };
    format!("dest={dest:p}, source={source:p}, {shape}")
}

fn team_name(team: TeamHandle) -> String {
    let members = world::get().and_then(|world| Some(&world.teams.find(team)?.members));
    match (team, members) {
        (TeamHandle::WORLD, _) => "SHMEM_TEAM_WORLD".into(),
        (TeamHandle::SHARED, _) => "SHMEM_TEAM_SHARED".into(),
        (_, Some(members)) => format!("team={:#x} of {}", team.0, pes(members)),
        (_, None) => format!("team={:#x}", team.0),
    }
}

fn pes(members: &Members) -> String {
    let mut list: Vec<_> = members.iter().take(4).map(|pe| pe.to_string()).collect();
    if members.size() > 4 {
        list[2] = "...".into();
        list[3] = members.at(members.size() - 1).to_string();
    }
    format!("PEs {{{}}}", list.join(", "))
}
