//! What a member does for those who cannot reach its segment themselves, without its program's help.
//!
//! Its staging buffer has stages, each lent to one transfer at a time, and each of two halves, so that
//! one is filled while the other is emptied. After them come the node's requests.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release, SeqCst};
use std::thread::JoinHandle;

use oxshmem_framework::transport::spawn_without_signals;
use oxshmem_framework::{Amo, AmoKind};
use serde::{Deserialize, Serialize};

use super::local::{Direction, Local};
use super::queues::Queues;
use super::requests::{LARGEST_MESSAGE, Requests};
use super::segment::Segment;
use crate::base::{Error, Result, bail};
use crate::job::Hosts;

/// The most data that travels in a request or its answer.
pub(crate) const INLINE: usize = LARGEST_MESSAGE - 32;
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

/// Offsets are in the segment. All but a step are complete when they are answered.
#[derive(Serialize, Deserialize)]
pub(crate) enum Request<'a> {
    /// At an offset.
    Write(usize, &'a [u8]),
    /// From an offset, so many bytes.
    Read(usize, usize),
    /// At an offset, on so many bytes. The answer is the old value, if that is wanted.
    Atomic(usize, usize, #[serde(with = "AmoDef")] Amo, bool),
    /// The answer is a stage's number, or empty if all are taken.
    Claim,
    /// Completes a stage's last copy, and starts one between a half of it and bytes at an offset.
    Step([usize; 2], Direction, usize, usize),
    /// Completes a stage's last copy, and frees it.
    Release(usize),
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "AmoKind")]
enum AmoKindDef {
    Fetch,
    Swap,
    CompareSwap,
    Add,
    And,
    Or,
    Xor,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Amo")]
struct AmoDef {
    #[serde(with = "AmoKindDef")]
    kind: AmoKind,
    operand: u64,
    compare: u64,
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

fn within(segment: &Segment, offset: usize, len: usize) -> Result<Local<'_>> {
    if offset
        .checked_add(len)
        .is_none_or(|end| end > segment.len())
    {
        bail!("{len} bytes at offset {offset} are outside the segment");
    }
    Ok(segment.local().part(offset, len))
}

impl State {
    fn answer(&self, request: &[u8]) -> Result<Vec<u8>> {
        let (queues, mut answer) = (&self.queues, Vec::new());
        let part = |offset, len| within(&self.segment, offset, len);
        match postcard::from_bytes(request).map_err(Error::failed)? {
            Request::Write(offset, bytes) => {
                queues.copy(part(offset, bytes.len())?, bytes.into())?
            }
            Request::Read(offset, len) => {
                answer.resize(len.min(INLINE), 0);
                let source = part(offset, answer.len())?;
                queues.copy(answer.as_mut_slice().into(), source)?;
            }
            Request::Atomic(offset, width, amo, true) => {
                answer.extend(queues.fetch(part(offset, width)?, amo)?.to_le_bytes());
            }
            Request::Atomic(offset, width, amo, false) => queues.post(part(offset, width)?, amo)?,
            Request::Claim => {
                let free = self
                    .stages
                    .iter()
                    .position(|stage| !stage.0.swap(true, Acquire));
                answer.extend(free.map(|stage| stage as u8));
            }
            Request::Step([stage, half], direction, offset, len) => {
                let half = within(&self.staging, self.shape.half(stage, half), len)?;
                let queues = &self.stages[stage].1;
                queues.complete()?;
                // SAFETY: an arena waits for its device's queues before it lets go of either.
                let ends = [half, part(offset, len)?].map(|end| unsafe { end.lasting() });
                let (dest, source) = direction.order(ends[0], ends[1]);
                queues.copy(dest, source)?;
            }
            Request::Release(stage) => {
                self.stages[stage].1.complete()?;
                self.stages[stage].0.store(false, Release);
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
