//! The thread that drives workers while the program does not.
//!
//! It sleeps on the workers' descriptors, except for those that the program has leased. Where a
//! device has no events it naps instead.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};
use std::{io, mem, ptr};

use oxshmem_framework::Result;
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use crate::endpoint::CHECKS_PER_TIMEOUT;
use crate::network::{GRACE, Network};
use crate::worker::{Pool, Worker};

/// Keeps one busy worker from holding up the others.
const EVENTS_PER_TURN: usize = 64;
/// The longest delay for a peer, where nothing would wake the thread.
const LONGEST_NAP: Duration = Duration::from_millis(1);

pub struct ProgressThread {
    network: Arc<Network>,
    stop: Arc<AtomicBool>,
    handle: Option<JoinHandle<()>>,
}

impl ProgressThread {
    pub fn spawn(network: &Arc<Network>, pool: &Arc<Pool>) -> Result<Self> {
        let stop = Arc::new(AtomicBool::new(false));
        let shared = (network.clone(), pool.clone(), stop.clone());
        let body = move || {
            let _ignored = oxshmem_framework::sanitizer::Ignored::begin();
            let (network, pool, stop) = shared;
            if let Err(error) = run(&network, &pool, &stop) {
                // A blocked call reports it too, and can name its routine.
                thread::park_timeout(GRACE);
                if !stop.load(SeqCst) {
                    let _ = network.host.end_job(&error.to_string());
                }
            }
        };
        let builder = thread::Builder::new().name("oxshmem-ucx".into());
        Ok(Self {
            network: network.clone(),
            stop,
            handle: Some(with_signals_blocked(|| builder.spawn(body))?),
        })
    }
}

impl Drop for ProgressThread {
    fn drop(&mut self) {
        self.stop.store(true, SeqCst);
        self.network.ring();
        if let Some(handle) = self.handle.take() {
            handle.thread().unpark();
            // The panic hook has reported a panic.
            let _ = handle.join();
        }
    }
}

/// A thread inherits the mask, and the program's signals are for its own threads.
fn with_signals_blocked<T>(spawn: impl FnOnce() -> T) -> T {
    // SAFETY: zeroes are a valid set, and only this thread's mask changes, for a moment.
    unsafe {
        let (mut all, mut before) = (mem::zeroed(), mem::zeroed());
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut before);
        let result = spawn();
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, ptr::null_mut());
        result
    }
}

fn run(network: &Network, pool: &Pool, stop: &AtomicBool) -> Result<()> {
    let between_checks = network.params.timeout / CHECKS_PER_TIMEOUT;
    let mut last_check = Instant::now();
    let has_events = network.context.devices.has_events();
    let (mut traffic, mut last_traffic) = (0, Instant::now());
    while !stop.load(SeqCst) {
        network.check()?;
        let workers = pool.workers();
        let mut patience = None;
        if !between_checks.is_zero() {
            if last_check.elapsed() >= between_checks {
                last_check = Instant::now();
                network.liveness.end_period();
                let locked = workers.iter().filter_map(|it| it.lock_unless_fencing());
                locked.for_each(|it| it.examine_endpoints());
            }
            patience = Some(between_checks.saturating_sub(last_check.elapsed()));
        }
        let mut descriptors = vec![PollFd::new(&network.bell, PollFlags::IN)];
        for worker in &workers {
            // A sleeper gives up the lease and then reads the flag, so one sees the other.
            worker.is_watched.store(false, SeqCst);
            if let Some(expiry) = worker.lease.expiry() {
                descriptors.push(PollFd::from_borrowed_fd(expiry, PollFlags::IN));
                continue;
            }
            worker.is_watched.store(true, SeqCst);
            let state = serve(worker);
            if state == Served::Armed {
                descriptors.push(PollFd::from_borrowed_fd(worker.descriptor(), PollFlags::IN));
            }
            let nap = match state {
                Served::Armed if has_events => continue,
                // Traffic comes in bursts, so the naps start short.
                Served::Armed => {
                    let now = network.traffic.0.load(Relaxed);
                    if mem::replace(&mut traffic, now) != now {
                        last_traffic = Instant::now();
                    }
                    LONGEST_NAP.min(last_traffic.elapsed() / 2)
                }
                Served::Busy => Duration::ZERO,
                Served::Fencing => LONGEST_NAP,
            };
            patience = Some(patience.map_or(nap, |it: Duration| it.min(nap)));
        }
        let patience = patience.and_then(|time| Timespec::try_from(time).ok());
        match poll(&mut descriptors, patience.as_ref()) {
            Ok(_) | Err(rustix::io::Errno::INTR) => {}
            Err(error) => return Err(io::Error::from(error).into()),
        }
        if !descriptors[0].revents().is_empty() {
            let _ = rustix::io::read(&network.bell, &mut [0; 8]);
        }
    }
    Ok(())
}

#[derive(PartialEq)]
enum Served {
    /// It has no more events.
    Armed,
    Busy,
    Fencing,
}

fn serve(worker: &Worker) -> Served {
    for _ in 0..EVENTS_PER_TURN {
        let Some(mut locked) = worker.lock_unless_fencing() else {
            return Served::Fencing;
        };
        if !locked.progress() && locked.arm() {
            return Served::Armed;
        }
    }
    Served::Busy
}
