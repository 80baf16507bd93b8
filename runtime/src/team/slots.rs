//! Slots hold teams' symmetric storage. A split looks for one that is free on all members.

use std::hash::{BuildHasher, RandomState};
use std::sync::Mutex;

use oxshmem_framework::Result;

use super::{Members, Team};
use crate::failure::Op;
use crate::lock;

/// Rounds of that search. After the last, each member keeps the slot that it has.
const ROUNDS: u32 = 10;

#[derive(Clone, Copy, Default)]
struct Slot {
    is_taken: bool,
    reuses: usize,
    /// Where the last team here left its board.
    last_step: u64,
}

#[derive(Default)]
struct State {
    /// As many as have ever been looked at.
    list: Vec<Slot>,
    /// All before it are taken.
    first_free: usize,
}

/// This PE's slots.
pub(super) struct Slots {
    pub limit: usize,
    state: Mutex<State>,
}

/// A slot that this PE has taken.
#[derive(Clone, Copy)]
pub(super) struct Claim {
    pub number: usize,
    pub reuses: usize,
    last_step: u64,
}

/// What a split comes to on one PE of the parent.
pub(super) enum Placement {
    /// Some member has no slot free.
    Refused,
    NotAMember,
    /// All members have this slot, and none has gone beyond this step in it.
    Common(Claim, u64),
    /// The members' slots differ, and are these.
    Apart(Claim, Box<[u32]>),
}

impl Slots {
    pub fn new(limit: usize) -> Self {
        let state = Mutex::default();
        Self { limit, state }
    }

    /// No slot from this one on has ever been taken.
    pub fn used(&self) -> usize {
        lock(&self.state).list.len()
    }

    /// Takes the first free slot from `from` on, going round the end.
    pub fn claim(&self, from: usize) -> Option<Claim> {
        let state = &mut *lock(&self.state);
        let is_free = |number: &usize| state.list.get(*number).is_none_or(|slot| !slot.is_taken);
        let from = from.clamp(state.first_free, self.limit);
        let mut numbers = (from..self.limit).chain(state.first_free..from);
        let number = numbers.find(is_free)?;
        if from == state.first_free || number < from {
            state.first_free = number + 1;
        }
        let len = state.list.len().max(number + 1);
        state.list.resize(len, Slot::default());
        let slot = &mut state.list[number];
        slot.is_taken = true;
        Some(Claim {
            number,
            reuses: slot.reuses,
            last_step: slot.last_step,
        })
    }

    /// Frees the slot of a team whose board has come to `last_step`.
    pub fn retire(&self, number: usize, last_step: u64) {
        self.release(number, |slot| {
            slot.reuses += 1;
            slot.last_step = slot.last_step.max(last_step);
        });
    }

    fn release(&self, number: usize, update: impl FnOnce(&mut Slot)) {
        let state = &mut *lock(&self.state);
        state.list[number].is_taken = false;
        update(&mut state.list[number]);
        state.first_free = state.first_free.min(number);
    }

    /// Takes a slot on each of `members`. Collective over `parent`, as [`Op::create_team`] is.
    pub fn place(&self, op: Op, parent: &Team, members: &Members) -> Result<Placement> {
        let is_member = members.index_of(op.world.pe).is_some();
        let (mut from, mut round) = (0, 0);
        loop {
            // Claiming before agreeing keeps another thread's split off the same slot.
            let claim = is_member.then(|| self.claim(from));
            let (lowest, highest, last_step) = match claim {
                None => (u64::MAX, 0, 0),
                Some(None) => (u64::MAX, u64::MAX, 0),
                Some(Some(own)) => (own.number as u64, own.number as u64, own.last_step),
            };
            let random = match round {
                0 => 0,
                _ => RandomState::new().hash_one(op.world.pe),
            };
            let [lowest, not_highest, not_last_step, random] =
                parent.least(op, [lowest, !highest, !last_step, random])?;
            let (claim, highest) = (claim.flatten(), !not_highest);
            let is_refused = highest == u64::MAX;
            if !is_refused && (lowest == highest || round + 1 == ROUNDS) {
                let numbers = match lowest == highest {
                    true => Box::default(),
                    false => gather(op, parent, members, claim)?,
                };
                return Ok(match claim {
                    None => Placement::NotAMember,
                    Some(own) if numbers.iter().all(|&each| each as usize == own.number) => {
                        Placement::Common(own, !not_last_step)
                    }
                    Some(own) => Placement::Apart(own, numbers),
                });
            }
            if let Some(own) = claim {
                self.release(own.number, |_| ());
            }
            if is_refused {
                return Ok(Placement::Refused);
            }
            // Two threads' splits that took the same steps would stay in each other's way.
            from = (highest + random % (1 << round)) as usize % self.limit;
            round += 1;
        }
    }
}

/// The slot of each of `members`. Collective over `parent`, by reductions, which need no buffer.
fn gather(op: Op, parent: &Team, members: &Members, own: Option<Claim>) -> Result<Box<[u32]>> {
    const WORDS: usize = 16;
    let mut numbers = vec![0; members.size() as usize];
    for first in (0..parent.members.size()).step_by(WORDS) {
        let mut words = [u64::MAX; WORDS];
        let own_word = words.get_mut(parent.index.wrapping_sub(first) as usize);
        if let (Some(word), Some(own)) = (own_word, own) {
            *word = own.number as u64;
        }
        for (index, number) in (first..parent.members.size()).zip(parent.least(op, words)?) {
            if let Some(member) = members.index_of(parent.members.at(index)) {
                numbers[member as usize] = number as u32;
            }
        }
    }
    Ok(numbers.into())
}
