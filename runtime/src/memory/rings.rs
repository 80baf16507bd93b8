//! The memory of teams' ring buffers, which only a network reaches.
//!
//! An adapter pins what is registered, so it comes into being a few slots at a time, when a team that
//! spans nodes first takes one of them. No other PE has to take part in that.

use std::sync::{Mutex, OnceLock};

use super::arena::{Arena, CONTROL};
use super::map::Memory;
use super::segment::Segment;
use super::symmetric::Symmetric;
use crate::base::{Pes, Result, lock};

/// A team's own ring, and then that of its subgroup across nodes.
const RING_LENS: [usize; 2] = [128 << 10, 64 << 10];
const SLOT_LEN: usize = RING_LENS[0] + RING_LENS[1];
const ARENA_SLOTS: usize = 16;

pub(super) struct Rings {
    arenas: Box<[OnceLock<Box<Arena>>]>,
    making: Mutex<()>,
}

impl Rings {
    pub fn new(slots: usize) -> Self {
        let arenas = (0..slots.div_ceil(ARENA_SLOTS)).map(|_| OnceLock::new());
        Self {
            arenas: arenas.collect(),
            making: Mutex::default(),
        }
    }
}

impl Memory {
    /// One of a slot's rings, or `None` without a network. Once this has returned, peers can put there.
    pub fn ring(&self, slot: usize, index: usize) -> Result<Option<Symmetric<'_>>> {
        let number = slot / ARENA_SLOTS;
        let Some(place) = self.rings.arenas.get(number) else {
            return Ok(None);
        };
        if place.get().is_none() {
            let _making = lock(&self.rings.making);
            if place.get().is_none() {
                let _ = place
                    .set(Box::new(self.ring_arena(number).map_err(|error| {
                        error.context("cannot make a team's ring buffer")
                    })?));
            }
        }
        let offset = slot % ARENA_SLOTS * SLOT_LEN + index * RING_LENS[0];
        Ok(place
            .get()
            .and_then(|arena| Symmetric::within(arena, offset, RING_LENS[index])))
    }

    fn ring_arena(&self, number: usize) -> Result<Arena> {
        let (len, everyone) = (ARENA_SLOTS * SLOT_LEN, Pes::first(self.job.n_pes));
        let segment = Segment::shareable(&self.kinds.host, len, 1)?;
        let arena = Arena::new(
            CONTROL + 1 + number as u64,
            everyone,
            segment,
            &self.control.directory,
            &self.job,
        );
        arena.set_plain(false);
        arena.add(arena.register(0..len)?);
        Ok(arena)
    }
}
