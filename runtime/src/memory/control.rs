//! The layout of the control arena: the runtime's own symmetric storage, apart from the heap.

/// The length of a sync array, `SHMEM_SYNC_SIZE`.
pub(crate) const SYNC_WORDS: usize = 64;
const SYNC_ARRAY: usize = SYNC_WORDS * 8;

/// A place in the arena: its offset and its length.
#[derive(Clone, Copy)]
pub(crate) struct Field(pub usize, pub usize);

impl Field {
    const fn then(self, len: usize) -> Self {
        Self((self.0 + self.1).next_multiple_of(64), len)
    }

    /// One of `count` equal parts, if there is such a one.
    pub fn nth(self, index: usize, count: usize) -> Option<Self> {
        (index < count).then(|| Self(self.0 + index * (self.1 / count), self.1 / count))
    }
}

/// Registered regions that a PE can have at once.
pub(super) const DIRECTORY_ENTRIES: usize = 1024;
pub(super) const DIRECTORY_ENTRY: usize = 1088;
/// Teams that a PE's threads can be making at once, by their members alone.
pub(crate) const MEETINGS: usize = 8;
/// Enough for any real depth of nesting.
pub(crate) const MOST_CGROUPS: usize = 32;

pub(super) const DIRECTORY: Field = Field(0, DIRECTORY_ENTRIES * DIRECTORY_ENTRY);

/// A word for each meeting, and then a sync array for each.
pub(crate) const MEETING_KEYS: Field = DIRECTORY.then(MEETINGS * 8);
pub(crate) const MEETING_SYNCS: Field = MEETING_KEYS.then(MEETINGS * SYNC_ARRAY);
/// Where a PE in check mode shows what it waits for.
pub(crate) const WAIT_STATUS: Field = MEETING_SYNCS.then(4096);
/// Those that the PE is under. Unused ones are zero.
pub(crate) const CGROUPS: Field = WAIT_STATUS.then(MOST_CGROUPS * 16);
/// The sync array of start-up and of finalization, and the word that shows other nodes how far that is.
pub(crate) const FINAL_SYNC: Field = CGROUPS.then(SYNC_ARRAY);
pub(crate) const FINAL_PROGRESS: Field = FINAL_SYNC.then(4);
pub(super) const PINS: Field = FINAL_PROGRESS.then(4);

/// A slot: the counters of a team and of its two subgroups, and room for an uneven exchange's offsets.
pub(crate) fn slot_fields(slot: usize) -> [Field; 4] {
    let team = Field(PINS.then(0).0 + slot * 4 * SYNC_ARRAY, SYNC_ARRAY * 3 / 2);
    let (near, far) = (
        team.then(SYNC_ARRAY),
        team.then(SYNC_ARRAY).then(SYNC_ARRAY),
    );
    [team, near, far, far.then(SYNC_ARRAY / 2)]
}

/// Four bytes for each PE. It comes last.
pub(crate) fn pe_table(slots: usize, n_pes: u32) -> Field {
    Field(
        slot_fields(slots)[0].0,
        (4 * n_pes as usize).next_multiple_of(8),
    )
}
