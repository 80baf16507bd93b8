//! Lets check mode, tracing and ThreadSanitizer see the program's calls. The calls that the library
//! makes for itself are not shown to them.
//!
//! With an observer, start-up leaves the fast paths closed, so every routine comes here. Without one,
//! that costs a branch, and no [`Event`] is made.

mod caller;
mod check;
mod current;
mod describe;
mod event;
pub mod trace;

use std::sync::Arc;

use oxshmem_framework::sanitizer::ThreadSanitizer;

pub(crate) use self::check::report;
use self::check::{Checker, Threads};
pub(crate) use self::current::{Entered, is_on, set_on};
use self::event::Event;
pub use self::event::LockAction;
pub(crate) use self::event::{Atomic, Fetched, Together, Transfer, What};
use self::trace::Tracer;
use crate::base::Result;
use crate::job::Settings;
use crate::memory::{Local, Symmetric};
use crate::rma::CtxHandle;
use crate::world::{Observation, World};

/// The observers that the parameters ask for, before start-up has made any thread.
pub(crate) struct Wanted {
    threads: Option<Threads>,
    pub observation: Observation,
}

impl Wanted {
    pub fn by(settings: &Settings) -> Self {
        let params = &settings.params;
        check::note_asked_for(params.check);
        let observation = Observation {
            sees_every_call: params.check
                || !params.trace.as_os_str().is_empty()
                || ThreadSanitizer::get().is_some(),
            has_thread: params.check && !params.check_delay.is_zero(),
        };
        Self {
            threads: params.check.then(Threads::before_start_up),
            observation,
        }
    }
}

/// Any thread may call them.
pub(crate) struct Observers {
    checker: Option<Arc<Checker>>,
    tracer: Option<Tracer>,
}

impl Observers {
    /// Collective. The library works, and the program has not used it yet.
    pub fn start(wanted: Wanted, world: &Arc<World>) -> Result<Self> {
        let tracer = Tracer::start(&world.job)?;
        let checker = wanted.threads.map(|threads| Checker::start(world, threads));
        Ok(Self {
            checker: checker.transpose()?,
            tracer,
        })
    }

    /// Whether there is one that every PE has. A sanitizer may be in some executables only.
    pub fn are_job_wide(&self) -> bool {
        self.tracer.is_some() || self.checker.is_some()
    }

    /// An error ends the job.
    #[inline(never)]
    pub fn before(&self, event: &Event) -> Result<()> {
        // The order may run through other PEs, so a call that can learn anything comes after every
        // earlier one. The sanitizer does not see the insides of calls.
        if let Some(sanitizer) = ThreadSanitizer::get() {
            sanitizer.release();
            sanitizer.ignore();
        }
        self.tracer.as_ref().inspect(|tracer| tracer.before(event));
        self.checker
            .as_ref()
            .map_or(Ok(()), |checker| checker.before(event))
    }

    /// Whether one will itself perform the current put, get or atomic, whose arguments are good.
    #[inline(always)]
    pub fn take_over(&self, target: Symmetric<'_>, local: Option<Local<'_>>) -> Result<bool> {
        self.checker
            .as_ref()
            .map_or(Ok(false), |checker| checker.take_over(target, local))
    }

    /// The current call is about to complete what `ctx` has issued to these PEs.
    pub fn quiet_pes(&self, ctx: CtxHandle, pes: &[i32]) -> Result<()> {
        self.checker
            .as_ref()
            .map_or(Ok(()), |checker| checker.quiet_pes(ctx, pes))
    }

    /// `result` is the block or the context that was made, or 1 if a test got its lock; else 0. It is
    /// `None` if the routine returns an error.
    #[inline(never)]
    pub fn after(&self, event: &Event, result: Option<usize>) {
        self.checker
            .as_ref()
            .zip(result)
            .inspect(|(checker, result)| checker.after(event, *result));
        self.tracer.as_ref().inspect(|tracer| tracer.after());
        let Some(sanitizer) = ThreadSanitizer::get() else {
            return;
        };
        sanitizer.heed();
        // One that only writes orders nothing, and the program's own races around it still show.
        match event.what {
            What::Put(_) | What::Fence(_) | What::Pointer(..) | What::Query(_) => {}
            What::Atomic(atomic) if atomic.fetched == Fetched::Dropped => {}
            _ => sanitizer.acquire(),
        }
    }

    /// Every PE is in its last finalization, and the library still works.
    pub fn finish(&self, world: &World) -> Result<()> {
        self.checker.as_ref().inspect(|checker| checker.finish());
        self.tracer
            .as_ref()
            .map_or(Ok(()), |tracer| tracer.finish(world))
    }
}
