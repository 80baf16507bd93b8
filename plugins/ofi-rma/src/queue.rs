//! One worker's operations on one PE. They are numbered, posted and retired in order.
//!
//! | after a fence | a message waits for | a write, read or atomic waits for |
//! |---|---|---|
//! | on a stream | nothing | earlier messages |
//! | with `FI_FENCE` | the provider | earlier messages, and the provider |
//! | otherwise | earlier writes and atomics | both |
//!
//! Messages need no fence among themselves, since the target performs them by their sequence.

use std::collections::VecDeque;
use std::ffi::c_void;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Release;
use std::time::Duration;

use bytemuck::bytes_of;
use oxshmem_framework::transport::Timeout;
use oxshmem_framework::{Kept, Result, Span, SpanMut, Strided};

use crate::endpoint::{Buffer, Verb};
use crate::network::{Network, PeerInfo};
use crate::port::{Owner, Port, Route};
use crate::wire::{self, Entry, Header, OVERHEAD};

/// How many operations have got how far. They are read without the worker's lock.
#[derive(Default)]
pub struct Counts {
    /// Done with their local buffers.
    pub released: AtomicU64,
    /// Visible at the target.
    pub retired: AtomicU64,
}

/// The local side of one of the provider's operations.
#[derive(Clone, Copy)]
pub enum Local {
    /// With the address of its descriptor.
    InPlace(Kept<Span<'static>>, usize),
    /// A bounce buffer, how much of it is used, and where its start is copied in the end.
    Staged(usize, usize, Option<Kept<SpanMut<'static>>>),
}

#[derive(Default)]
struct Batch {
    /// With room for the header.
    bytes: Vec<u8>,
    kind: u16,
    landings: Vec<(Kept<SpanMut<'static>>, Option<Strided>)>,
    answer_len: usize,
}

enum Body {
    Message(Batch),
    Transfer(Verb, Local),
}

struct Operation {
    body: Body,
    /// It is not posted until this many have retired.
    gate: u64,
    is_fenced: bool,
    /// It lacks its completion, or its results.
    is_pending: bool,
    /// It retires only with an answer.
    needs_answer: bool,
}

/// Counts of operations from the start, up to the last of each kind.
#[derive(Clone, Copy, Default)]
struct Marks {
    messages: u64,
    writes: u64,
}

pub struct Queue {
    pub counts: Arc<Counts>,
    header: Header,
    route: Route,
    operations: VecDeque<Operation>,
    retired: u64,
    released: u64,
    posted: u64,
    /// The last operation is a message that is held back for more entries.
    pub is_open: bool,
    /// Counts up to the last operation that needs an answer, that asks for one, and that has had one.
    unanswered: u64,
    asked: u64,
    answered: u64,
    /// Bytes that have been written since the last question.
    unasked_bytes: usize,
    last: Marks,
    fenced: Marks,
    fences_seen: u64,
    owes_fence: bool,
    /// Whether its worker has it in the list of those to post from.
    pub is_listed: bool,
    /// The channel that last added to it, and the count that it then noted as outstanding.
    pub last_noted: (usize, u64),
    /// Checks since the PE last showed life.
    silent: u32,
    timeout: Timeout,
}

impl Queue {
    pub fn open(network: &Network, port: &mut Port, worker: u16, peer: &PeerInfo) -> Result<Self> {
        let mut queue = Self {
            counts: Arc::default(),
            header: Header {
                secret: peer.secret,
                pe: network.base.job.pe,
                worker,
                kind: Header::PROBES,
                sequence: 0,
                number: 0,
            },
            route: port.route(&peer.address)?,
            operations: VecDeque::new(),
            retired: 0,
            released: 0,
            posted: 0,
            is_open: false,
            unanswered: 0,
            asked: 0,
            answered: 0,
            unasked_bytes: 0,
            last: Marks::default(),
            fenced: Marks::default(),
            fences_seen: 0,
            owes_fence: false,
            is_listed: false,
            last_noted: (0, 0),
            silent: 0,
            timeout: Timeout::new(network.params.timeout, "spml_ofi_timeout"),
        };
        let name = port.endpoint.name()?;
        queue.batch(port).bytes.extend(name);
        queue.close_asking(port, Header::GREETS);
        Ok(queue)
    }

    pub fn secret(&self) -> u64 {
        self.header.secret
    }

    /// The number of operations so far.
    pub fn issued(&self) -> u64 {
        self.retired + self.operations.len() as u64
    }

    /// Whether a question and an operation can be added.
    pub fn has_room(&self, network: &Network) -> bool {
        self.operations.len() < network.params.window.get() as usize
    }

    pub fn is_idle(&self) -> bool {
        self.operations.is_empty()
    }

    pub fn has_unposted(&self) -> bool {
        self.posted < self.issued()
    }

    /// What is added next comes after the worker's first `fences` fences.
    #[inline]
    pub fn follow(&mut self, fences: u64) {
        if std::mem::replace(&mut self.fences_seen, fences) != fences {
            (self.fenced, self.owes_fence) = (self.last, true);
        }
    }

    /// Holds the last operation back until the writes before the fence are in place.
    #[inline(always)]
    fn order_after_writes(&mut self, network: &Network) {
        let owes = std::mem::take(&mut self.owes_fence) && self.fenced.writes > self.retired;
        if let Some(last) = self
            .operations
            .back_mut()
            .filter(|_| owes && !network.is_stream())
        {
            match network.provider.has_fence {
                true => last.is_fenced = true,
                false => last.gate = last.gate.max(self.fenced.writes),
            }
        }
    }

    /// Makes sure that the first `count` operations will retire, once this has been advanced.
    pub fn confirm(&mut self, port: &mut Port, count: u64) {
        if self.asked < count.min(self.unanswered) {
            self.close_asking(port, Header::ASKS);
        }
    }

    fn close_asking(&mut self, port: &mut Port, kind: u16) {
        self.batch(port).kind = kind;
        (self.asked, self.unasked_bytes, self.is_open) = (self.issued(), 0, false);
    }

    #[inline(always)]
    pub fn close(&mut self, port: &mut Port) {
        if self.is_open && !self.batch(port).landings.is_empty() {
            self.close_asking(port, Header::ASKS);
        }
        self.is_open = false;
    }

    /// The open message, which is a new one if need be.
    #[inline(always)]
    fn batch(&mut self, port: &mut Port) -> &mut Batch {
        if !std::mem::replace(&mut self.is_open, true) {
            let mut bytes = port.spare();
            bytes.resize(Header::LEN, 0);
            self.operations.push_back(Operation {
                body: Body::Message(Batch {
                    bytes,
                    ..Batch::default()
                }),
                gate: 0,
                is_fenced: false,
                is_pending: false,
                needs_answer: true,
            });
            self.unanswered = self.issued();
        }
        match self.operations.back_mut() {
            Some(Operation {
                body: Body::Message(batch),
                ..
            }) => batch,
            _ => unreachable!("an open message is the last operation"),
        }
    }

    /// Asks in time for the window not to fill, and for a slow link to show life.
    #[inline(always)]
    fn ask_if_due(&mut self, network: &Network, port: &mut Port) {
        let unasked = self.issued() - self.asked.max(self.retired);
        if 2 * unasked >= network.params.window.get() as u64 || self.unasked_bytes >= network.piece
        {
            self.confirm(port, u64::MAX);
        }
    }

    /// Adds to the open message. `entries` fit in an empty one.
    ///
    /// # Safety
    /// Their landings stay valid until the message is released.
    #[inline(always)]
    pub unsafe fn add(&mut self, network: &Network, port: &mut Port, entries: &[Entry<'_>]) {
        let (mut len, mut answer_len) = (0, 0);
        for entry in entries {
            len += entry.len();
            answer_len += entry
                .landing()
                .map_or(0, |(dest, shape)| wire::landing_len(dest, shape));
        }
        // The writes retire only after the messages before them.
        if self.owes_fence && !network.is_stream() && !network.provider.has_fence {
            self.confirm(port, self.fenced.writes);
        }
        self.ask_if_due(network, port);
        let batch = self.batch(port);
        if batch.bytes.len() + len > network.eager + OVERHEAD
            || batch.answer_len + answer_len > network.eager
        {
            self.close(port);
        }
        let batch = self.batch(port);
        for entry in entries {
            entry.append_to(&mut batch.bytes);
            if let Some((dest, shape)) = entry.landing() {
                // SAFETY: the caller's promise.
                batch.landings.push((unsafe { dest.keep() }, shape));
            }
        }
        batch.answer_len += answer_len;
        self.unasked_bytes += len;
        self.last.messages = self.issued();
        self.order_after_writes(network);
    }

    pub fn push(&mut self, network: &Network, port: &mut Port, verb: Verb, local: Local) {
        let writes = !matches!(verb, Verb::Read(_));
        let unordered = if network.is_stream() {
            0
        } else {
            self.fenced.writes
        };
        self.confirm(
            port,
            self.fenced.messages.max(if network.provider.delivers {
                0
            } else {
                unordered
            }),
        );
        self.ask_if_due(network, port);
        self.close(port);
        let needs_answer = writes && !network.provider.delivers;
        self.operations.push_back(Operation {
            body: Body::Transfer(verb, local),
            gate: self.fenced.messages,
            is_fenced: false,
            is_pending: true,
            needs_answer,
        });
        if needs_answer {
            self.unanswered = self.issued();
            self.unasked_bytes += match local {
                Local::InPlace(bytes, _) => bytes.len(),
                Local::Staged(_, len, _) => len,
            };
        }
        if writes {
            self.last.writes = self.issued();
        }
        self.order_after_writes(network);
    }

    /// Posts what may go. Says if the provider has refused something for now.
    #[inline(always)]
    pub fn advance(&mut self, port: &mut Port, pe: u32) -> Result<bool> {
        let (end, mut is_refused) = (self.issued() - u64::from(self.is_open), false);
        while self.posted < end && !is_refused {
            let (number, operation) = (
                self.posted,
                &mut self.operations[(self.posted - self.retired) as usize],
            );
            if operation.gate > self.retired {
                break;
            }
            let is_posted = match &mut operation.body {
                Body::Message(Batch {
                    bytes,
                    kind,
                    landings,
                    ..
                }) => {
                    let header = Header {
                        kind: *kind,
                        number,
                        ..self.header
                    };
                    bytes[..Header::LEN].copy_from_slice(bytes_of(&header));
                    operation.is_pending = !landings.is_empty();
                    let is_sent = port.send(self.route, pe, bytes, operation.is_fenced)?;
                    self.header.sequence += u64::from(is_sent);
                    is_sent
                }
                // SAFETY: whoever pushed it keeps its memory until it is released.
                Body::Transfer(verb, local) => unsafe {
                    let local = match *local {
                        Local::InPlace(bytes, it) => {
                            Buffer(*bytes, std::ptr::with_exposed_provenance_mut::<c_void>(it))
                        }
                        Local::Staged(buffer, len, _) => {
                            let Buffer(bytes, descriptor) = port.staged(buffer, len);
                            Buffer(*bytes.keep(), descriptor)
                        }
                    };
                    let owner = Owner {
                        pe,
                        number: Some(number),
                    };
                    port.post((self.route, owner), *verb, local, operation.is_fenced)?
                },
            };
            self.posted += u64::from(is_posted);
            is_refused = !is_posted;
        }
        self.retire();
        Ok(is_refused)
    }

    #[inline(always)]
    fn retire(&mut self) {
        while self.released < self.posted
            && !self.operations[(self.released - self.retired) as usize].is_pending
        {
            self.released += 1;
        }
        while self.retired < self.released
            && (self.retired < self.answered || !self.operations[0].needs_answer)
        {
            self.operations.pop_front();
            self.retired += 1;
        }
        self.counts.released.store(self.released, Release);
        self.counts.retired.store(self.retired, Release);
    }

    fn posted_operation(&mut self, number: u64) -> Option<&mut Operation> {
        let index = (self.retired..self.posted)
            .contains(&number)
            .then(|| number - self.retired)?;
        self.operations.get_mut(index as usize)
    }

    /// The provider has completed an operation.
    pub fn complete(&mut self, port: &mut Port, number: u64) {
        if let Some(operation) = self.posted_operation(number) {
            operation.is_pending = false;
            if let Body::Transfer(_, Local::Staged(buffer, _, result)) = operation.body {
                result.inspect(|it| it.copy_from(port.staged(buffer, it.len()).0));
                port.staging().give_back(buffer);
            }
        }
        self.hear();
        self.retire();
    }

    /// An answer has come. A later one may have retired its message already.
    #[inline(always)]
    pub fn answer(&mut self, number: u64, mut results: &[u8]) -> Result<()> {
        if number >= self.posted {
            return Err(wire::garbled());
        }
        if let Some(Operation {
            body: Body::Message(batch),
            is_pending,
            ..
        }) = self.posted_operation(number)
        {
            let mut landings = batch.landings.drain(..);
            landings.try_for_each(|(dest, shape)| wire::land(&mut results, *dest, shape))?;
            *is_pending = false;
        }
        self.answered = self.answered.max(number + 1);
        self.hear();
        self.retire();
        Ok(())
    }

    pub fn hear(&mut self) {
        self.silent = 0;
    }

    /// Finds out if the PE has gone. It is called once in each `period`.
    pub fn check(
        &mut self,
        network: &Network,
        port: &mut Port,
        pe: u32,
        period: Duration,
    ) -> Result<()> {
        if self.is_idle() {
            self.hear();
            return Ok(());
        }
        self.silent += 1;
        if self.silent == 1 {
            self.timeout.reset();
            self.confirm(port, u64::MAX);
            // The PE does not see reads, and its own messages may be queued behind their data.
            return self.probe(port, pe);
        }
        // They grow rare, since they pile up behind a stopped PE.
        if network.is_stream() && (self.silent < 64 || self.silent.is_power_of_two()) {
            self.probe(port, pe)?;
        }
        self.timeout.spend(period)
    }

    /// Shows life. On a stream it fails if the connection has closed.
    pub fn probe(&self, port: &mut Port, pe: u32) -> Result<()> {
        let mut message = bytes_of(&self.header).into();
        port.send(self.route, pe, &mut message, false).map(drop)
    }
}
