//! A call in words.

use oxshmem_framework::{AmoKind, Strided};

use super::event::{Event, Fetched, Together, What};
use crate::base::{Pes, Shape};
use crate::coll::{Collective, Operation};
use crate::rma::CtxHandle;
use crate::team::{Participants, TeamHandle, Teams};

impl Event {
    /// `routine(arguments) at file:line`. With the `teams`, it lists a team's members.
    pub fn describe(&self, teams: Option<&Teams>) -> String {
        let Self {
            routine,
            callers,
            what,
        } = self;
        let caller = callers.first();
        match what {
            What::Other => format!("{routine} at {caller}"),
            _ => format!(
                "{routine}({}) at {caller}",
                arguments(what, teams).join(", ")
            ),
        }
    }
}

fn arguments(what: &What, teams: Option<&Teams>) -> Vec<String> {
    let ctx = what.ctx().filter(|&ctx| ctx != CtxHandle::DEFAULT);
    let mut list = Vec::from_iter(ctx.map(|ctx| format!("ctx={:#x}", ctx.number())));
    match *what {
        What::Put(transfer) | What::Get(transfer) => {
            list.push(buffers(transfer.dest, transfer.source, transfer.shape));
            list.extend(
                transfer
                    .signal
                    .map(|(word, amo)| format!("sig_addr={word:#x}, signal={}", amo.operand)),
            );
        }
        What::Atomic(atomic) => {
            if let Fetched::Stored(result) = atomic.fetched {
                list.push(format!("fetch={result:#x}"));
            }
            list.push(format!("dest={:#x}", atomic.target));
            if atomic.amo.kind == AmoKind::CompareSwap {
                list.push(format!("cond={:#x}", atomic.amo.compare));
            }
            if atomic.amo.kind != AmoKind::Fetch {
                list.push(format!("value={:#x}", atomic.amo.operand));
            }
        }
        What::QuietPes(_, count) => list.push(format!("npes={count}")),
        What::Watch {
            variables,
            count,
            comparison,
            operand,
            size,
        } => {
            list.push(match count {
                1 => format!("ivar={variables:#x}"),
                _ => format!("ivars={variables:#x}, nelems={count} of {size} bytes"),
            });
            let name =
                ["EQ", "NE", "GT", "GE", "LT", "LE"].get((comparison as usize).wrapping_sub(1));
            list.push(name.map_or(format!("cmp={comparison}"), |name| {
                format!("SHMEM_CMP_{name}")
            }));
            list.extend(operand.map(|operand| operand.to_string()));
        }
        What::Lock(_, address, _) => list.push(format!("lock={address:#x}")),
        What::Together(who, together) => {
            match who {
                // Many routines imply it, so it goes unsaid.
                Participants::Team(TeamHandle::WORLD) => {}
                Participants::Team(team) => list.push(team_name(team, teams)),
                Participants::ActiveSet(set) => list.push(format!(
                    "PE_start={}, logPE_stride={}, PE_size={}, pSync={:#x}",
                    set.start, set.log_stride, set.size, set.sync
                )),
            }
            list.extend(arguments_together(together));
        }
        What::CreateContext { team, .. } | What::Query(team) => list.push(team_name(team, teams)),
        What::Pointer(address, pe) => list.push(format!("dest={address:#x}, pe={pe}")),
        What::Fence(_) | What::Quiet(_) | What::DestroyContext(_) | What::Other => {}
    }
    list.extend(what.route().map(|(_, pe)| format!("pe={pe}")));
    list
}

fn arguments_together(together: Together) -> Option<String> {
    Some(match together {
        Together::Move(Collective {
            dest,
            source,
            operation,
        }) => match operation {
            Operation::Reduce(count, ..) | Operation::ReduceScatter(count, _) => {
                format!("dest={dest:#x}, source={source:#x}, nelems={count}")
            }
            Operation::Broadcast { root, .. } => {
                format!("{}, root={root}", buffers(dest, source, operation.shape()))
            }
            _ => buffers(dest, source, operation.shape()),
        },
        Together::Allocate { len, align: 1 } => format!("bytes={len}"),
        Together::Allocate { len, align } => format!("alignment={align}, bytes={len}"),
        Together::Reallocate { block, len } => format!("ptr={block:#x}, bytes={len}"),
        Together::Free { block, .. } => format!("ptr={block:#x}"),
        Together::Split {
            start,
            stride,
            size,
        } => format!("start={start}, stride={stride}, size={size}"),
        Together::Split2d { width } => format!("xrange={width}"),
        _ => return None,
    })
}

fn buffers(dest: usize, source: usize, shape: Strided) -> String {
    let Strided {
        len,
        count,
        dest_stride,
        source_stride,
    } = shape.merged();
    let shape = match count {
        1 => format!("bytes={len}"),
        _ => format!("{count} blocks of {len} bytes, strides {dest_stride} and {source_stride}"),
    };
    format!("dest={dest:#x}, source={source:#x}, {shape}")
}

fn team_name(team: TeamHandle, teams: Option<&Teams>) -> String {
    match (team, teams.and_then(|teams| teams.find(team))) {
        (TeamHandle::WORLD, _) => "SHMEM_TEAM_WORLD".into(),
        (TeamHandle::SHARED, _) => "SHMEM_TEAM_SHARED".into(),
        (_, Some(found)) => format!("team={:#x} of {}", team.0, pes(found.group.members())),
        (_, None) => format!("team={:#x}", team.0),
    }
}

fn pes(members: &Pes) -> String {
    let mut list: Vec<_> = members.iter().take(4).map(|pe| pe.to_string()).collect();
    if members.size() > 4 {
        list[2] = "...".into();
        list[3] = members.at(members.size() - 1).to_string();
    }
    format!("PEs {{{}}}", list.join(", "))
}
