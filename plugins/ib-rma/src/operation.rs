//! One operation: the work requests that it takes, and what it does with their results.

use oxshmem_framework::transport::Message;
use oxshmem_framework::{Amo, AmoKind, Result, Span, SpanMut};
use rdma_sys::*;

use crate::memory::{Buffers, CELL, entry};
use crate::queue::{Target, Verb};

/// What a context asks of a connection.
///
/// Sources without a key and messages are copied when the work is queued. Every other span stays valid
/// until the work is complete.
#[derive(Clone, Copy)]
pub enum Work<'a> {
    /// With the key under which the device uses the bytes in place. Without one they are bounced.
    Put(Target, Span<'a>, Option<u32>),
    Get(Target, SpanMut<'a>, Option<u32>),
    /// On 8 bytes, by the device, with a place for the old value.
    Atomic(Target, Amo, Option<SpanMut<'a>>),
    /// A [`Message::atomic`] for this address, likewise.
    Word(u64, Span<'a>, Option<SpanMut<'a>>),
    /// Any other request, with a place for the answer.
    Request(Span<'a>, SpanMut<'a>),
    /// Nothing: its completion shows that the puts before it are complete.
    Flush,
}

impl Work<'_> {
    /// The address of the word, for an atomic operation.
    pub fn word(&self) -> Option<u64> {
        match *self {
            Self::Atomic(Target { address, .. }, ..) | Self::Word(address, ..) => Some(address),
            _ => None,
        }
    }

    /// Whether the target's processor answers it.
    pub fn has_reply(&self) -> bool {
        matches!(self, Self::Word(..) | Self::Request(..))
    }

    /// Whether it is a loop of compare-and-swaps, because verbs has nothing better.
    pub fn loops(&self) -> bool {
        use AmoKind::{And, Or, Swap, Xor};
        matches!(self, Self::Atomic(_, amo, _) if matches!(amo.kind, Swap | And | Or | Xor))
    }
}

/// The last values seen in some of a PE's words: a loop's first guess.
pub struct Seen(pub [u64; 64]);

impl Seen {
    fn at(&mut self, word: Target) -> &mut u64 {
        &mut self.0[(word.address.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 58) as usize]
    }
}

/// Work that holds the memory it needs.
pub struct Operation {
    pub work: Work<'static>,
    cell: usize,
    /// The cell, unless that is too short.
    buffer: usize,
    /// What a loop takes its word to hold.
    guess: Option<u64>,
}

// SAFETY: its spans are lent to it until it completes, and one thread at a time has it.
unsafe impl Send for Operation {}

impl Operation {
    /// `None` if buffers are short.
    ///
    /// # Safety
    /// The spans of `work` stay valid as [`Work`] says.
    pub unsafe fn new(buffers: &mut Buffers, work: Work<'_>) -> Option<Self> {
        let cell = buffers.pool.take(CELL)?;
        let buffer = match work {
            Work::Put(_, bytes, None) if bytes.len() > CELL => buffers.pool.take(bytes.len()),
            Work::Get(_, bytes, None) if bytes.len() > CELL => buffers.pool.take(bytes.len()),
            _ => Some(cell),
        };
        let Some(buffer) = buffer else {
            buffers.pool.give_back(cell);
            return None;
        };
        if let Work::Put(_, bytes, None) | Work::Word(_, bytes, _) | Work::Request(bytes, _) = work
        {
            buffers.write(buffer, bytes);
        }
        Some(Self {
            // SAFETY: only the lifetime changes, and what was copied is not read again.
            work: unsafe { std::mem::transmute::<Work<'_>, Work<'static>>(work) },
            cell,
            buffer,
            guess: None,
        })
    }

    /// The next work request.
    pub fn request(&mut self, buffers: &Buffers, seen: &mut Seen) -> (Verb, ibv_sge) {
        let own = |len| buffers.entry(self.buffer, len);
        let local = |bytes: Span, key: Option<u32>| {
            key.map_or_else(|| own(bytes.len()), |key| entry(bytes, key))
        };
        match self.work {
            Work::Put(target, bytes, key) => (Verb::Write(target), local(bytes, key)),
            Work::Get(target, bytes, key) => (Verb::Read(target), local(bytes.read_only(), key)),
            Work::Word(_, bytes, _) | Work::Request(bytes, _) => (Verb::Send, own(bytes.len())),
            Work::Flush => empty_write(),
            Work::Atomic(target, amo, _) => {
                let old = match amo.kind {
                    AmoKind::Fetch => return (Verb::FetchAdd(target, 0), own(8)),
                    AmoKind::Add => return (Verb::FetchAdd(target, amo.operand), own(8)),
                    AmoKind::CompareSwap => amo.compare,
                    _ => *self.guess.get_or_insert(*seen.at(target)),
                };
                let new = after(amo, old);
                (Verb::CompareSwap { target, old, new }, own(8))
            }
        }
    }

    /// Where the reply goes. It replaces the request, which has arrived by then.
    pub fn reply_buffer(&self, buffers: &Buffers) -> ibv_sge {
        buffers.entry(self.cell, CELL)
    }

    /// Delivers the results of its requests. False means that it needs another.
    pub fn finish(&mut self, buffers: &Buffers, seen: &mut Seen) -> Result<bool> {
        let bytes = |len| buffers.bytes(self.buffer, len);
        let (result, old) = match self.work {
            Work::Get(_, dest, None) | Work::Request(_, dest) => {
                dest.copy_from(bytes(dest.len()));
                return Ok(true);
            }
            Work::Put(..) | Work::Get(..) | Work::Flush => return Ok(true),
            Work::Word(.., result) => (result, Message::read(bytes(CELL)).word()?),
            Work::Atomic(target, amo, result) => {
                let mut old = [0; 8];
                SpanMut::from(&mut old[..]).copy_from(bytes(8));
                let old = u64::from_ne_bytes(old);
                // An operation that would leave the word as it was found needs no second try.
                if self.guess.is_some_and(|guess| guess != old) && after(amo, old) != old {
                    self.guess = Some(old);
                    return Ok(false);
                }
                *seen.at(target) = after(amo, old);
                (result, old)
            }
        };
        result.inspect(|result| result.store_word(old));
        Ok(true)
    }

    pub fn release(self, buffers: &mut Buffers) {
        buffers.pool.give_back(self.cell);
        if self.buffer != self.cell {
            buffers.pool.give_back(self.buffer);
        }
    }
}

/// A request that only has the target's device acknowledge it. No key is checked.
pub fn empty_write() -> (Verb, ibv_sge) {
    (Verb::Write(Target::default()), entry([][..].into(), 0))
}

/// What `amo` leaves in a word that held `old`.
fn after(amo: Amo, old: u64) -> u64 {
    match amo.kind {
        AmoKind::CompareSwap if old != amo.compare => old,
        AmoKind::Fetch => old,
        AmoKind::Swap | AmoKind::CompareSwap => amo.operand,
        AmoKind::Add => old.wrapping_add(amo.operand),
        AmoKind::And => old & amo.operand,
        AmoKind::Or => old | amo.operand,
        AmoKind::Xor => old ^ amo.operand,
    }
}
