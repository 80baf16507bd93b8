//! The thread that serves other PEs, and moves this PE's work, while the program computes.

use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::base::{Base, GRACE};
use super::spawn_without_signals;
use crate::error::{Error, Result, catch_panic};

/// Dropping it ends the thread.
pub struct ProgressThread {
    base: Arc<Base>,
    stop: Arc<AtomicBool>,
    handle: Option<JoinHandle<()>>,
}

impl ProgressThread {
    /// Calls `serve`, sleeps as that asks or until [`Base::wake`], and so on. A failure, whoever
    /// finds it, ends the job.
    pub fn spawn(
        name: &str,
        base: &Arc<Base>,
        mut serve: impl FnMut(&mut Turn) -> Result<()> + Send + 'static,
    ) -> Result<Self> {
        let (base, stop) = (base.clone(), Arc::<AtomicBool>::default());
        let shared = (base.clone(), stop.clone());
        let body = move || {
            let ((base, stop), mut turn) = (shared, Turn::default());
            while !stop.load(SeqCst) {
                if let Err(error) = base.check() {
                    // A blocked call reports it too, and can name its routine.
                    thread::park_timeout(GRACE);
                    if !stop.load(SeqCst) {
                        let _ = base.host.end_job(&error.to_string());
                    }
                    return;
                }
                let outcome = catch_panic(|| serve(&mut turn).and_then(|()| turn.sleep(&base)));
                outcome.unwrap_or_else(|error| base.fail(error));
            }
        };
        let handle = spawn_without_signals(name, None, body).map_err(Error::from);
        let handle = Some(handle.map_err(|error| error.context("cannot start a progress thread"))?);
        Ok(Self { base, stop, handle })
    }
}

impl Drop for ProgressThread {
    fn drop(&mut self) {
        self.stop.store(true, SeqCst);
        self.base.wake();
        if let Some(handle) = self.handle.take() {
            handle.thread().unpark();
            let _ = handle.join();
        }
    }
}

/// What ends the progress thread's next sleep. Each turn starts with nothing.
#[derive(Default)]
pub struct Turn {
    watched: Vec<PollFd<'static>>,
    ready: Vec<RawFd>,
    limit: Option<Duration>,
}

impl Turn {
    /// Wakes when `source` is readable. Says, once, whether it was so at the end of the last sleep.
    pub fn watch(&mut self, source: impl AsFd) -> bool {
        let fd = source.as_fd().as_raw_fd();
        // SAFETY: it is only polled, which is harmless even if it has been closed by then.
        let source = unsafe { BorrowedFd::borrow_raw(fd) };
        let entry = PollFd::from_borrowed_fd(source, PollFlags::IN);
        self.watched.push(entry);
        self.ready.extract_if(.., |it| *it == fd).count() > 0
    }

    /// Wakes after at most `time`.
    pub fn within(&mut self, time: Duration) {
        self.limit = Some(self.limit.map_or(time, |limit| limit.min(time)));
    }

    /// A timer: says whether `period` has passed since `last`, and wakes when it next will have.
    pub fn every(&mut self, period: Duration, last: &mut Instant) -> bool {
        let now = Instant::now();
        let is_due = now - *last >= period;
        if is_due {
            *last = now;
        }
        self.within(period - (now - *last));
        is_due
    }

    fn sleep(&mut self, base: &Base) -> Result<()> {
        self.watch(&base.wakeup);
        let limit = self.limit.take().and_then(|it| Timespec::try_from(it).ok());
        match poll(&mut self.watched, limit.as_ref()) {
            Ok(_) | Err(rustix::io::Errno::INTR) => {}
            Err(error) => return Err(Error::failed(error).context("cannot wait for events")),
        }
        let ready = self.watched.drain(..).filter(|it| !it.revents().is_empty());
        self.ready.clear();
        self.ready.extend(ready.map(|it| it.as_fd().as_raw_fd()));
        if self.ready.contains(&base.wakeup.as_raw_fd()) {
            let _ = rustix::io::read(&base.wakeup, &mut [0; 8]);
        }
        Ok(())
    }
}
