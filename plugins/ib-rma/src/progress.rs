//! The thread that serves other PEs, and moves this PE's work while its program computes.

use std::os::fd::OwnedFd;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};
use std::{io, mem, ptr};

use oxshmem_framework::{Error, Result};
use rustix::event::{EventfdFlags, PollFd, PollFlags, Timespec, eventfd, poll};
use rustix::io::Errno;

use crate::engine::Engine;
use crate::responder::Responder;
use crate::verbs::{blank, cannot};
use crate::wire::{Datagram, Step};

/// Between turns while some lane needs polling.
const TICK: Duration = Duration::from_millis(1);
/// Between turns otherwise. They find a silent peer, and the failure of a put that nobody waits for.
const IDLE_TICK: Duration = Duration::from_secs(1);

/// Wakes the thread.
pub struct Bell {
    descriptor: OwnedFd,
    /// While it is set the thread comes round soon anyway, and ringing costs no system call.
    ticking: AtomicBool,
    closing: AtomicBool,
}

impl Bell {
    pub fn new() -> Result<Self> {
        let descriptor = eventfd(0, EventfdFlags::CLOEXEC).map_err(io::Error::from);
        Ok(Self {
            descriptor: descriptor.map_err(cannot("make an eventfd"))?,
            ticking: AtomicBool::new(false),
            closing: AtomicBool::new(false),
        })
    }

    pub fn ring(&self) {
        if !self.ticking.swap(true, SeqCst) {
            self.wake();
        }
    }

    fn wake(&self) {
        // Only a full counter refuses, and that wakes the thread as well.
        let _ = rustix::io::write(&self.descriptor, &1u64.to_ne_bytes());
    }
}

/// Dropping it ends the thread.
pub struct Progress {
    engine: Arc<Engine>,
    thread: Option<JoinHandle<()>>,
}

impl Progress {
    pub fn start(engine: &Arc<Engine>) -> Result<Self> {
        let (responder, shared) = (Responder::new(&engine.endpoint)?, engine.clone());
        let body = move || {
            let _ignored = oxshmem_framework::sanitizer::Ignored::begin();
            let result = catch_unwind(AssertUnwindSafe(|| run(&shared, responder)));
            if let Err(error) = result.unwrap_or_else(|cause| Err(Error::panicked(&*cause))) {
                // There is nobody else to tell.
                let _ = shared.endpoint.host.end_job(&error.to_string());
            }
        };
        let builder = thread::Builder::new().name("oxshmem-ib".into());
        let thread = without_signals(|| builder.spawn(body));
        Ok(Self {
            engine: engine.clone(),
            thread: Some(thread.map_err(cannot("start a progress thread"))?),
        })
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        let bell = &self.engine.endpoint.bell;
        bell.closing.store(true, SeqCst);
        bell.wake();
        mem::take(&mut self.thread).map(JoinHandle::join);
    }
}

/// A thread inherits its mask, and signals are for the program's threads.
fn without_signals<T>(spawn: impl FnOnce() -> T) -> T {
    let (mut all, mut before) = (blank!(libc::sigset_t), blank!(libc::sigset_t));
    // SAFETY: both sets are ours.
    unsafe {
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut before);
    }
    let spawned = spawn();
    // SAFETY: as above.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &before, ptr::null_mut()) };
    spawned
}

fn run(engine: &Engine, mut responder: Responder) -> Result<()> {
    let endpoint = &*engine.endpoint;
    let mut last_turn = Instant::now();
    while !endpoint.bell.closing.load(SeqCst) {
        endpoint.mailbox.received.arm()?;
        responder.completions.arm()?;
        let mut asked = false;
        while responder.poll(endpoint)?
            | endpoint.mailbox.poll(endpoint.card.token, |datagram| {
                handle(engine, &mut responder, &datagram)
            })?
        {
            asked = true;
            // A flood of requests must not hold up this PE's own work.
            if last_turn.elapsed() >= TICK {
                last_turn = tend(engine)?;
            }
        }
        // Serving a request is no reason to contend for the lanes.
        if !asked || last_turn.elapsed() >= TICK {
            last_turn = tend(engine)?;
        }
        sleep(engine)?;
    }
    Ok(())
}

fn tend(engine: &Engine) -> Result<Instant> {
    engine.lanes().try_for_each(|lane| lane.tend())?;
    Ok(Instant::now())
}

fn handle(engine: &Engine, responder: &mut Responder, datagram: &Datagram) -> Result<()> {
    let endpoint = &engine.endpoint;
    match &datagram.step {
        Step::Connect(peer) => match responder.accept(endpoint, datagram, peer) {
            Ok(Ok(())) => Ok(()),
            // The PE will ask again.
            Ok(Err(setback)) => {
                let text = format!("cannot answer PE {} yet: {setback}", datagram.pe);
                endpoint.host.log(1, &text)
            }
            Err(error) => Err(endpoint.blame(datagram.pe, error)),
        },
        Step::Accept => engine.lane(datagram.lane as usize).map_or(Ok(()), |lane| {
            lane.accepted(datagram.pe, datagram.queue_pair)
        }),
    }
}

/// Until a completion, an incident, the bell or the next tick.
fn sleep(engine: &Engine) -> Result<()> {
    let (events, bell) = (&engine.endpoint.events, &engine.endpoint.bell);
    let incidents = &engine.endpoint.incidents;
    // Cleared before looking: a lane that gets work after the look then rings.
    bell.ticking.store(false, SeqCst);
    let mut tick = IDLE_TICK;
    if engine.lanes().any(|lane| lane.needs_polling()) {
        bell.ticking.store(true, SeqCst);
        tick = TICK;
    }
    let mut sources = [
        PollFd::new(events, PollFlags::IN),
        PollFd::new(incidents, PollFlags::IN),
        PollFd::new(&bell.descriptor, PollFlags::IN),
    ];
    match poll(&mut sources, Timespec::try_from(tick).ok().as_ref()) {
        Ok(_) | Err(Errno::INTR) => {}
        Err(error) => return Err(cannot("wait for the RDMA device")(error.into())),
    }
    let [completed, reported, rung] = sources.map(|source| !source.revents().is_empty());
    if reported {
        incidents.check()?;
    }
    if completed {
        events.take()?;
    }
    if rung {
        rustix::io::read(&bell.descriptor, &mut [0; 8]).map_err(io::Error::from)?;
    }
    Ok(())
}
