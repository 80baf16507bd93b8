//! Requests between the PEs of a node, which no spml carries: a box in shared memory for each
//! asker, and a thread of the owner's that answers.

use std::cell::UnsafeCell;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, SeqCst};
use std::time::{Duration, Instant};
use std::{ptr, slice, thread};

use oxshmem_framework::{Error, Result};
use rustix::thread::futex;

/// As for an spml's requests.
pub(crate) const LARGEST_MESSAGE: usize = 256;
/// Long enough to span the gap between two pieces of a transfer.
const YIELDING: Duration = Duration::from_micros(300);
/// How often a sleeping asker looks whether the owner is still there.
const ASKER_SLEEP: futex::Timespec = futex::Timespec {
    tv_sec: 0,
    tv_nsec: 10_000_000,
};

const FREE: u32 = 0;
const TAKEN: u32 = 1;
const ASKED: u32 = 2;
const ANSWERED: u32 = 3;
const FAILED: u32 = 4;

/// A word whose changes wake those who sleep on it.
#[repr(C, align(64))]
struct Signal {
    value: AtomicU32,
    sleepers: AtomicU32,
}

impl Signal {
    fn set(&self, value: u32) {
        self.value.store(value, SeqCst);
        self.wake();
    }

    fn wake(&self) {
        if self.sleepers.load(SeqCst) > 0 {
            let _ = futex::wake(&self.value, futex::Flags::empty(), i32::MAX as u32);
        }
    }

    /// Yields for a while, and then sleeps once, unless the value is no longer `seen`.
    fn await_change(&self, seen: u32, timeout: Option<&futex::Timespec>) -> bool {
        let start = Instant::now();
        while self.value.load(Acquire) == seen {
            if start.elapsed() > YIELDING {
                self.sleepers.fetch_add(1, SeqCst);
                let _ = futex::wait(&self.value, futex::Flags::empty(), seen, timeout);
                self.sleepers.fetch_sub(1, SeqCst);
                break;
            }
            thread::yield_now();
        }
        self.value.load(Acquire) != seen
    }
}

#[repr(C)]
struct Mailbox {
    state: Signal,
    /// The owner's while the state is [`ASKED`], and otherwise of the asker that took the box.
    message: UnsafeCell<(usize, [u8; LARGEST_MESSAGE])>,
}

impl Mailbox {
    fn write(&self, bytes: &[u8], state: u32) {
        // SAFETY: the state gives the caller the message.
        let (len, room) = unsafe { &mut *self.message.get() };
        *len = bytes.len().min(LARGEST_MESSAGE);
        room[..*len].copy_from_slice(&bytes[..*len]);
        self.state.set(state);
    }

    fn read(&self) -> Vec<u8> {
        // SAFETY: the state gives the caller the message.
        let (len, room) = unsafe { &*self.message.get() };
        room[..*len].to_vec()
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Mailboxes<'a> {
    /// Counts requests.
    bell: &'a Signal,
    /// By position in the node.
    boxes: &'a [Mailbox],
}

impl Mailboxes<'_> {
    pub fn len(count: usize) -> usize {
        size_of::<Signal>() + count * size_of::<Mailbox>()
    }

    /// # Safety
    /// [`len`](Self::len) bytes at the start of a page began as zeros, and are used only as these.
    pub unsafe fn at(address: usize, count: usize) -> Self {
        let bell = ptr::with_exposed_provenance::<Signal>(address);
        // SAFETY: as the caller promises.
        unsafe {
            Self {
                bell: &*bell,
                boxes: slice::from_raw_parts(bell.add(1).cast(), count),
            }
        }
    }

    pub fn ring(self) {
        self.bell.value.fetch_add(1, SeqCst);
        self.bell.wake();
    }

    /// `check_owner` is called now and then during a long wait, and ends it with its error.
    pub fn ask(
        self,
        asker: usize,
        message: &[u8],
        check_owner: impl Fn() -> Result<()>,
    ) -> Result<Vec<u8>> {
        let mailbox = &self.boxes[asker];
        let state = &mailbox.state;
        // Another thread of this PE may have the box.
        while let Err(seen) = state.value.compare_exchange(FREE, TAKEN, Acquire, Acquire) {
            state.await_change(seen, Some(&ASKER_SLEEP));
        }
        mailbox.write(message, ASKED);
        self.ring();
        while !state.await_change(ASKED, Some(&ASKER_SLEEP)) {
            check_owner()?;
        }
        let (outcome, answer) = (state.value.load(Acquire), mailbox.read());
        state.set(FREE);
        match outcome {
            ANSWERED => Ok(answer),
            _ => Err(Error::failed(String::from_utf8_lossy(&answer))),
        }
    }

    /// Answers requests until `goes_on`, which is asked after each [`ring`](Self::ring), says no.
    pub fn attend(self, goes_on: impl Fn() -> bool, serve: impl Fn(&[u8]) -> Result<Vec<u8>>) {
        loop {
            let rung = self.bell.value.load(SeqCst);
            if !goes_on() {
                return;
            }
            for mailbox in self.boxes {
                if mailbox.state.value.load(Acquire) == ASKED {
                    match serve(&mailbox.read()) {
                        Ok(answer) => mailbox.write(&answer, ANSWERED),
                        Err(error) => mailbox.write(error.to_string().as_bytes(), FAILED),
                    }
                }
            }
            self.bell.await_change(rung, None);
        }
    }
}
