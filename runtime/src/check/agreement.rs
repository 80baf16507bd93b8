//! Before a collective, its members compare what they are about to do.

use std::fmt::Write;

use oxshmem_framework::Result;

use super::hash;
use crate::collectives::{Broadcast, Group};
use crate::failure::{Op, bail};
use crate::observe::{Collective, Event};
use crate::raw::collectives::Participants;

/// Different calls that a report shows.
const SIDES: usize = 6;

/// Collective. The first member reports a difference.
pub(super) fn check(
    op: Op,
    group: &Group<'_>,
    event: &Event,
    who: Participants,
    collective: Collective,
) -> Result<()> {
    // An argument that is wrong in itself says more than its being different.
    match collective {
        Collective::Free { block } | Collective::Reallocate { block, .. } => {
            op.find_block(block)?;
        }
        Collective::Broadcast {
            dest, source, root, ..
        } => {
            let nothing = Broadcast {
                dest,
                source,
                len: 0,
                fills_root: false,
            };
            // SAFETY: it moves no bytes and meets nobody.
            unsafe { group.broadcast(nothing, root) }?;
        }
        _ => {}
    }
    let own = Signature::of(op, event, who, collective);
    let [least, not_most] = group.least([hash(own), !hash(own)])?;
    if least == !not_most {
        return Ok(());
    }
    let report = compare(op, group, event, own)?;
    if who.place(op.world).is_some_and(|(_, index)| index > 0) {
        return op.wait_until(None, || None);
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

    fn of(op: Op, event: &Event, who: Participants, collective: Collective) -> Self {
        let mut routine = hash(std::mem::discriminant(&collective));
        let mut members = match who {
            Participants::Team(_) => 0,
            Participants::ActiveSet(set) => hash((set.start, set.log_stride, set.size)),
        };
        let offset = |block: *mut u8| op.find_block(block).map_or(0, |found| found.0 as u64);
        let (root, block, size) = match collective {
            Collective::Broadcast { len, root, .. } => (root, 0, len as u64),
            Collective::Collect { len, is_fixed, .. } => {
                routine ^= u64::from(is_fixed);
                (0, 0, if is_fixed { len as u64 } else { 0 })
            }
            Collective::Alltoall { blocks, .. } if !blocks.is_empty() => {
                let blocks = blocks.merged();
                (
                    0,
                    0,
                    hash((
                        blocks.len,
                        blocks.count,
                        blocks.dest_stride,
                        blocks.source_stride,
                    )),
                )
            }
            Collective::Reduce { count, .. } => {
                // Only the name tells the type and the operator.
                routine = hash(event.routine.name());
                (0, 0, count as u64)
            }
            Collective::Allocate { len, align } => (0, 0, hash((len, align))),
            Collective::Reallocate { block, len } => (0, offset(block), len as u64),
            Collective::Free { block } => (0, offset(block), 0),
            Collective::Split {
                start,
                stride,
                size,
            } => {
                members = hash((start, stride, size));
                (0, 0, 0)
            }
            Collective::Split2d { width } => (0, 0, width as u64),
            _ => (0, 0, 0),
        };
        Self([routine, members, root as u64, block, size])
    }
}

/// Collective: gives every member the report, with a line for each different call.
fn compare(op: Op, group: &Group<'_>, event: &Event, own: Signature) -> Result<String> {
    let (least, not_most) = (group.least(own.0)?, group.least(own.0.map(|part| !part))?);
    let differs = (0..least.len()).find(|&part| least[part] != !not_most[part]);
    let part = Signature::PARTS[differs.unwrap_or_default()];
    let mut report = format!("the PEs of this collective disagree about {part}");

    let pe = u64::from(op.world.pe);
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
        let call = group.share_text((pe == first).then(|| event.to_string()))?;
        let _ = write!(report, "\n  PE {first}{others}: {call}");
    }
    Ok(report)
}
