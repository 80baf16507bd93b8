//! Slots hold teams' storage. The members of a team need not have the same one, but its collectives
//! are quickest if they do.

use std::ops::Range;
use std::sync::Mutex;

use crate::base::{Pes, Result, lock};
use crate::coll::{Group, Slots};
use crate::memory::Memory;

/// Tries for a slot that is free on all members. After the last, each keeps the one that it has.
const ROUNDS: u32 = 3;

#[derive(Clone, Copy, Default)]
pub(super) struct Slot {
    pub number: usize,
    pub reuses: usize,
    is_taken: bool,
}

/// This PE's slots.
pub(super) struct SlotTable {
    pub numbers: Range<usize>,
    /// As many as have ever been looked at, and one before which all are taken.
    state: Mutex<(Vec<Slot>, usize)>,
}

/// What a split comes to on one PE of the parent.
pub(super) enum Placement {
    /// Some member has no slot free.
    Refused,
    NotAMember,
    Placed(Slot, Slots),
}

impl SlotTable {
    pub fn new(numbers: Range<usize>) -> Self {
        Self {
            numbers,
            state: Mutex::default(),
        }
    }

    /// Takes the first free slot from `from` on, going round the end.
    pub fn claim(&self, from: usize) -> Option<Slot> {
        let ((list, first_free), limit) = (&mut *lock(&self.state), self.numbers.len());
        let from = from
            .saturating_sub(self.numbers.start)
            .clamp(*first_free, limit);
        let mut indices = (from..limit).chain(*first_free..from);
        let index = indices.find(|&index| list.get(index).is_none_or(|slot| !slot.is_taken))?;
        if from == *first_free || index < from {
            *first_free = index + 1;
        }
        list.resize(list.len().max(index + 1), Slot::default());
        (list[index].number, list[index].is_taken) = (self.numbers.start + index, true);
        Some(list[index])
    }

    /// Frees a slot, which a team `has_had` or not.
    pub fn release(&self, number: usize, has_had: bool) {
        let ((list, first_free), index) = (&mut *lock(&self.state), number - self.numbers.start);
        list[index].is_taken = false;
        list[index].reuses += usize::from(has_had);
        *first_free = index.min(*first_free);
    }

    /// The same as [`claim`](Self::claim), with the ring buffers that `members` need.
    fn claim_for(&self, from: usize, memory: &Memory, members: &Pes) -> Option<Slot> {
        let slot = self.claim(from)?;
        if !memory.are_near(members)
            && let Err(error) = memory.ring(slot.number, 0)
        {
            memory.job.launcher.warn_alone(&error.to_string());
            self.release(slot.number, false);
            return None;
        }
        Some(slot)
    }

    /// Takes a slot on each of `members`. Collective over `parent`.
    pub fn place(&self, parent: &Group, members: &Pes) -> Result<Placement> {
        let is_member = members.rank_of(parent.memory().job.pe).is_some();
        let (mut from, mut round) = (0, 1);
        loop {
            // Claiming before agreeing keeps another thread's split off the same slot.
            let claim = is_member.then(|| self.claim_for(from, parent.memory(), members));
            let (lowest, highest) = match claim {
                None => (u64::MAX, 0),
                Some(None) => (u64::MAX, u64::MAX),
                Some(Some(own)) => (own.number as u64, own.number as u64),
            };
            let [lowest, not_highest] = parent.least([lowest, !highest])?;
            let (claim, highest) = (claim.flatten(), !not_highest);
            if highest != u64::MAX && (lowest == highest || round == ROUNDS) {
                let slots = match lowest == highest {
                    true => Slots::Same(lowest as usize),
                    false => gather(parent, members, claim)?,
                };
                return Ok(claim.map_or(Placement::NotAMember, |own| Placement::Placed(own, slots)));
            }
            claim.inspect(|own| self.release(own.number, false));
            if highest == u64::MAX {
                return Ok(Placement::Refused);
            }
            (from, round) = (highest as usize, round + 1);
        }
    }
}

/// The slot of each of `members`. Collective over `parent`, by reductions, which need no buffer.
fn gather(parent: &Group, members: &Pes, own: Option<Slot>) -> Result<Slots> {
    let mut all = vec![u64::MAX; parent.members().size() as usize];
    all[parent.rank() as usize] = own.map_or(u64::MAX, |own| own.number as u64);
    parent.least_of(&mut all)?;
    let ranks = members.iter().filter_map(|pe| parent.members().rank_of(pe));
    let slots = Vec::from_iter(ranks.map(|rank| all[rank as usize]));
    Ok(match slots.iter().all(|&slot| slot == slots[0]) {
        true => Slots::Same(slots[0] as usize),
        false => Slots::Each(slots),
    })
}
