//! Reaches variables that could not be moved onto a file, in a job with no network: a thread of their
//! owner's copies them to and from a staging buffer in shared memory, and does their atomics.

use std::ptr;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};

use oxshmem_framework::sanitizer::Ignored;
use oxshmem_framework::{Amo, Block, MemKind, Result, SpanMut};

use crate::node::Mailboxes;
use crate::transfer::Direction;
use crate::{copy, lock};

const STAGING: usize = 256 << 10;

/// Addresses are offsets in the segment, which the asker has checked against the same executable.
#[derive(Clone, Copy)]
enum Request {
    Copy(Direction),
    Atomic(Amo),
}

/// One asker's. It is the owner's from the message that names it until the answer.
#[repr(C, align(64))]
struct Slot {
    bytes: [u8; STAGING],
    request: Request,
    offset: usize,
    len: usize,
}

/// A PE's block of mailboxes and slots, in any process of the node.
pub(crate) struct Port {
    block: Arc<dyn Block>,
    address: usize,
    node_pes: usize,
    /// This process's threads take turns at its slot.
    turn: Mutex<()>,
}

impl Port {
    pub fn new(block: Arc<dyn Block>, node_pes: usize) -> Result<Self> {
        Ok(Self {
            address: block.address()?,
            block,
            node_pes,
            turn: Mutex::default(),
        })
    }

    fn slot_offset(node_pes: usize, asker: usize) -> usize {
        Mailboxes::len(node_pes).next_multiple_of(align_of::<Slot>()) + asker * size_of::<Slot>()
    }

    fn slot(&self, asker: usize) -> *mut Slot {
        ptr::with_exposed_provenance_mut(self.address + Self::slot_offset(self.node_pes, asker))
    }

    fn mailboxes(&self) -> Mailboxes<'_> {
        // SAFETY: they start the block, which began as zeros and is mapped while `self` lives.
        unsafe { Mailboxes::at(self.address, self.node_pes) }
    }

    /// Runs in the owner, whose segment starts at `base`.
    fn answer(&self, base: usize, message: &[u8]) -> Result<Vec<u8>> {
        let slot = self.slot(bytemuck::pod_read_unaligned(message));
        // SAFETY: the asker has filled its slot and waits, and has checked the variables' range.
        unsafe {
            let (variables, len) = (
                ptr::with_exposed_provenance_mut(base + (*slot).offset),
                (*slot).len,
            );
            match (*slot).request {
                Request::Copy(direction) => {
                    let (dest, source) =
                        direction.order((&raw mut (*slot).bytes).cast(), variables);
                    copy::bytes(dest, source, len);
                    Ok(Vec::new())
                }
                Request::Atomic(amo) => Ok(SpanMut::new(variables, len)
                    .apply(amo)?
                    .to_ne_bytes()
                    .into()),
            }
        }
    }
}

/// A PE's way to the variables of one neighbour. Each operation is complete on return.
pub(crate) struct Client<'a, F> {
    pub port: &'a Port,
    /// This PE's position in the node.
    pub asker: usize,
    /// Ends a long wait with its error, if the owner has gone.
    pub check_owner: F,
}

impl<F: Fn() -> Result<()>> Client<'_, F> {
    /// The caller has the turn.
    fn ask(&self, request: Request, offset: usize, len: usize) -> Result<Vec<u8>> {
        let slot = self.port.slot(self.asker);
        // SAFETY: the slot is this thread's until it asks.
        unsafe {
            (&raw mut (*slot).request).write(request);
            ((*slot).offset, (*slot).len) = (offset, len);
        }
        let (mailboxes, message) = (self.port.mailboxes(), self.asker.to_ne_bytes());
        mailboxes.ask(self.asker, &message, &self.check_owner)
    }

    /// # Safety
    /// `len` bytes are valid at `local`, and at `offset` of the segment.
    pub unsafe fn transfer(
        &self,
        direction: Direction,
        offset: usize,
        local: *mut u8,
        len: usize,
    ) -> Result<()> {
        let staging = self.port.slot(self.asker).cast::<u8>();
        for done in (0..len).step_by(STAGING) {
            let (len, _turn) = (STAGING.min(len - done), lock(&self.port.turn));
            let (dest, source) = direction.order(local.wrapping_add(done), staging);
            // SAFETY: it is a piece of the caller's buffer, and the slot is this thread's.
            let carry = || unsafe { copy::bytes(dest, source, len) };
            if direction == Direction::Put {
                carry();
            }
            self.ask(Request::Copy(direction), offset + done, len)?;
            if direction == Direction::Get {
                carry();
            }
        }
        Ok(())
    }

    /// # Safety
    /// An aligned word of `width` bytes is at `offset` of the segment, and takes `amo`.
    pub unsafe fn atomic(&self, offset: usize, width: usize, amo: Amo) -> Result<u64> {
        let _turn = lock(&self.port.turn);
        let old = self.ask(Request::Atomic(amo), offset, width)?;
        Ok(bytemuck::pod_read_unaligned(&old))
    }
}

/// The owner's thread, which answers until this is dropped.
pub(crate) struct Server {
    port: Arc<Port>,
    is_open: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

impl Server {
    /// The block costs no memory until it is used.
    pub fn start(host: &dyn MemKind, base: usize, node_pes: usize) -> Result<Self> {
        let len = Port::slot_offset(node_pes, node_pes);
        let port = Arc::new(Port::new(crate::memory::committed(host, len)?, node_pes)?);
        let is_open = Arc::new(AtomicBool::new(true));
        let (own, goes_on) = (port.clone(), is_open.clone());
        let attend = move || {
            let _ignored = Ignored::begin();
            let answer = |message: &[u8]| own.answer(base, message);
            own.mailboxes().attend(|| goes_on.load(SeqCst), answer)
        };
        let builder = thread::Builder::new().name("oxshmem-statics".into());
        Ok(Self {
            port,
            is_open,
            thread: Some(builder.spawn(attend)?),
        })
    }

    pub fn block(&self) -> &dyn Block {
        &*self.port.block
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.is_open.store(false, SeqCst);
        self.port.mailboxes().ring();
        let _ = self.thread.take().map(JoinHandle::join);
    }
}
