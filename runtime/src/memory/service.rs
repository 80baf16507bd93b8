//! What a member does for those who cannot reach its segment themselves, without its program's help.
//!
//! Its staging buffer has stages, each lent to one transfer at a time, and each of two halves, so that
//! one is filled while the other is emptied. After them come the node's requests.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Release, SeqCst};
use std::sync::atomic::{AtomicBool, fence};
use std::thread::JoinHandle;

use oxshmem_framework::transport::spawn_without_signals;
use oxshmem_framework::{AmoKind, Strided};

use super::local::Local;
use super::parcel::{INLINE, Op, Request, Then};
use super::queues::Queues;
use super::requests::Requests;
use super::segment::Segment;
use crate::base::{Error, Result, bail};
use crate::job::Hosts;

/// Up to so many aligned bytes are quicker stored as words than copied.
const AS_WORDS: usize = 16;
const STAGES: usize = 2;

/// What the staging buffers of an arena have in common.
#[derive(Clone, Copy)]
pub(crate) struct StagingShape {
    pub(super) node_pes: usize,
    /// The size of half a stage, in whole pages.
    pub chunk: usize,
}

impl StagingShape {
    /// The stages come first, so that nodes of any size agree on where they are.
    pub fn half(self, stage: usize, half: usize) -> usize {
        (2 * stage + half) * self.chunk
    }

