//! The thread that drives workers while the program does not.
//!
//! It sleeps on the workers' descriptors, except for those that the program has leased.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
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
    while !stop.load(SeqCst) {
        network.check()?;
        let workers = pool.workers();
        let mut patience = None;
        if !between_checks.is_zero() {
            if last_check.elapsed() >= between_checks {
                last_check = Instant::now();
                workers.iter().for_each(|it| it.lock().examine_endpoints());
            }
            patience = Some(between_checks.saturating_sub(last_check.elapsed()));
        }
        let mut descriptors = vec![PollFd::new(&network.bell, PollFlags::IN)];
        for worker in &workers {
            // A sleeper gives up the lease and then reads the flag, so one sees the other.
            worker.is_watched.store(false, SeqCst);
            let descriptor = worker.lease.expiry().unwrap_or_else(|| {
                worker.is_watched.store(true, SeqCst);
                if !serve(worker) {
                    patience = Some(Duration::ZERO);
                }
                worker.descriptor()
            });
            descriptors.push(PollFd::from_borrowed_fd(descriptor, PollFlags::IN));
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

/// Handles the worker's events. Says if there are no more, and it is armed.
fn serve(worker: &Worker) -> bool {
    (0..EVENTS_PER_TURN).any(|_| {
        let mut locked = worker.lock();
        !locked.progress() && locked.arm()
    })
}
