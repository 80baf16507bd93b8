//! What surrounds a call into the runtime. It lets go of the interpreter, keeps the job from ending
//! meanwhile, ends a wait for a signal or a time-out, and turns an error into an exception.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, PoisonError, RwLock};
use std::time::{Duration, Instant};

use oxshmem::routines::hosted::Leaving;
use oxshmem::routines::{Cause, Dest, Error, Result, Source, Unused, UserBuffer, hosted, setup};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

pyo3::import_exception!(oxshmem._errors, Timeout);

mod exception {
    pyo3::import_exception!(oxshmem._errors, Error);
    pyo3::import_exception!(oxshmem._errors, ArgumentError);
}

/// Running the handlers takes the interpreter from other threads.
const SIGNAL_PERIOD: Duration = Duration::from_millis(20);

/// An address and a length in bytes.
pub type Range = (usize, usize);

thread_local!(static IS_IN_CALL: Cell<bool> = const { Cell::new(false) });

/// # Safety
/// The range is memory that the caller keeps for as long as the buffer's type says.
pub unsafe fn buffer<const W: bool, const L: bool>(
    (address, len): Range,
) -> PyResult<UserBuffer<'static, W, L>> {
    if address == 0 && len > 0 {
        return Err(PyValueError::new_err("the buffer has no memory"));
    }
    // SAFETY: as the caller promises.
    Ok(unsafe { UserBuffer::new(std::ptr::with_exposed_provenance::<u8>(address), len) })
}

pub type Buffers = (Vec<Dest<'static, false>>, Vec<Source<'static, false>>);

fn raise(error: Error) -> PyErr {
    match error.cause() {
        Cause::Argument => exception::ArgumentError::new_err(error.to_string()),
        Cause::TimedOut => Timeout::new_err(error.to_string()),
        _ => exception::Error::new_err(error.to_string()),
    }
}

/// One call's watch for signals and for its time-out.
pub struct Watch {
    start: Instant,
    timeout: Option<Duration>,
    looked: Cell<Duration>,
    /// By a signal's handler.
    raised: RefCell<Option<PyErr>>,
}

impl Watch {
    pub fn check(&self) -> Result<()> {
        let waited = self.start.elapsed();
        if waited - self.looked.get() >= SIGNAL_PERIOD && self.raised.borrow().is_none() {
            self.looked.set(waited);
            // Only the main thread runs handlers, and another may not attach once Python is ending.
            if rustix::thread::gettid() == rustix::process::getpid() {
                self.raised
                    .replace(Python::attach(|py| py.check_signals().err()));
            }
        }
        match self.timeout {
            _ if self.raised.borrow().is_some() => Err(Error::new(
                Cause::Cancelled,
                "it was interrupted by a signal",
            )),
            Some(timeout) if waited >= timeout => Err(Error::new(
                Cause::TimedOut,
                format_args!("the timeout of {timeout:?} has passed"),
            )),
            _ => Ok(()),
        }
    }
}

/// Runs `body` apart from the interpreter. `timeout` is in seconds.
pub fn watched<T: Send>(
    py: Python<'_>,
    timeout: Option<f64>,
    body: impl FnOnce(&Watch) -> Result<T> + Send,
) -> PyResult<T> {
    struct InCall;
    impl Drop for InCall {
        fn drop(&mut self) {
            IS_IN_CALL.set(false);
        }
    }
    if IS_IN_CALL.replace(true) {
        return Err(raise(Error::new(
            Cause::State,
            "a signal handler cannot call oxshmem while it interrupts a call; raise an exception in it instead",
        )));
    }
    let _in_call = InCall;
    let (outcome, raised) = py.detach(|| {
        let timeout = timeout.and_then(|it| Duration::try_from_secs_f64(it.max(0.0)).ok());
        let watch = Rc::new(Watch {
            start: Instant::now(),
            timeout,
            looked: Cell::default(),
            raised: RefCell::default(),
        });
        let shared = watch.clone();
        (
            hosted::interruptible(move || shared.check(), || body(&watch)),
            watch.raised.take(),
        )
    });
    raised.map_or_else(|| outcome.map_err(raise), Err)
}

/// One job's, shared by all its objects.
#[derive(Default)]
pub struct Life {
    /// Every call holds it.
    has_ended: RwLock<bool>,
    is_ending: AtomicBool,
    /// A signal's handler has asked for the end, in the middle of a call.
    owes_end: AtomicBool,
    /// A kernel that waits for other PEs has been started.
    pub has_waiting_kernels: AtomicBool,
}

fn ended() -> Error {
    Error::new(Cause::State, "the job has ended")
}

impl Life {
    pub fn call<T: Send>(
        self: &Arc<Self>,
        py: Python<'_>,
        timeout: Option<f64>,
        body: impl FnOnce() -> Result<T> + Send,
    ) -> PyResult<T> {
        let outcome = watched(py, timeout, |_| {
            // Before the lock, which a thread of the parent may have had.
            if !setup::takes_part() {
                return Err(Error::new(
                    Cause::State,
                    "this process was forked from a PE, and is not in its job",
                ));
            }
            let (has_ended, life) = (
                self.has_ended
                    .read()
                    .unwrap_or_else(PoisonError::into_inner),
                self.clone(),
            );
            let goes_on = move || {
                if life.is_ending.load(Relaxed) {
                    Err(ended())
                } else {
                    Ok(())
                }
            };
            if *has_ended {
                Err(ended())
            } else {
                hosted::interruptible(goes_on, body)
            }
        });
        if self.owes_end.load(Relaxed) && !IS_IN_CALL.get() {
            self.end(py, None, |unused| {
                hosted::abandon(self.how_to_leave(true), unused);
                Ok(())
            })?;
        }
        outcome
    }

    pub fn how_to_leave(&self, fails_others: bool) -> Leaving {
        match fails_others {
            _ if self.has_waiting_kernels.load(Relaxed) => Leaving::Stuck,
            true => Leaving::Failed,
            false => Leaving::Done,
        }
    }

    /// The same for a collective over the job, which cannot be taken up again once it is cut short.
    pub fn call_together<T: Send>(
        self: &Arc<Self>,
        py: Python<'_>,
        body: impl FnOnce() -> Result<T> + Send,
    ) -> PyResult<T> {
        self.call(py, None, || {
            body().inspect_err(|it| _ = (it.cause() == Cause::Cancelled).then(|| hosted::fail(it)))
        })
    }

    /// Cuts short the other threads' calls, and runs `body` unless the job has ended.
    pub fn end(
        &self,
        py: Python<'_>,
        timeout: Option<f64>,
        body: impl FnOnce(Unused) -> Result<()> + Send,
    ) -> PyResult<()> {
        self.is_ending.store(true, Relaxed);
        if IS_IN_CALL.get() {
            self.owes_end.store(true, Relaxed);
            return Ok(());
        }
        watched(py, timeout, |_| {
            if !setup::takes_part() {
                return Ok(());
            }
            let mut has_ended = self
                .has_ended
                .write()
                .unwrap_or_else(PoisonError::into_inner);
            if std::mem::replace(&mut *has_ended, true) {
                Ok(())
            } else {
                // SAFETY: every call holds that lock, and none starts after this.
                body(unsafe { Unused::vouch() })
            }
        })
    }
}