    pub fn requests(self, buffer: Local<'_>) -> Requests<'_> {
        Requests(buffer.part(self.half(STAGES, 0), Requests::len(self.node_pes)))
    }

    pub(super) fn len(self) -> usize {
        let requests = Requests::len(self.node_pes);
        self.half(STAGES, 0) + requests.next_multiple_of(rustix::param::page_size())
    }
}

struct State {
    /// Whether each is taken, and its queue.
    stages: [(AtomicBool, Queues); STAGES],
    queues: Queues,
    is_open: AtomicBool,
    shape: StagingShape,
    staging: Segment,
    segment: Segment,
}

fn within(whole: Local<'_>, offset: usize, len: usize) -> Result<Local<'_>> {
    if offset.checked_add(len).is_none_or(|end| end > whole.len()) {
        bail!("{len} bytes at offset {offset} are outside the segment");
    }
    Ok(whole.part(offset, len))
}

/// A list of operations that is being started.
struct Run<'a> {
    queues: &'a Queues,
    segment: Local<'a>,
    /// Stores that have yet to be started, since many together cost less.
    words: Vec<(Local<'a>, u64)>,
    /// What is left of the room for what it reads.
    answer: Local<'a>,
}

impl<'a> Run<'a> {
    /// Starts all of `list`. `place` has the same bytes, and stays until they are complete.
    fn start(mut self, list: &[u8], place: Local<'a>, bulk: Local<'a>) -> Result<()> {
        let mut rest = list;
        while !rest.is_empty() {
            let op;
            (op, rest) = postcard::take_from_bytes(rest).map_err(Error::failed)?;
            if !self.hold(&op)? {
                self.store_words()?;
                self.perform(
                    op,
                    |bytes| place.part(bytes.as_ptr().addr() - list.as_ptr().addr(), bytes.len()),
                    bulk,
                )?;
                // On the host nothing else keeps their order.
                fence(Release);
            }
        }
        self.store_words()
    }

    /// Keeps `op` for later if it only stores a device's words, and says whether it did.
    fn hold(&mut self, op: &Op<'_>) -> Result<bool> {
        match *op {
            _ if self.segment.gpu().is_none() => return Ok(false),
            Op::Atomic(offset, width, amo, false) if amo.kind == AmoKind::Swap => self
                .words
                .push((within(self.segment, offset, width)?, amo.operand)),
            Op::Write(offset, bytes)
                if bytes.len() <= AS_WORDS && (offset | bytes.len()) % 4 == 0 =>
            {
                let width = if (offset | bytes.len()) % 8 == 0 {
                    8
                } else {
                    4
                };
                let words = within(self.segment, offset, bytes.len())?.pieces(width);
                self.words
                    .extend(words.map(|(at, word)| match bytes[at..at + width] {
                        [a, b, c, d] => (word, u32::from_ne_bytes([a, b, c, d]).into()),
                        ref wide => (word, bytemuck::pod_read_unaligned(wide)),
                    }));
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn store_words(&mut self) -> Result<()> {
        self.queues.store_words(&std::mem::take(&mut self.words))
    }

    fn next_answer(&mut self, len: usize) -> Result<Local<'a>> {
        let next = within(self.answer, 0, len)?;
        self.answer = self.answer.part(len, self.answer.len() - len);
        Ok(next)
    }

    fn perform(
        &mut self,
        op: Op<'_>,
        place_of: impl Fn(&[u8]) -> Local<'a>,
        bulk: Local<'a>,
    ) -> Result<()> {
        let (queues, segment) = (self.queues, self.segment);
        match op {
            Op::Write(offset, bytes) => {
                queues.copy(within(segment, offset, bytes.len())?, place_of(bytes))
            }
            Op::Read(offset, len) => {
                queues.copy(self.next_answer(len)?, within(segment, offset, len)?)
            }
            Op::Atomic(offset, width, amo, false) => {
                queues.post(within(segment, offset, width)?, amo)
            }
            Op::Atomic(offset, width, amo, true) => {
                let old = queues.fetch(within(segment, offset, width)?, amo)?;
                self.next_answer(width)
                    .map(|it| it.span_mut().store_word(old))
            }
            Op::Move {
                direction,
                offset,
                at,
                len,
                count,
                stride,
            } => {
                let (dest_stride, source_stride) = direction.order(len as isize, stride);
                let shape = Strided {
                    len,
                    count,
                    dest_stride,
                    source_stride,
                };
                let packed = within(bulk, at, len.saturating_mul(count))?;
                let (dest, source) =
                    direction.order(packed, within(segment, offset, shape.extent(stride))?);
                queues.copy_strided(dest, source, shape)
            }
        }
    }
}

impl State {
    fn run<'a>(&'a self, queues: &'a Queues, answer: Local<'a>) -> Run<'a> {
        // SAFETY: an arena waits for its device's queues before it lets go of its memory.
        let segment = unsafe { self.segment.local().lasting() };
        Run {
            queues,
            segment,
            words: Vec::new(),
            answer,
        }
    }

    fn answer(&self, request: &[u8]) -> Result<Vec<u8>> {
        let mut answer = Vec::new();
        match postcard::from_bytes(request).map_err(Error::failed)? {
            Request::Inline(list, read) => {
                answer.resize(read.min(INLINE), 0);
                // SAFETY: the queues are completed before either goes, even after an error.
                let [place, room] = [list.into(), answer.as_mut_slice().into()]
                    .map(|it| unsafe { Local::lasting(it) });
                let started = self
                    .run(&self.queues, room)
                    .start(list, place, place.part(0, 0));
                started.and(self.queues.complete())?;
            }
            Request::Claim => {
                let free = self
                    .stages
                    .iter()
                    .position(|stage| !stage.0.swap(true, Acquire));
                answer.extend(free.map(|stage| stage as u8));
            }
            Request::Run {
                stage,
                half,
                bulk,
                list,
                then,
            } => {
                // SAFETY: as for the segment.
                let staging = unsafe { self.staging.local().lasting() };
                let half = within(staging, self.shape.half(stage, half), self.shape.chunk)?;
                let (place, (is_taken, queues)) = (within(half, bulk, list)?, &self.stages[stage]);
                queues.complete()?;
                let room = half.part(bulk + list, half.len() - bulk - list);
                self.run(queues, room)
                    .start(&place.span().to_vec(), place, half.part(0, bulk))?;
                if then != Then::Nothing {
                    queues.complete()?;
                }
                if then == Then::Release {
                    is_taken.store(false, Release);
                }
            }
            Request::Flush => {
                let gpu = self.segment.kind().gpu();
                gpu.map(|gpu| gpu.device.flush_remote_writes())
                    .transpose()?;
            }
        }
        Ok(answer)
    }
}

/// It answers until it is dropped.
pub(super) struct Service {
    id: u64,
    hosts: Arc<Hosts>,
    state: Arc<State>,
    thread: Option<JoinHandle<()>>,
}

impl Service {
    /// Only neighbours need a thread of the runtime's: a transport has its own.
    pub fn start(
        hosts: &Arc<Hosts>,
        id: u64,
        (segment, staging): (Segment, Segment),
        shape: StagingShape,
        serves_neighbours: bool,
    ) -> Result<Self> {
        let ((stages, queues), is_open) = (Default::default(), AtomicBool::new(true));
        let state = Arc::new(State {
            stages,
            queues,
            is_open,
            shape,
            staging,
            segment,
        });
        for queues in state.stages.iter().map(|it| &it.1).chain([&state.queues]) {
            queues.prepare(state.segment.kind().gpu())?;
        }
        let own = state.clone();
        let answer = move |request: &[u8]| {
            let answer = catch_unwind(AssertUnwindSafe(|| own.answer(request)));
            answer
                .unwrap_or_else(|payload| Err(oxshmem_framework::Error::panicked(&*payload).into()))
        };
        // Before the thread starts, since a neighbour may have asked already.
        hosts.add_service(id, Arc::new(answer));
        let (own, all) = (state.clone(), hosts.clone());
        let attend = move || {
            let goes_on = || own.is_open.load(SeqCst);
            let requests = shape.requests(own.staging.local());
            requests.attend(shape.node_pes, goes_on, |message| all.serve(message));
        };
        let mut service = Self {
            id,
            hosts: hosts.clone(),
            state,
            thread: None,
        };
        if serves_neighbours {
            let thread = spawn_without_signals("oxshmem-service", None, attend);
            service.thread = Some(thread.map_err(Error::failed)?);
        }
        Ok(service)
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        self.hosts.remove_service(self.id);
        self.state.is_open.store(false, SeqCst);
        if let Some(thread) = self.thread.take() {
            self.state.shape.requests(self.state.staging.local()).ring();
            // What could have made it panic is caught.
            let _ = thread.join();
        }
        self.state.segment.kind().gpu().inspect(|gpu| gpu.settle());
    }
}
