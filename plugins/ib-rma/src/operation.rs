//! One operation: the work requests that it takes, and what it does with their results.

use oxshmem_framework::{Amo, AmoKind, Error, Result, Span, SpanMut};
use rdma_sys::ibv_sge;

use crate::device::Device;
use crate::memory::{Slots, entry};
use crate::queue::{Target, Verb};
use crate::wire::{MAX_MESSAGE, Reply, decode};

/// The local side of a transfer.
#[derive(Clone, Copy)]
pub enum Local<S> {
    /// Registered under this key: the device uses it in place.
    Registered(S, u32),
    /// Copied through one of the lane's buffers.
    Staged(S),
}

/// What a context asks of a connection.
///
/// Staged sources and messages are copied when the work is queued. Every other span stays valid
/// until the work is complete.
#[derive(Clone, Copy)]
pub enum Work<'a> {
    Put(Target, Local<Span<'a>>),
    Get(Target, Local<SpanMut<'a>>),
    /// On 8 bytes, by the device, with a place for the old value.
    Atomic(Target, Amo, Option<SpanMut<'a>>),
    /// An encoded [`Request::Word`](crate::wire::Request::Word) for this address, likewise.
    Word(u64, Span<'a>, Option<SpanMut<'a>>),
    /// Any other encoded request, with a place for the encoded reply.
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

    fn staged(&self) -> Option<Span<'_>> {
        match *self {
            Self::Put(_, Local::Staged(bytes)) => Some(bytes),
            Self::Get(_, Local::Staged(bytes)) => Some(bytes.read_only()),
            _ => None,
        }
    }
}

/// The memory that a lane lends to operations.
pub struct Store {
    /// Small ones. Each operation that is signalled holds one, even if it has no use for the
    /// bytes, so their number bounds the completion queue.
    cells: Slots,
    free_cells: Vec<u32>,
    buffers: Slots,
    free_buffers: Vec<u32>,
    /// The last values seen in some remote words: a loop's first guess.
    seen: [u64; 64],
}

impl Store {
    pub fn new(device: &Device) -> Result<Self> {
        let params = &device.params;
        let cells = params.completion_depth.get() as u32;
        let buffers = params.buffers.get() as u32;
        Ok(Self {
            cells: Slots::new(device, cells, MAX_MESSAGE)?,
            free_cells: (0..cells).collect(),
            buffers: Slots::new(device, buffers, params.buffer_size.get() as usize)?,
            free_buffers: (0..buffers).collect(),
            seen: [0; _],
        })
    }

    /// Makes an operation of `work`, unless memory is short.
    ///
    /// # Safety
    /// The spans of `work` stay valid as [`Work`] says.
    pub unsafe fn admit(&mut self, pe: u32, work: Work<'_>) -> Option<Operation> {
        let cell = *self.free_cells.last()?;
        let buffer = match work.staged() {
            Some(bytes) if bytes.len() > MAX_MESSAGE => Some(self.free_buffers.pop()?),
            _ => None,
        };
        self.free_cells.pop();
        let operation = Operation {
            // SAFETY: only the lifetime changes, and sources are not read after this call.
            work: unsafe { std::mem::transmute::<Work<'_>, Work<'static>>(work) },
            pe,
            cell,
            buffer,
            guess: None,
        };
        if let Work::Put(_, Local::Staged(source))
        | Work::Word(_, source, _)
        | Work::Request(source, _) = work
        {
            let (slots, slot) = operation.slot(self);
            slots.write(slot, source);
        }
        Some(operation)
    }

    fn seen(&mut self, pe: u32, word: Target) -> &mut u64 {
        let mixed = (word.address ^ u64::from(pe) << 40).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        &mut self.seen[(mixed >> 58) as usize]
    }
}

/// Work that holds the memory it needs.
pub struct Operation {
    pub work: Work<'static>,
    pe: u32,
    cell: u32,
    buffer: Option<u32>,
    /// What a loop takes its word to hold.
    guess: Option<u64>,
}

// SAFETY: its spans are lent to it until it completes, and one thread at a time has it.
unsafe impl Send for Operation {}

impl Operation {
    fn slot<'a>(&self, store: &'a Store) -> (&'a Slots, u32) {
        match self.buffer {
            Some(buffer) => (&store.buffers, buffer),
            None => (&store.cells, self.cell),
        }
    }

    /// The next work request.
    pub fn request(&mut self, store: &mut Store) -> (Verb, ibv_sge) {
        let (verb, len) = match self.work {
            Work::Put(target, Local::Registered(bytes, key)) => {
                return (Verb::Write(target), entry(bytes, key));
            }
            Work::Get(target, Local::Registered(bytes, key)) => {
                return (Verb::Read(target), entry(bytes.read_only(), key));
            }
            Work::Put(target, Local::Staged(bytes)) => (Verb::Write(target), bytes.len()),
            Work::Get(target, Local::Staged(bytes)) => (Verb::Read(target), bytes.len()),
            Work::Atomic(target, amo, _) => (self.atomic_verb(store, target, amo), 8),
            Work::Word(_, message, _) | Work::Request(message, _) => (Verb::Send, message.len()),
            Work::Flush => return self.empty_write(store),
        };
        let (slots, slot) = self.slot(store);
        (verb, slots.entry(slot, len))
    }

    /// A request that only has the target's device acknowledge it. No key is checked.
    pub fn empty_write(&self, store: &Store) -> (Verb, ibv_sge) {
        (
            Verb::Write(Target::default()),
            store.cells.entry(self.cell, 0),
        )
    }

    /// Where the reply goes. It replaces the request, which has arrived by then.
    pub fn reply_buffer(&self, store: &Store) -> ibv_sge {
        store.cells.entry(self.cell, MAX_MESSAGE)
    }

    fn atomic_verb(&mut self, store: &mut Store, target: Target, amo: Amo) -> Verb {
        let old = match amo.kind {
            AmoKind::Fetch => return Verb::FetchAdd(target, 0),
            AmoKind::Add => return Verb::FetchAdd(target, amo.operand),
            AmoKind::CompareSwap => amo.compare,
            _ => *self.guess.get_or_insert(*store.seen(self.pe, target)),
        };
        let new = after(amo, old);
        Verb::CompareSwap { target, old, new }
    }

    /// Delivers the results of its requests. False means that it needs another.
    pub fn finish(&mut self, store: &mut Store) -> Result<bool> {
        let (slots, slot) = self.slot(store);
        let (result, old) = match self.work {
            Work::Get(_, Local::Staged(dest)) | Work::Request(_, dest) => {
                dest.copy_from(slots.bytes(slot, dest.len()).read_only());
                return Ok(true);
            }
            Work::Put(..) | Work::Get(..) | Work::Flush => return Ok(true),
            Work::Word(.., result) => match decode(&slots.read::<MAX_MESSAGE>(slot))? {
                Reply::Word(old) => (result, old),
                other => return Err(refusal(&other)),
            },
            Work::Atomic(target, amo, result) => {
                let old = u64::from_ne_bytes(slots.read(slot));
                // An operation that would leave the word as it was found needs no second try.
                if self.guess.is_some_and(|guess| guess != old) && after(amo, old) != old {
                    self.guess = Some(old);
                    return Ok(false);
                }
                *store.seen(self.pe, target) = after(amo, old);
                (result, old)
            }
        };
        if let Some(result) = result {
            result.store_word(old);
        }
        Ok(true)
    }

    pub fn release(self, store: &mut Store) {
        store.free_cells.push(self.cell);
        store.free_buffers.extend(self.buffer);
    }
}

/// The error for a reply that is not the expected answer.
pub fn refusal(reply: &Reply<'_>) -> Error {
    match reply {
        Reply::Failed(reason) => Error::failed(reason),
        _ => Error::failed("a reply does not fit its request"),
    }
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
