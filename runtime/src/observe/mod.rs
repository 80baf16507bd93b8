//! Lets check mode, tracing and ThreadSanitizer see the program's calls.
//!
//! With an observer, start-up leaves the fast paths closed, so every routine comes to
//! [`Routine::observe`]. Without one, that costs a branch, and no [`Event`] is made.

mod caller;
mod describe;
mod event;
mod sanitizer;

use std::cell::Cell;
use std::ptr;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use oxshmem_framework::Result;
use oxshmem_framework::sanitizer::ThreadSanitizer;

pub use self::caller::is_library_frame;
pub(crate) use self::caller::{Caller, library_code, library_file};
pub(crate) use self::event::{Atomic, Collective, Event, Fetched, LockAction, Transfer, What};
use crate::check::Checker;
use crate::config::RuntimeParams;
use crate::context::CtxHandle;
use crate::failure::{Op, Routine};
use crate::launcher::Launcher;
use crate::trace::Tracer;

/// Any thread may call it. The calls that the library makes for itself are not shown to it.
pub(crate) trait Observer: Send + Sync {
    /// The library works, and the program has not used it yet. Every PE is here.
    fn start(&self, _op: Op) -> Result<()> {
        Ok(())
    }

    /// An error ends the job.
    fn before(&self, op: Op, event: &Event) -> Result<()>;

    /// Whether it will itself perform this operation, which need not be complete on return.
    fn takes_over(&self, _op: Op, _event: &Event) -> Result<bool> {
        Ok(false)
    }

    /// `result` is the block or the context that was made, or 1 if a test got its lock; else 0.
    fn after(&self, op: Op, event: &Event, result: usize) -> Result<()>;

    /// Every PE is in its last finalization, and the library still works.
    fn finish(&self, op: Op) -> Result<()>;
}

/// Also true outside initialization, so that a call that comes then can be described.
static IS_ON: AtomicBool = AtomicBool::new(true);

thread_local! {
    /// Null, or the call that this thread is in.
    static CURRENT: Cell<*const Event> = const { Cell::new(ptr::null()) };
}

#[inline(always)]
pub(crate) fn is_on() -> bool {
    IS_ON.load(Relaxed)
}

/// The call that this thread is in. One that does not describe itself is known by `routine`.
pub(crate) fn current_event(routine: Routine) -> Event {
    // SAFETY: it is null or points into a frame that is further up this thread's stack.
    let current = unsafe { CURRENT.get().as_ref() };
    current.copied().unwrap_or_else(|| Event {
        routine,
        caller: Caller::by_unwinding(),
        what: What::Other,
    })
}

pub(crate) struct Observers {
    pub checker: Option<Checker>,
    tracer: Option<Tracer>,
}

impl Observers {
    /// Those that the parameters ask for. It comes before start-up has made any thread.
    pub fn new(params: &RuntimeParams) -> Self {
        let observers = Self {
            checker: Checker::new(params),
            tracer: None,
        };
        IS_ON.store(observers.iter().next().is_some(), Relaxed);
        observers
    }

    /// Collective, once the PEs are known to agree on whether to trace.
    pub fn start_tracing(&mut self, params: &RuntimeParams, launcher: Launcher) -> Result<()> {
        self.tracer = Tracer::start(params, launcher)?;
        IS_ON.fetch_or(self.tracer.is_some(), Relaxed);
        Ok(())
    }

    fn iter(&self) -> impl DoubleEndedIterator<Item = &dyn Observer> {
        let all = [
            ThreadSanitizer::get().map(|it| it as &dyn Observer),
            self.tracer.as_ref().map(|it| it as &dyn Observer),
            self.checker.as_ref().map(|it| it as &dyn Observer),
        ];
        all.into_iter().flatten()
    }

    /// Whether there is one that every PE has. A sanitizer may be in some executables only.
    pub fn are_job_wide(&self) -> bool {
        self.tracer.is_some() || self.checker.is_some()
    }

    /// Whether one has a thread that issues operations.
    pub fn has_thread(&self) -> bool {
        self.checker.as_ref().is_some_and(Checker::has_thread)
    }

    pub fn start(&self, op: Op) -> Result<()> {
        self.iter().try_for_each(|observer| observer.start(op))
    }

    pub fn finish(&self, op: Op) -> Result<()> {
        self.iter().rev().try_for_each(|it| it.finish(op))
    }
}

impl Drop for Observers {
    fn drop(&mut self) {
        IS_ON.store(true, Relaxed);
    }
}

impl Routine {
    /// [`Routine::run`] for a call that observers are to see.
    #[inline(always)]
    pub(crate) fn observe<T>(
        self,
        what: impl FnOnce() -> What,
        body: impl FnOnce(Op) -> Result<T>,
    ) -> T {
        self.observe_result(what, |_| 0, body)
    }

    /// The same, with what [`Observer::after`] is to know of the result.
    #[inline(always)]
    pub(crate) fn observe_result<T>(
        self,
        what: impl FnOnce() -> What,
        result: impl FnOnce(&T) -> usize,
        body: impl FnOnce(Op) -> Result<T>,
    ) -> T {
        match is_on() {
            true => self.observed(what(), result, body),
            false => self.run(body),
        }
    }

    #[cold]
    #[inline(never)]
    fn observed<T>(
        self,
        what: What,
        result: impl FnOnce(&T) -> usize,
        body: impl FnOnce(Op) -> Result<T>,
    ) -> T {
        let event = self.event(what);
        self.guard(|| {
            let op = begin(self, event.as_ref())?;
            let value = body(op)?;
            end(op, event.as_ref(), result(&value))?;
            Ok(value)
        })
    }

    /// `None` within another call.
    #[inline(never)]
    fn event(self, what: What) -> Option<Event> {
        CURRENT.get().is_null().then(|| Event {
            routine: self,
            caller: Caller::of(self, &what),
            what,
        })
    }
}

/// After an error the event stays current, for the message that ends the job.
#[inline(never)]
fn begin(routine: Routine, event: Option<&Event>) -> Result<Op> {
    event.inspect(|&event| CURRENT.set(event));
    let world = crate::world::current()?;
    let op = Op { world, routine };
    if let Some(event) = event {
        for observer in world.observers.iter() {
            observer.before(op, event)?;
        }
    }
    Ok(op)
}

#[inline(never)]
fn end(op: Op, event: Option<&Event>, result: usize) -> Result<()> {
    if let Some(event) = event {
        for observer in op.world.observers.iter().rev() {
            observer.after(op, event, result)?;
        }
        CURRENT.set(ptr::null());
    }
    Ok(())
}

impl Op {
    /// Tells observers that a routine which they do not see is about to quiet the default context.
    pub fn announce_quiet(self) {
        if is_on() {
            self.routine
                .observe(|| What::Quiet(CtxHandle::DEFAULT), |_| Ok(()));
        }
    }

    /// Whether an observer will perform the current call in the routine's place.
    #[inline(always)]
    pub fn is_taken_over(self) -> Result<bool> {
        #[cold]
        #[inline(never)]
        fn ask(op: Op) -> Result<bool> {
            let event = current_event(op.routine);
            let mut observers = op.world.observers.iter();
            observers.try_fold(false, |is_taken, observer| {
                Ok(is_taken || observer.takes_over(op, &event)?)
            })
        }
        if is_on() { ask(self) } else { Ok(false) }
    }
}
