//! The host's end of a context's queues: it posts their entries, and reports a kernel's mistake.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::{Duration, Instant};
use std::{ptr, thread};

use oxshmem_framework::{Amo, Buffer, Device, Error, Host, Members, Result, SpanMut};

use crate::layout::*;

/// A GPU wakes nobody, so this is the most that an idle proxy adds to an operation.
const SLEEP: Duration = Duration::from_micros(200);
/// With no queues there are only mistakes to look for.
const LONG_SLEEP: Duration = Duration::from_millis(50);

/// A context's pinned memory: its fault, each queue's count, and each queue's entries.
pub struct Rings {
    start: usize,
    pub count: usize,
    pub depth: usize,
    _buffer: Arc<dyn Buffer>,
}

impl Rings {
    pub fn bytes(count: usize, depth: usize) -> usize {
        size_of::<Fault>() + count * (size_of::<Completed>() + depth * size_of::<Entry>())
    }

    pub fn new(device: &dyn Device, count: usize, depth: usize) -> Result<Self> {
        let len = Self::bytes(count, depth);
        let buffer = device.allocate_pinned(len)?;
        let rings = Self {
            start: buffer.address()?,
            count,
            depth,
            _buffer: buffer,
        };
        // SAFETY: it is the new buffer, which is host memory.
        unsafe { rings.at::<u8>(0).write_bytes(0, len) };
        Ok(rings)
    }

    fn at<T>(&self, offset: usize) -> *mut T {
        ptr::with_exposed_provenance_mut(self.start + offset)
    }

    pub fn fault(&self) -> &Fault {
        // SAFETY: it is in the buffer, which drivers align to a page, and is made of atomics.
        unsafe { &*self.at(0) }
    }

    pub fn completed(&self, queue: usize) -> &AtomicU64 {
        assert!(queue < self.count);
        // SAFETY: as for the fault.
        unsafe { &(*self.at::<Completed>(Self::bytes(queue, 0))).0 }
    }

    pub fn entry(&self, queue: usize, ticket: u64) -> *mut Entry {
        assert!(queue < self.count);
        let index = queue * self.depth + (ticket as usize & (self.depth - 1));
        self.at(Self::bytes(self.count, 0) + index * size_of::<Entry>())
    }
}

/// How far the proxy has got in one queue.
#[derive(Default)]
struct Cursor {
    pe: u32,
    ticket: u64,
    completed: u64,
    fences: u64,
}

pub struct Proxy {
    members: Arc<dyn Members>,
    rings: Arc<Rings>,
    cursors: Vec<Cursor>,
    spin: Duration,
}

impl Proxy {
    /// `queued` has the PE of each queue.
    pub fn new(
        members: Arc<dyn Members>,
        rings: Arc<Rings>,
        queued: &[u32],
        spin: Duration,
    ) -> Self {
        let cursor = |&pe| Cursor {
            pe,
            ..Cursor::default()
        };
        Self {
            members,
            rings,
            cursors: queued.iter().map(cursor).collect(),
            spin,
        }
    }

    /// Returns once it is closing and the queues are empty. Any error ends the job, since a kernel
    /// may be waiting for the entry.
    pub fn run(mut self, is_closing: &AtomicBool, host: &dyn Host) {
        let outcome = catch_unwind(AssertUnwindSafe(|| self.serve(is_closing)));
        if let Err(error) = outcome.unwrap_or_else(|payload| Err(Error::panicked(&*payload))) {
            // In a job it does not return.
            let _ = host.end_job(&error.to_string());
        }
    }

    fn serve(&mut self, is_closing: &AtomicBool) -> Result<()> {
        let mut last_work = None;
        loop {
            let was_closing = is_closing.load(Acquire);
            self.check_fault()?;
            if self.sweep()? {
                last_work = Some(Instant::now());
            } else if was_closing {
                return Ok(());
            } else if self.cursors.is_empty() {
                thread::park_timeout(LONG_SLEEP);
            } else if last_work.is_some_and(|then| then.elapsed() < self.spin) {
                thread::yield_now();
            } else {
                thread::park_timeout(SLEEP);
            }
        }
    }

