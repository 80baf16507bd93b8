//! Before a collective, its members compare what they are about to do.

use std::fmt::Write;
use std::mem::discriminant;

use crate::base::{Result, Shape, bail, hash};
use crate::coll::{Group, Operation};
use crate::memory::HEAP;
use crate::observe::event::{Event, Together};
use crate::team::Participants;
use crate::world::World;

/// Different calls that a report shows.
const SIDES: usize = 6;

/// Collective. The first member reports a difference.
pub(super) fn check(
    world: &World,
    group: &Group,
    event: &Event,
    who: Participants,
    together: Together,
) -> Result<()> {
    let own = Signature::of(world, group, event, who, together)?;
    let [least, not_most] = group.least([hash(own), !hash(own)])?;
    if least == !not_most {
        return Ok(());
    }
    let report = compare(world, group, event, own)?;
    if group.rank() > 0 {
        return world.waits.until(None, || None);
    }
    bail!("{report}")
}

/// What the members must have in common, in the order of [`Signature::PARTS`].
#[derive(Clone, Copy, Hash)]
struct Signature([u64; 5]);

impl Signature {
    const PARTS: [&str; 5] = [
        "the routine, or the order of their calls",
        "which PEs take part",
        "the root",
        "the block",
        "the size",
    ];

    /// It fails for an argument that is wrong in itself, which says more than its being different.
    fn of(
        world: &World,
        group: &Group,
        event: &Event,
        who: Participants,
        together: Together,
    ) -> Result<Self> {
        let mut routine = hash(discriminant(&together));
        let mut members = match who {
            Participants::Team(_) => 0,
            Participants::ActiveSet(set) => hash((set.start, set.log_stride, set.size)),
        };
        let place = |id, block: usize| {
            let arena = world.memory.arena(id).unwrap_or(&world.memory.heap);
            world
                .memory
                .block_len(arena, block)
                .map(|_| hash((id, block - arena.base())))
        };
        let (mut root, mut block, mut size) = (0, 0, 0);
        match together {
            Together::Move(call) => {
                group.check(&call)?;
                let shape = call.operation.shape().merged();
                routine ^= hash((discriminant(&call.operation), 1));
                if shape.total() > 0
                    && !matches!(
                        call.operation,
                        Operation::Collect(_)
                            | Operation::Collectv { .. }
                            | Operation::Alltoallv { .. }
                    )
                {
                    size = hash((
                        shape.len,
                        shape.count,
                        shape.dest_stride,
                        shape.source_stride,
                    ));
                }
                match call.operation {
                    Operation::Broadcast { root: given, .. } => root = given as u64,
                    // Only the name tells the type and the operator.
                    Operation::Reduce(..) | Operation::ReduceScatter(..) => {
                        routine = hash(event.routine.name())
                    }
                    Operation::Collectv { total, .. } => size = total as u64,
                    _ => {}
                }
            }
            Together::Allocate { len, align } => size = hash((len, align)),
            Together::Reallocate { block: old, len } => {
                (block, size) = (place(HEAP, old)?, len as u64)
            }
            Together::Free { arena, block: old } => block = place(arena, old)?,
            Together::Split {
                start,
                stride,
                size,
            } => members = hash((start, stride, size)),
            Together::Split2d { width } => size = width as u64,
            _ => {}
        }
        Ok(Self([routine, members, root, block, size]))
    }
}

/// Collective: gives every member the report, with a line for each different call.
fn compare(world: &World, group: &Group, event: &Event, own: Signature) -> Result<String> {
    let (least, not_most) = (group.least(own.0)?, group.least(own.0.map(|part| !part))?);
    let differs = (0..least.len()).find(|&part| least[part] != !not_most[part]);
    let part = Signature::PARTS[differs.unwrap_or_default()];
    let mut report = format!("the PEs of this collective disagree about {part}");

    let pe = u64::from(world.job.pe);
    let only_if = |holds: bool, value: u64| if holds { value } else { u64::MAX };
    let mut is_shown = false;
    for side in 0..=SIDES {
        let [first] = group.least([only_if(!is_shown, pe)])?;
        if first == u64::MAX {
            break;
        }
        if side == SIDES {
            let _ = write!(report, "\n  and others, from PE {first} on");
            break;
        }
        let [signature] = group.least([only_if(pe == first, hash(own))])?;
        let is_alike = signature == hash(own);
        is_shown |= is_alike;
        let [second, not_last] =
            group.least([only_if(is_alike && pe != first, pe), only_if(is_alike, !pe)])?;
        let others = match !not_last {
            last if last == first => String::new(),
            last if last == second => format!(" (and PE {last})"),
            last => format!(" (and PE {second}, and more up to PE {last})"),
        };
        let call = group.share_text((pe == first).then(|| event.describe(Some(&world.teams))))?;
        let _ = write!(report, "\n  PE {first}{others}: {call}");
    }
    Ok(report)
}
