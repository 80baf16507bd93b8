//! The layout of the control segment: the runtime's own symmetric storage, apart from the heap.

use oxshmem_framework::Arena as Segment;

use super::Place;
use super::regions::{DIRECTORY_ENTRY, MAX_REGIONS};
use crate::collectives::{MAILBOX_LEN, SYNC_WORDS};
use crate::node::Cgroup;

const DIRECTORY: usize = (MAX_REGIONS * DIRECTORY_ENTRY).next_multiple_of(64);
const SYNC_ARRAY: usize = SYNC_WORDS * 8;
/// Only the first teams have one, since a network adapter pins them.
const MAILBOXES: usize = 6;
/// Where a PE in check mode shows what it waits for.
pub(crate) const NOTICE_BOARD: usize = 4096;
const FINALIZATION: usize = DIRECTORY + MAILBOXES * MAILBOX_LEN;
const PINS: usize = FINALIZATION + SYNC_ARRAY + 64;
/// Enough for any real depth of nesting. Unused ones are zero.
pub(crate) type Cgroups = [Cgroup; 32];
const CGROUPS: usize = PINS + 64;
const SYNC_ARRAYS: usize = CGROUPS + size_of::<Cgroups>() + NOTICE_BOARD;

/// In order: the directory of regions, the mailboxes, the words of finalization, the count of the
/// heap's pins, the PE's cgroups, the notice board, two sync arrays for each team,
/// and a bit for each PE.
#[derive(Clone, Copy)]
pub(crate) struct Layout {
    pub teams: usize,
    pub n_pes: usize,
}

fn at(offset: usize) -> Place {
    let segment = Segment::CONTROL;
    Place { segment, offset }
}

impl Layout {
    pub fn directory_entry(region: u32) -> Place {
        at(region as usize * DIRECTORY_ENTRY)
    }

    pub fn mailbox(slot: usize) -> Option<Place> {
        (slot < MAILBOXES).then(|| at(DIRECTORY + slot * MAILBOX_LEN))
    }

    /// The sync array of its barrier, and the word that shows how far this PE has come.
    pub fn finalization() -> (Place, Place) {
        (at(FINALIZATION), at(FINALIZATION + SYNC_ARRAY))
    }

    pub fn pins() -> Place {
        at(PINS)
    }

    pub fn cgroups() -> Place {
        at(CGROUPS)
    }

    pub fn notice_board() -> Place {
        at(SYNC_ARRAYS - NOTICE_BOARD)
    }

    /// One for all of the team's members, and one for the first member on each node.
    pub fn sync_arrays(slot: usize) -> [Place; 2] {
        [0, 1].map(|array| at(SYNC_ARRAYS + (2 * slot + array) * SYNC_ARRAY))
    }

    /// The place of the bits, and their number of words.
    pub fn pe_bitmap(self) -> (Place, usize) {
        (Self::sync_arrays(self.teams)[0], self.n_pes.div_ceil(64))
    }

    pub fn len(self) -> usize {
        let (bitmap, words) = self.pe_bitmap();
        (bitmap.offset + words * 8).next_multiple_of(rustix::param::page_size())
    }
}