    /// Posts all that is ready, completes it with one quiet, and says whether there was any.
    fn sweep(&mut self) -> Result<bool> {
        let (members, mut has_posted) = (&*self.members, false);
        for (queue, cursor) in self.cursors.iter_mut().enumerate() {
            loop {
                let entry = self.rings.entry(queue, cursor.ticket);
                // SAFETY: the entry is in the buffer, and its doorbell is only used atomically.
                if unsafe { &(*entry).doorbell }.load(Acquire) != cursor.ticket + 1 {
                    break;
                }
                // SAFETY: from the doorbell until its ticket is complete, it is the proxy's.
                unsafe { cursor.post(members, entry) }?;
                has_posted = true;
            }
        }
        if has_posted {
            let completing = |error: Error| error.context("cannot complete a kernel's operations");
            members.quiet().map_err(completing)?;
            for (queue, cursor) in self.cursors.iter_mut().enumerate() {
                if std::mem::replace(&mut cursor.completed, cursor.ticket) < cursor.ticket {
                    self.rings.completed(queue).store(cursor.ticket, Release);
                }
            }
        }
        Ok(has_posted)
    }

    fn check_fault(&self) -> Result<()> {
        let fault = self.rings.fault();
        let mistake = fault.mistake.load(Acquire);
        if mistake == 0 {
            return Ok(());
        }
        let [value, len, block, thread] =
            [&fault.value, &fault.len, &fault.block, &fault.thread].map(|word| word.load(Relaxed));
        let (number, last) = (value as i32, self.members.count()? - 1);
        let what = match mistake {
            BAD_PE => format!("PE {number} is out of range: the context has PEs 0 to {last}"),
            BAD_ADDRESS => format!(
                "address {value:#x} is not symmetric: {len} bytes from there are not all in the \
                 context's space"
            ),
            MISALIGNED => format!("address {value:#x} is misaligned for a value of {len} bytes"),
            BAD_COMPARISON => format!("comparison {number} is none of SHMEM_CMP_*"),
            BAD_SIGNAL_OP => format!("signal operation {number} is none of SHMEM_SIGNAL_*"),
            _ => "the context's memory has been overwritten".into(),
        };
        Err(Error::failed(format_args!(
            "thread {thread} of block {block} of a kernel: {what}"
        )))
    }
}

impl Cursor {
    /// # Safety
    /// No kernel touches the entry until its ticket is complete.
    unsafe fn post(&mut self, members: &dyn Members, entry: *mut Entry) -> Result<()> {
        // SAFETY: as the caller promises.
        let (work, payload) = unsafe { ((*entry).work, (&raw mut (*entry).payload).cast()) };
        let (pe, offset, len) = (self.pe, work.offset, work.len);
        let has_fence = std::mem::replace(&mut self.fences, work.fences) != work.fences;
        if has_fence && self.completed < self.ticket {
            members.fence()?;
        }
        self.ticket += 1;

        let overwritten = || Error::failed("a queue entry has been overwritten");
        let local = match work.op {
            PUT | GET => ptr::with_exposed_provenance_mut(work.local),
            _ if len <= PAYLOAD => payload,
            _ => return Err(overwritten()),
        };
        // SAFETY: it is the payload, or a buffer that the kernel keeps until the ticket is complete.
        let local = unsafe { SpanMut::new(local, len) };
        let amo = Amo {
            kind: *AMOS.get(work.amo as usize).ok_or_else(overwritten)?,
            operand: work.operand,
            compare: work.compare,
        };
        let (what, posted) = match work.op {
            // SAFETY: the kernel leaves the bytes alone until the entry is complete.
            PUT | PUT_INLINE => ("put", unsafe { members.put(pe, offset, local.read_only()) }),
            // SAFETY: as above.
            GET | GET_INLINE => ("get", unsafe { members.get(pe, offset, local) }),
            ATOMIC => ("atomic", members.post(pe, offset, len, amo)),
            FETCHING_ATOMIC => {
                let old = members.fetch(pe, offset, len, amo);
                ("atomic", old.map(|old| local.store_word(old)))
            }
            _ => return Err(overwritten()),
        };
        posted.map_err(|error| error.context(format_args!("a kernel's {what} of {len} bytes")))
    }
}
