//! What all of a transport's threads share: the host, the first failure and the way to wait.

use std::fmt::Display;
use std::os::fd::OwnedFd;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};
use std::{io, thread};

use rustix::event::{EventfdFlags, eventfd};

use super::{Waiter, lock};
use crate::{Error, Host, Job, Result};

/// A peer's connections close a moment before its launcher can say why: a signal, or
/// `shmem_global_exit`. That account and its exit status are the better ones, so they go first.
pub const GRACE: Duration = Duration::from_millis(500);

/// One transport on one PE.
pub struct Base {
    /// The runtime.
    pub host: Arc<dyn Host>,
    /// What it says of the job.
    pub job: Job,
    /// Each wait starts with a copy.
    pub waiter: Waiter,
    pub(super) wakeup: OwnedFd,
    pub(super) channels: AtomicUsize,
    /// The cause, and the PE that is lost and since when, if that is the failure.
    failure: OnceLock<(String, Option<(u32, Instant)>)>,
    hint: Mutex<String>,
}

impl Base {
    /// Where PEs outnumber cores, `waiter` yields from the first poll: the peer may need this core.
    pub fn new(host: Arc<dyn Host>, mut waiter: Waiter) -> Result<Arc<Self>> {
        let job = host.job()?;
        if job.oversubscribed {
            waiter.yield_after = Duration::ZERO;
        }
        let wakeup = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK);
        Ok(Arc::new(Self {
            host,
            job,
            waiter,
            wakeup: wakeup.map_err(io::Error::from)?,
            channels: AtomicUsize::new(0),
            failure: OnceLock::new(),
            hint: Mutex::default(),
        }))
    }

    /// Has the progress thread take a turn.
    pub fn wake(&self) {
        // It fails only if the count is full, and then the thread wakes anyway.
        let _ = rustix::io::write(&self.wakeup, &1u64.to_ne_bytes());
    }

    /// Such as `PE 3 on node2`.
    pub fn name(&self, pe: u32) -> String {
        let host = self.host.host_name(pe).map(|host| format!(" on {host}"));
        format!("PE {pe}{}", host.unwrap_or_default())
    }

    /// The answer of `register_device`: the `key` that `library` made, or none, so that the runtime
    /// stages that memory. It logs which, and why.
    pub fn reach_or_stage(&self, library: &str, key: Result<Vec<u8>>) -> Result<Option<Vec<u8>>> {
        let note = match &key {
            Ok(_) => format!("{library} reaches device memory itself"),
            Err(error) => format!("device memory is staged: {error}"),
        };
        self.host.log(1, &note).map(|()| key.ok())
    }

    /// Records a failure, unless there is one. From now on no worker is driven, so nothing more is
    /// written to the buffers of calls that give up.
    #[cold]
    pub fn fail(&self, cause: impl Display) {
        let _ = self.failure.set((cause.to_string(), None));
        self.wake();
    }

    /// The same for the loss of `pe`, unless every channel is gone: peers that finalize hang up.
    #[cold]
    pub fn lose(&self, pe: u32, cause: impl Display) {
        if self.channels.load(SeqCst) > 0 {
            let lost = Some((pe, Instant::now()));
            let _ = self.failure.set((cause.to_string(), lost));
            self.wake();
        }
    }

    /// Keeps the library's latest complaint, which often explains a failure.
    pub fn hint(&self, text: impl Display) {
        *lock(&self.hint) = format!(" ({text})");
    }

    /// Whether a failure is recorded.
    #[inline]
    pub fn has_failed(&self) -> bool {
        self.failure.get().is_some()
    }

    /// Returns the failure, if there is one.
    #[inline]
    pub fn check(&self) -> Result<()> {
        let failure = self.failure.get();
        failure.map_or(Ok(()), |(cause, lost)| Err(self.report(cause, *lost)))
    }

    #[cold]
    fn report(&self, cause: &str, lost: Option<(u32, Instant)>) -> Error {
        let lost = lost.map(|(pe, since)| {
            thread::sleep(GRACE.saturating_sub(since.elapsed()));
            format!("cannot reach {}: ", self.name(pe))
        });
        Error::failed(lost.unwrap_or_default() + cause + &lock(&self.hint))
    }
}
