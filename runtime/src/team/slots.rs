//! Slots hold teams' storage. The members of a team need not have the same one, but its collectives
//! are quickest if they do.

use std::sync::Mutex;

use crate::base::{Pes, Result, lock};
use crate::coll::{Group, Slots};

/// Tries for a slot that is free on all members. After the last, each keeps the one that it has.
const ROUNDS: u32 = 3;

#[derive(Clone, Copy, Default)]
pub(super) struct Slot {
    pub number: usize,
    pub reuses: usize,
    is_taken: bool,
    /// Where the last team here left its flags.
    last_step: u64,
}

/// This PE's slots.
pub(super) struct SlotTable {
    pub limit: usize,
    /// As many as have ever been looked at, and one before which all are taken.
    state: Mutex<(Vec<Slot>, usize)>,
}

/// What a split comes to on one PE of the parent.
pub(super) enum Placement {
    /// Some member has no slot free.
    Refused,
    NotAMember,
    /// With a step that no member has gone beyond in its slot.
    Placed(Slot, Slots, u64),
}

impl SlotTable {
    pub fn new(limit: usize) -> Self {
        let state = Mutex::default();
        Self { limit, state }
    }

    /// Takes the first free slot from `from` on, going round the end.
    pub fn claim(&self, from: usize) -> Option<Slot> {
        let (list, first_free) = &mut *lock(&self.state);
        let from = from.clamp(*first_free, self.limit);
        let mut numbers = (from..self.limit).chain(*first_free..from);
        let number = numbers.find(|&number| list.get(number).is_none_or(|slot| !slot.is_taken))?;
        if from == *first_free || number < from {
            *first_free = number + 1;
        }
        list.resize(list.len().max(number + 1), Slot::default());
        (list[number].number, list[number].is_taken) = (number, true);
        Some(list[number])
    }

    /// Frees a slot. If a team has had it, `last_step` is where its flags have come to.
    pub fn release(&self, number: usize, last_step: Option<u64>) {
        let (list, first_free) = &mut *lock(&self.state);
        let slot = &mut list[number];
        slot.is_taken = false;
        slot.reuses += usize::from(last_step.is_some());
        slot.last_step = slot.last_step.max(last_step.unwrap_or(0));
        *first_free = number.min(*first_free);
    }

    /// Takes a slot on each of `members`. Collective over `parent`.
    pub fn place(&self, parent: &Group, members: &Pes) -> Result<Placement> {
        let is_member = members.rank_of(parent.memory().job.pe).is_some();
        let (mut from, mut round) = (0, 1);
        loop {
            // Claiming before agreeing keeps another thread's split off the same slot.
            let claim = is_member.then(|| self.claim(from));
            let (lowest, highest, last_step) = match claim {
                None => (u64::MAX, 0, 0),
                Some(None) => (u64::MAX, u64::MAX, 0),
                Some(Some(own)) => (own.number as u64, own.number as u64, own.last_step),
            };
            let [lowest, not_highest, not_last_step] =
                parent.least([lowest, !highest, !last_step])?;
            let (claim, highest) = (claim.flatten(), !not_highest);
            if highest != u64::MAX && (lowest == highest || round == ROUNDS) {
                let slots = match lowest == highest {
                    true => Slots::Same(lowest as usize),
                    false => gather(parent, members, claim)?,
                };
                return Ok(claim.map_or(Placement::NotAMember, |own| {
                    Placement::Placed(own, slots, !not_last_step)
                }));
            }
            claim.inspect(|own| self.release(own.number, None));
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
