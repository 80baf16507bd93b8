//! The host's end of a context's queue: it issues the entries, and reports a kernel's mistake.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::{Duration, Instant};
use std::{hint, thread};

use oxshmem_framework::{Action, Error, Host, Members, Result, Work};

use crate::layout::*;
use crate::ring::Ring;

/// A GPU wakes nobody, so this is the most that an idle proxy adds to an operation.
const SLEEP: Duration = Duration::from_micros(200);
/// With no queue there are only mistakes to look for.
const LONG_SLEEP: Duration = Duration::from_millis(50);
/// How long it waits for an entry that is announced. Sending the two apart costs more than that.
const LINGER: Duration = Duration::from_micros(15);

pub struct Proxy {
    members: Arc<dyn Members>,
    ring: Arc<Ring>,
    spin: Duration,
    /// The first that it has not taken.
    ticket: u64,
    /// What it has taken: each one's PE, its count of fences, and what it is.
    taken: Vec<(u32, u32, Work)>,
    batch: Vec<Work>,
}

impl Proxy {
    pub fn new(members: Arc<dyn Members>, ring: Arc<Ring>, spin: Duration) -> Self {
        Self {
            members,
            ring,
            spin,
            ticket: 0,
            taken: Vec::new(),
            batch: Vec::new(),
        }
    }

    /// Returns once it is closing and the queue is empty. Any error ends the job, since a kernel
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
            self.ring
                .rounds
                .store(self.ring.rounds.load(Relaxed) + 1, Release);
            if self.ring.depth > 0 && self.sweep()? {
                last_work = Some(Instant::now());
            } else if was_closing {
                return Ok(());
            } else if self.ring.depth == 0 {
                thread::park_timeout(LONG_SLEEP);
            } else if last_work.is_some_and(|then| then.elapsed() < self.spin) {
                // What a kernel has sent is often answered.
                self.members.progress()?;
                thread::yield_now();
            } else {
                thread::park_timeout(SLEEP);
            }
        }
    }

    /// Issues what is ready, a batch for each PE, completes it, and says whether there was any.
    fn sweep(&mut self) -> Result<bool> {
        self.take_entries()?;
        if self.taken.is_empty() {
            return Ok(false);
        }
        self.taken.sort_by_key(|it| it.0);
        for of_one in self.taken.chunk_by(|a, b| a.0 == b.0) {
            let (pe, mut fences, _) = of_one[0];
            self.batch.clear();
            self.batch.extend(of_one.iter().map(|&(_, own, work)| Work {
                follows_fence: (std::mem::replace(&mut fences, own) != own).into(),
                ..work
            }));
            // SAFETY: kernels leave the local bytes alone until the entries are complete.
            unsafe { self.members.issue(pe, &self.batch) }.map_err(|error| {
                let (what, len) = match self.batch[0].action {
                    _ if self.batch.len() > 1 => return error.context("a kernel's operations"),
                    Action::PUT => ("put", self.batch[0].len),
                    Action::GET => ("get", self.batch[0].len),
                    _ => ("atomic", self.batch[0].len),
                };
                error.context(format_args!("a kernel's {what} of {len} bytes"))
            })?;
        }
        let completing = |error: Error| error.context("cannot complete a kernel's operations");
        self.members.quiet().map_err(completing)?;
        self.ring.head().completed.0.store(self.ticket, Release);
        Ok(true)
    }

    /// It takes half the ring at most, so that kernels fill the other half meanwhile.
    fn take_entries(&mut self) -> Result<()> {
        self.taken.clear();
        let (end, mut deadline) = (self.ticket + self.ring.depth.div_ceil(2) as u64, None);
        while self.ticket < end {
            let entry = self.ring.entry(self.ticket);
            // SAFETY: the entry is in the buffer, and its doorbell is only used atomically.
            if unsafe { &(*entry).doorbell }.load(Acquire) == self.ticket + 1 {
                // SAFETY: from the doorbell until its ticket is complete, it is the proxy's.
                let request = unsafe { (*entry).request };
                self.take(request)?;
                deadline = (request.is_followed != 0).then(|| Instant::now() + LINGER);
            } else if deadline.is_some_and(|deadline| Instant::now() < deadline) {
                hint::spin_loop();
            } else {
                break;
            }
        }
        Ok(())
    }

    fn take(&mut self, request: Request) -> Result<()> {
        let overwritten = || Error::failed("a queue entry has been overwritten");
        let action = match request.op {
            PUT | PUT_INLINE => Action::PUT,
            GET | GET_INLINE => Action::GET,
            ATOMIC => Action::POST,
            FETCHING_ATOMIC => Action::FETCH,
            _ => return Err(overwritten()),
        };
        let (local, tickets, count) = match request.op {
            PUT | GET => (request.local, 1, request.count as usize),
            _ => (
                self.ring.payload(self.ticket),
                request.len.div_ceil(PAYLOAD),
                1,
            ),
        };
        if !(1..=self.ring.depth.min(MOST_TICKETS)).contains(&tickets) {
            return Err(overwritten());
        }
        let operands = [request.operand, request.compare];
        let work = Work {
            offset: request.offset & !IN_SCRATCH,
            local,
            len: request.len,
            count,
            strides: operands.map(|stride| stride as isize),
            operands,
            action,
            amo: request.amo,
            follows_fence: 0,
            is_in_scratch: (request.offset & IN_SCRATCH != 0).into(),
            is_on_host: (request.op >= PUT_INLINE).into(),
        };
        self.taken.push((request.pe, request.fences, work));
        self.ticket += tickets as u64;
        Ok(())
    }

    fn check_fault(&self) -> Result<()> {
        let fault = &self.ring.head().fault;
        let mistake = fault.mistake.load(Acquire);
        if mistake == 0 {
            return Ok(());
        }
        let [value, len, block, thread] =
            [&fault.value, &fault.len, &fault.block, &fault.thread].map(|word| word.load(Relaxed));
        let (number, last) = (value as i32, self.members.count()? - 1);
        let what = match mistake {
            GLOBAL_EXIT => return self.members.exit(number),
            BAD_PE => format!("PE {number} is out of range: the context has PEs 0 to {last}"),
            BAD_ADDRESS => format!(
                "address {value:#x} is not symmetric: {len} bytes from there are not all in the \
                 context's space"
            ),
            MISALIGNED => format!("address {value:#x} is misaligned for a value of {len} bytes"),
            BAD_COMPARISON => format!("comparison {number} is none of SHMEM_CMP_*"),
            BAD_SIGNAL_OP => format!("signal operation {number} is none of SHMEM_SIGNAL_*"),
            BAD_TEAM if value == 0 => "the team is SHMEM_TEAM_INVALID".into(),
            BAD_TEAM => format!(
                "the context has no team {value:#x}: it has been destroyed, or has a member outside \
                 the space, or was made while a member had more teams than ctx_cuda_teams or \
                 ctx_hip_teams allows"
            ),
            BAD_ROOT => format!(
                "the root PE {number} is out of range: the team has PEs 0 to {}",
                len.wrapping_sub(1)
            ),
            _ => "the context's memory has been overwritten".into(),
        };
        Err(Error::failed(format_args!(
            "thread {thread} of block {block} of a kernel: {what}"
        )))
    }
}
