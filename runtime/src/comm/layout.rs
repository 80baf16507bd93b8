//! What is where in a communicator's space. Every member has a part there that only it writes.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Acquire;

use crate::memory::Symmetric;

/// Pieces of messages that may be on their way from one member to another.
pub(super) const FRAGMENTS: u64 = 4;
/// The bytes of one member's words. Processors fetch cache lines in pairs.
const WORDS: usize = 128;
/// Two for collectives, which take them in turn, and those for messages.
const SLOTS: usize = 2 + FRAGMENTS as usize;
/// What one slot from each member may come to, unless slots would be shorter than a page.
const MOST_IN_A_ROUND: usize = 16 << 20;
/// A fragment's word has no room for a greater length.
const LONGEST_SLOT: usize = 4 << 20;
const PAGE: usize = 4 << 10;

#[derive(Clone, Copy)]
pub(super) enum Word {
    /// The number of the latest round that used this one's slot.
    Round(u64),
    /// Describes the fragment of this number.
    Fragment(u64),
    /// How many of the owner's fragments the member has taken.
    Taken,
    State,
}

#[derive(Clone, Copy)]
pub(super) struct Layout {
    size: usize,
    /// The length of each.
    pub slot: usize,
}

impl Layout {
    pub fn new(size: u32, chunk: usize, is_far: bool) -> Self {
        let wanted = chunk.saturating_mul(if is_far { 4 } else { 1 });
        let slot = wanted
            .min(MOST_IN_A_ROUND / size as usize)
            .clamp(PAGE, LONGEST_SLOT);
        Self {
            size: size as usize,
            slot: slot / PAGE * PAGE,
        }
    }

    fn first_slot(self) -> usize {
        (self.size * WORDS).next_multiple_of(PAGE)
    }

    pub fn len(self) -> usize {
        self.first_slot() + self.size * SLOTS * self.slot
    }

    pub fn of(self, whole: Symmetric<'_>) -> Memory<'_> {
        Memory(self, whole)
    }
}

#[derive(Clone, Copy)]
pub(super) struct Memory<'a>(Layout, Symmetric<'a>);

impl<'a> Memory<'a> {
    /// The one that `writer` writes.
    pub fn word(self, writer: u32, word: Word) -> Symmetric<'a> {
        let index = match word {
            Word::Round(round) => round % 2,
            Word::Fragment(number) => 2 + number % FRAGMENTS,
            Word::Taken => 2 + FRAGMENTS,
            Word::State => 3 + FRAGMENTS,
        };
        self.1.part(writer as usize * WORDS + index as usize * 8, 8)
    }

    pub fn load(self, writer: u32, word: Word) -> u64 {
        self.word(writer, word)
            .own()
            .view::<AtomicU64>()
            .load(Acquire)
    }

    /// The slots of collectives.
    pub fn inbox(self) -> Inbox<'a> {
        Inbox::new(
            self.1
                .part(self.0.first_slot(), 2 * self.0.size * self.0.slot),
            self.0.size as u32,
        )
    }

    pub fn fragment(self, writer: u32, number: u64) -> Symmetric<'a> {
        let index = 2 * self.0.size + (u64::from(writer) * FRAGMENTS + number % FRAGMENTS) as usize;
        self.1
            .part(self.0.first_slot() + index * self.0.slot, self.0.slot)
    }
}

/// Two slots for each member.
#[derive(Clone, Copy)]
pub(super) struct Inbox<'a> {
    whole: Symmetric<'a>,
    /// The length of each, which any element divides.
    pub slot: usize,
}

impl<'a> Inbox<'a> {
    pub fn new(whole: Symmetric<'a>, size: u32) -> Self {
        Self {
            whole,
            slot: whole.len() / (2 * size as usize) / 256 * 256,
        }
    }

    pub fn of(self, writer: u32, round: u64, len: usize) -> Symmetric<'a> {
        assert!(len <= self.slot);
        self.whole
            .part((2 * writer as usize + round as usize % 2) * self.slot, len)
    }
}
