//! How PEs that have no team in common meet, with the help of no other PE.
//!
//! Each takes one of a few sync arrays of its own, and shows beside it a key that all have derived.
//! It looks for the same key on the few members that it will signal.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use bytemuck::bytes_of_mut;

use crate::base::{Pes, Result, bail, hash};
use crate::coll::{Common, Group};
use crate::memory::control::{MEETING_KEYS, MEETING_SYNCS, MEETINGS};

/// In place of a key: the array is still in use, or a failed meeting may have left it dirty.
const CLOSED: u64 = 1;

/// Runs `body` on a group of `members`, each of which calls this with the same `tag`.
pub(super) fn with_group<T>(
    all: &Arc<Common>,
    members: &Pes,
    tag: u64,
    body: impl FnOnce(&Group) -> Result<T>,
) -> Result<T> {
    let (context, memory) = (&all.context, &all.context.memory);
    let Some(rank) = members.rank_of(memory.job.pe) else {
        bail!(
            Argument,
            "this PE, {}, is not among the members",
            memory.job.pe
        );
    };
    let key = members
        .iter()
        .fold(hash((tag, CLOSED)), |key, pe| hash((key, pe)))
        | 2;
    let field = memory.field(MEETING_KEYS);
    let keys = field.own().view::<[AtomicU64; MEETINGS]>();
    if keys.iter().any(|shown| shown.load(Relaxed) == key) {
        bail!(
            State,
            "another thread is making a team of these PEs with this tag: give each its own"
        );
    }
    let Some(own) = keys
        .iter()
        .position(|it| it.compare_exchange(0, key, Acquire, Relaxed).is_ok())
    else {
        bail!(
            State,
            "this PE is making {MEETINGS} teams in this way already"
        );
    };
    let (syncs, context, pes) = (
        memory.field(MEETING_SYNCS).address(),
        context.clone(),
        members.clone(),
    );
    let sync = move |index| syncs + index * (MEETING_SYNCS.1 / MEETINGS);
    let find = move |other| {
        let (pe, mut shown, field) = (
            pes.at(other),
            [0u64; MEETINGS],
            context.memory.field(MEETING_KEYS),
        );
        let mut look = || {
            context.get(bytes_of_mut(&mut shown).into(), field, pe)?;
            Ok(shown.iter().position(|&it| it == key).map(sync))
        };
        if other == rank {
            Ok(sync(own))
        } else {
            context.waits.until(Some(pe), || look().transpose())
        }
    };
    let met = Group::on_sync_arrays(all, members.clone(), rank, Box::new(find)).and_then(|group| {
        let value = body(&group)?;
        group.sync().map(|()| (group, value))
    });
    // After that barrier nobody looks for the key. After a second, nobody who comes back with the
    // same tag can find it.
    keys[own].store(CLOSED, Release);
    let (group, value) = met?;
    group.sync()?;
    keys[own].store(0, Release);
    Ok(value)
}
