//! Where a group's counters, ring buffer, flags and lines are, on each of its members.

use std::collections::BTreeMap;
use std::sync::Mutex;

use oxshmem_framework::{FLAG_BYTES, LINES_BYTES};

use crate::base::{Bytes, Result, Shared, SharedMemory, lock};
use crate::memory::control::{self, SYNC_WORDS};
use crate::memory::{Memory, Symmetric};

/// Processors fetch cache lines in pairs.
const LINE_PAIR: usize = 128;

/// Which of its slots each member of a team uses for it. A slot is a share of the control arena, of
/// the rings and of the node's memory.
#[derive(Clone)]
pub(crate) enum Slots {
    Same(usize),
    /// By rank.
    Each(Vec<u64>),
}

impl Slots {
    pub(super) fn of(&self, rank: u32) -> usize {
        match self {
            Self::Same(slot) => *slot,
            Self::Each(slots) => slots[rank as usize] as usize,
        }
    }

    pub(super) fn among(&self, ranks: &[u32]) -> Self {
        match self {
            Self::Same(_) => self.clone(),
            Self::Each(slots) => {
                Self::Each(ranks.iter().map(|&rank| slots[rank as usize]).collect())
            }
        }
    }
}

/// The groups that share a slot. The numbers are those of [`control::slot_fields`].
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Part {
    Team = 0,
    OnNode = 1,
    AcrossNodes = 2,
}

/// Gives the address, in this PE's terms, of a member's sync array.
pub(crate) type Finder = Box<dyn Fn(u32) -> Result<usize> + Send + Sync>;

pub(super) enum Storage {
    Slots(Slots, Part),
    /// A symmetric sync array, like a program's `pSync`.
    Array(usize),
    /// One that differs between members. Each is looked for when it is first needed.
    Found(Finder, Mutex<BTreeMap<u32, usize>>),
}

impl Storage {
    pub fn counters<'a>(&self, memory: &'a Memory, rank: u32) -> Result<Symmetric<'a>> {
        let address = match self {
            Self::Slots(slots, part) => {
                return Ok(memory.field(control::slot_fields(slots.of(rank))[*part as usize]));
            }
            Self::Array(address) => *address,
            Self::Found(find, found) => {
                let known = lock(found).get(&rank).copied();
                let address = known.map_or_else(|| find(rank), Ok)?;
                *lock(found).entry(rank).or_insert(address)
            }
        };
        memory.dest(address, SYNC_WORDS * 8)
    }

    /// For a group that is not on one node.
    pub fn ring<'a>(&self, memory: &'a Memory, rank: u32) -> Result<Option<Symmetric<'a>>> {
        match self {
            Self::Slots(slots, Part::Team) => memory.ring(slots.of(rank), 0),
            Self::Slots(slots, Part::AcrossNodes) => memory.ring(slots.of(rank), 1),
            _ => Ok(None),
        }
    }
}

/// The node's memory from `start` on: for each slot, a flag and lines for each PE.
pub(crate) struct NodeMemory {
    pub memory: SharedMemory,
    pub start: usize,
    pub node_pes: usize,
}

impl NodeMemory {
    pub fn len(node_pes: usize, slots: usize) -> usize {
        slots * (Self::flags_len(node_pes) + node_pes * LINES_BYTES)
    }

    fn flags_len(node_pes: usize) -> usize {
        (node_pes * FLAG_BYTES).next_multiple_of(LINE_PAIR)
    }

    pub(super) fn of(
        &self,
        node_rank: usize,
        slot: usize,
    ) -> (Shared<Bytes<FLAG_BYTES>>, Shared<Bytes<LINES_BYTES>>) {
        let flags = self.start + Self::len(self.node_pes, slot);
        let lines = flags + Self::flags_len(self.node_pes);
        (
            self.memory.at(flags + node_rank * FLAG_BYTES),
            self.memory.at(lines + node_rank * LINES_BYTES),
        )
    }
}
