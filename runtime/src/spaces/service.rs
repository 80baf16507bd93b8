//! What a member does for those who cannot reach its segment themselves, without its program's help.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release, SeqCst};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};

use oxshmem_framework::{Amo, AmoKind, Error, Result};
use serde::{Deserialize, Serialize};

use super::depot::{DOCKS, Depot};
use crate::failure::bail;
use crate::kinds::{Lanes, Memory, Segment};
use crate::lock;
use crate::node::LARGEST_MESSAGE;
use crate::transfer::{Completion, Direction};

/// The most data that travels in a request or its answer.
pub(super) const INLINE: usize = LARGEST_MESSAGE - 32;

/// A registered region, as a PE beyond the transport needs to know it.
#[derive(Serialize, Deserialize)]
pub(super) struct Window {
    pub region: u32,
    pub address: u64,
    pub key: Vec<u8>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Card {
    /// `None` if the transport cannot reach it.
    pub segment: Option<Window>,
    pub docks: Window,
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

/// Offsets are in the segment. All but a step are complete when they are answered.
#[derive(Serialize, Deserialize)]
pub(super) enum Request<'a> {
    /// Up to [`INLINE`] bytes of the serialized [`Card`].
    Card {
        from: usize,
    },
    Write {
        offset: usize,
        bytes: &'a [u8],
    },
    Read {
        offset: usize,
        len: usize,
    },
    /// The answer is the old value, or empty if that is not wanted.
    Atomic {
        offset: usize,
        width: usize,
        #[serde(with = "AmoDef")]
        amo: Amo,
        fetches: bool,
    },
    /// The answer is a dock's number, or empty if all are taken.
    Claim,
    /// Completes the dock's last copy, and starts one between a half of it and the segment.
    Step {
        dock: usize,
        half: usize,
        direction: Direction,
        offset: usize,
        len: usize,
    },
    /// Completes the dock's last copy, and frees the dock.
    Release {
        dock: usize,
    },
}

#[derive(Default)]
struct Dock {
    is_taken: AtomicBool,
    lanes: Lanes,
}

pub(super) struct Service {
    docks: [Dock; DOCKS],
    lanes: Lanes,
    card: Vec<u8>,
    is_open: AtomicBool,
    depot: Arc<Depot>,
    segment: Arc<Segment>,
}

/// By the space's id.
static SERVICES: Mutex<BTreeMap<u64, Arc<Service>>> = Mutex::new(BTreeMap::new());

/// Answers a request that came by any way.
pub(crate) fn serve(message: &[u8]) -> Result<Vec<u8>> {
    let Ok((id, request)) = postcard::from_bytes::<(u64, Request<'_>)>(message) else {
        return Err(Error::unsupported("this PE serves no such request"));
    };
    let Some(service) = lock(&SERVICES).get(&id).cloned() else {
        bail!("the space has been destroyed there");
    };
    catch_unwind(AssertUnwindSafe(|| service.answer(request)))
        .unwrap_or_else(|payload| Err(Error::panicked(&*payload)))
}

fn within(whole: Memory<'_>, offset: usize, len: usize) -> Result<Memory<'_>> {
    if offset.checked_add(len).is_none_or(|end| end > whole.len) {
        bail!("{len} bytes at offset {offset} are outside the segment");
    }
    Ok(whole.part(offset, len))
}

impl Service {
    fn answer(&self, request: Request<'_>) -> Result<Vec<u8>> {
        let (lanes, part) = (&self.lanes, |offset, len| {
            within(self.segment.memory(), offset, len)
        });
        let mut answer = Vec::new();
        // SAFETY: ranges are checked, and copies of the message and the answer end here.
        unsafe {
            match request {
                Request::Card { from } => answer.extend(self.card.iter().skip(from).take(INLINE)),
                Request::Write { offset, bytes } => {
                    let source = Memory::host(bytes.as_ptr().expose_provenance(), bytes.len());
                    lanes.copy_now(part(offset, source.len)?, source)?;
                }
                Request::Read { offset, len } => {
                    answer.resize(len.min(INLINE), 0);
                    let dest = Memory::host(answer.as_mut_ptr().expose_provenance(), answer.len());
                    lanes.copy_now(dest, part(offset, dest.len)?)?;
                }
                Request::Atomic {
                    offset,
                    width,
                    amo,
                    fetches,
                } => {
                    let word = part(offset, width)?;
                    match fetches {
                        true => answer.extend(lanes.fetch(word, amo)?.to_le_bytes()),
                        false => lanes.post(word, amo).and_then(|()| lanes.complete())?,
                    }
                }
                Request::Claim => {
                    let claim = |dock: &Dock| !dock.is_taken.swap(true, Acquire);
                    answer.extend(self.docks.iter().position(claim).map(|dock| dock as u8));
                }
                Request::Step {
                    dock,
                    half,
                    direction,
                    offset,
                    len,
                } => {
                    let lanes = &self.docks[dock].lanes;
                    let half = within(self.depot.docks(), self.depot.shape.half(dock, half), len)?;
                    let (dest, source) = direction.order(half, part(offset, len)?);
                    lanes.complete()?;
                    lanes.copy(dest, source, Completion::AtQuiet)?;
                }
                Request::Release { dock } => {
                    self.docks[dock].lanes.complete()?;
                    self.docks[dock].is_taken.store(false, Release);
                }
            }
        }
        Ok(answer)
    }
}

/// A service that answers until this is dropped.
pub(super) struct Running {
    id: u64,
    service: Arc<Service>,
    thread: Option<JoinHandle<()>>,
}

impl Running {
    /// `card` is for members beyond the transport. Only neighbours need a thread of the runtime's.
    pub fn start(
        id: u64,
        segment: Arc<Segment>,
        depot: Arc<Depot>,
        card: Option<Card>,
        serves_neighbours: bool,
    ) -> Result<Self> {
        let service = Arc::new(Service {
            docks: Default::default(),
            lanes: Lanes::default(),
            card: postcard::to_stdvec(&card).map_err(Error::failed)?,
            is_open: AtomicBool::new(true),
            depot,
            segment,
        });
        let docks = service.docks.iter().map(|dock| &dock.lanes);
        for lanes in docks.chain([&service.lanes]) {
            lanes.prepare(service.segment.kind.gpu())?;
        }
        let own = service.clone();
        let attend = move || {
            let _ignored = oxshmem_framework::sanitizer::Ignored::begin();
            own.depot
                .mailboxes()
                .attend(|| own.is_open.load(SeqCst), serve)
        };
        let builder = thread::Builder::new().name("oxshmem-space".into());
        let thread = serves_neighbours
            .then(|| builder.spawn(attend))
            .transpose()?;
        lock(&SERVICES).insert(id, service.clone());
        Ok(Self {
            id,
            service,
            thread,
        })
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        lock(&SERVICES).remove(&self.id);
        self.service.is_open.store(false, SeqCst);
        if let Some(thread) = self.thread.take() {
            self.service.depot.mailboxes().ring();
            // `serve` catches what could have made it panic.
            let _ = thread.join();
        }
    }
}
