//! Collectives on memory that the CPU cannot reach: a device's, or a neighbour's that is not mapped.
//! Each is puts and gets, which the caller puts between two barriers.

use super::call::Scan;
use super::combine::{Reduction, Scratch};
use super::flat::Flat;
use crate::base::Result;
use crate::memory::{Local, Queues, Symmetric};

/// Bytes that a member combines at a time.
const CHUNK: usize = 1 << 20;
/// A smaller share is not worth a member's transfers.
const LEAST_SHARE: usize = 16 << 10;

/// Puts `source` in every member's `block`. It starts after this one, so that all do not turn to the
/// same at once.
pub(super) fn spread(group: &Flat, block: Symmetric<'_>, source: Local<'_>) -> Result<()> {
    let mut ranks = (group.rank + 1..group.members.size()).chain(0..=group.rank);
    ranks.try_for_each(|rank| group.context().put(block, source, group.members.at(rank)))
}

/// A reduction, or a scan. Each member combines one share of the elements for all, on its CPU, and
/// nobody else touches that share, so `dest` may be `source`.
pub(super) fn reduce(
    group: &Flat,
    [dest, source]: [Symmetric<'_>; 2],
    how: Reduction,
    scan: Option<Scan>,
) -> Result<()> {
    let (context, len) = (group.context(), dest.len());
    let share = len
        .div_ceil(group.members.size() as usize)
        .next_multiple_of(LEAST_SHARE);
    let start = len.min(share * group.rank as usize);
    let end = len.min(start + share);
    let [mut total, mut next] = [(); 2].map(|()| Scratch::new(CHUNK.min(end - start)));
    for offset in (start..end).step_by(CHUNK) {
        let len = CHUNK.min(end - offset);
        let (dest, total, next) = (dest.part(offset, len), total.first(len), next.first(len));
        Queues::default().zero(total.into())?;
        for (rank, pe) in group.members.iter().enumerate() {
            context.get(next.into(), source.part(offset, len), pe)?;
            if scan == Some(Scan::Exclusive) {
                context.put(dest, total.into(), pe)?;
            }
            match rank {
                0 => total.copy_from(next.read_only()),
                _ => how.combine(total, total.read_only(), next.read_only()),
            }
            if scan == Some(Scan::Inclusive) {
                context.put(dest, total.into(), pe)?;
            }
        }
        if scan.is_none() {
            spread(group, dest, total.into())?;
        }
    }
    Ok(())
}
