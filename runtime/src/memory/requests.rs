//! Requests between the PEs of a node, which no spml carries: a slot in the owner's shared memory for
//! each asker, and a thread of the owner's that answers.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Relaxed, SeqCst};
use std::thread;
use std::time::{Duration, Instant};

use super::local::Local;
use crate::base::{Bytes, Error, Result, os, shared};
use crate::wait::{self, Futex, FutexWord, Waiter};

/// As for an spml's requests.
pub(super) const LARGEST_MESSAGE: usize = 256;
/// Long enough to span the gap between two pieces of a transfer.
const YIELDING: Duration = Duration::from_micros(300);

const ASKED: u32 = 1;
const ANSWERED: u32 = 2;
const FAILED: u32 = 3;

shared! {
    /// The owner's own holds the count of requests in place of a state.
    #[repr(align(64))]
    struct Slot {
        state: AtomicU32,
        sleepers: AtomicU32,
        len: AtomicU32,
        /// The owner's while the state is [`ASKED`], and otherwise the asker's.
        message: Bytes<LARGEST_MESSAGE>,
    }
}

impl Slot {
    fn write(&self, bytes: &[u8], state: u32) {
        let len = bytes.len().min(LARGEST_MESSAGE);
        self.message.first(len).copy_from(bytes[..len].into());
        self.len.store(len as u32, Relaxed);
        self.state.store(state, SeqCst);
    }

    fn read(&self) -> Vec<u8> {
        self.message
            .first(self.len.load(Relaxed) as usize)
            .read_only()
            .to_vec()
    }
}

/// One owner's slots: its doorbell, and then one for each rank in the node.
#[derive(Clone, Copy)]
pub(crate) struct Requests<'a>(pub Local<'a>);

impl<'a> Requests<'a> {
    pub(super) fn len(node_pes: usize) -> usize {
        (1 + node_pes) * size_of::<Slot>()
    }

    fn slot(self, index: usize) -> &'a Slot {
        self.0
            .part(index * size_of::<Slot>(), size_of::<Slot>())
            .view()
    }

    pub(super) fn ring(self) {
        let doorbell = self.slot(0);
        doorbell.state.fetch_add(1, SeqCst);
        if doorbell.sleepers.load(SeqCst) > 0 {
            os::futex_wake(doorbell.state.address());
        }
    }

    /// One thread of the asker's at a time may call it.
    pub fn ask(self, node_rank: usize, message: &[u8], mut waiter: Waiter<'a>) -> Result<Vec<u8>> {
        let slot = self.slot(1 + node_rank);
        let mut await_answer = || loop {
            match slot.state.load(Acquire) {
                ASKED => waiter.pause(Some(Futex::new(&slot.state, ASKED, &slot.sleepers)))?,
                state => return Ok::<_, Error>(state),
            }
        };
        // The last request's wait may have been cancelled.
        await_answer()?;
        slot.write(message, ASKED);
        self.ring();
        match await_answer()? {
            ANSWERED => Ok(slot.read()),
            _ => Err(Error::failed(String::from_utf8_lossy(&slot.read()))),
        }
    }

    /// Answers requests until `goes_on`, which is asked after each [`ring`](Self::ring), says no.
    pub(super) fn attend(
        self,
        node_pes: usize,
        goes_on: impl Fn() -> bool,
        serve: impl Fn(&[u8]) -> Result<Vec<u8>>,
    ) {
        let doorbell = self.slot(0);
        loop {
            let rung = doorbell.state.load(SeqCst);
            if !goes_on() {
                return;
            }
            let slots = (1..=node_pes).map(|index| self.slot(index));
            for slot in slots.filter(|slot| slot.state.load(Acquire) == ASKED) {
                match serve(&slot.read()) {
                    Ok(answer) => slot.write(&answer, ANSWERED),
                    Err(error) => slot.write(error.to_string().as_bytes(), FAILED),
                }
                wait::wake(&slot.state, &slot.sleepers);
            }
            // An idle service has no time limit, and so costs nothing.
            let start = Instant::now();
            while doorbell.state.load(Acquire) == rung && start.elapsed() < YIELDING {
                thread::yield_now();
            }
            if doorbell.state.load(Acquire) == rung {
                doorbell.sleepers.store(1, SeqCst);
                os::futex_wait(doorbell.state.address(), rung, None);
                doorbell.sleepers.store(0, SeqCst);
            }
        }
    }
}
