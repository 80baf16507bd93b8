//! What surrounds the body of a routine: it finds the library, tells observers, and turns an error or a
//! panic into the end of the job.

use std::panic::{AssertUnwindSafe, catch_unwind};

use super::library::{LIBRARY, Library, library};
use crate::base::{Cause, Error, Result, Routine, bail};
use crate::job::exit;
use crate::observe::{self, Entered, What};
use crate::rma::{Context, CtxHandle};

#[inline(always)]
pub(super) fn catch<T>(body: impl FnOnce() -> Result<T>) -> Result<T> {
    let panicked = |payload: Box<_>| Err(oxshmem_framework::Error::panicked(&*payload).into());
    catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(panicked)
}

impl Routine {
    /// Runs `body`, and ends the job if it fails or panics.
    #[inline(always)]
    pub(crate) fn guard<T>(self, body: impl FnOnce() -> Result<T>) -> T {
        catch(body).unwrap_or_else(|error| self.fail(error))
    }

    /// The value, unless the error ends the job.
    pub fn or_end<T>(self, outcome: Result<T>) -> T {
        outcome.unwrap_or_else(|error| self.fail(error))
    }

    #[cold]
    fn fail(self, error: Error) -> ! {
        exit::heed(self, &error);
        exit::end_job(observe::report(
            self,
            &error,
            LIBRARY.get().map(|it| &it.teams),
        ))
    }

    /// The same for a routine that needs the library to be initialized.
    #[inline(always)]
    pub(super) fn run<T>(self, body: impl FnOnce(&'static Library) -> Result<T>) -> T {
        self.guard(
            #[inline(always)]
            || body(library()?),
        )
    }

    /// The same for one that observers are to see.
    #[inline(always)]
    pub(super) fn observe<T>(
        self,
        what: impl FnOnce() -> What,
        body: impl FnOnce(&'static Library) -> Result<T>,
    ) -> T {
        self.observe_result(what, |_| Some(0), body)
    }

    /// The same, with what they are to know of the result.
    #[inline(always)]
    pub(super) fn observe_result<T>(
        self,
        what: impl FnOnce() -> What,
        result: impl FnOnce(&T) -> Option<usize>,
        body: impl FnOnce(&'static Library) -> Result<T>,
    ) -> T {
        match observe::is_on() {
            true => self.observed(what(), result, body),
            false => self.run(body),
        }
    }

    #[cold]
    #[inline(never)]
    fn observed<T>(
        self,
        what: What,
        result: impl FnOnce(&T) -> Option<usize>,
        body: impl FnOnce(&'static Library) -> Result<T>,
    ) -> T {
        let entered = Entered::new(self, what);
        self.run(|library| {
            entered
                .iter()
                .try_for_each(|it| library.observers.before(&it.0))?;
            let value = body(library)?;
            if let Some(entered) = entered {
                library.observers.after(&entered.0, result(&value));
                entered.leave();
            }
            Ok(value)
        })
    }

    /// For a routine that returns its errors. One that only follows from the job's end is not returned,
    /// unless the program outlives the job.
    pub(super) fn attempt<T>(
        self,
        what: What,
        result: impl FnOnce(&T) -> usize,
        body: impl FnOnce(&'static Library) -> Result<T>,
    ) -> Result<T> {
        usable_library()?;
        let result = |outcome: &Result<T>| outcome.as_ref().ok().map(result);
        self.observe_result(
            || what,
            result,
            |library| match catch(|| body(library)) {
                Err(error) if error.cause() == Cause::Cancelled && !exit::hosted::is_hosted() => {
                    Err(error)
                }
                outcome => Ok(outcome),
            },
        )
    }
}

/// For a routine that returns its errors, and needs the job.
pub(super) fn usable_library() -> Result<&'static Library> {
    if !exit::takes_part() {
        bail!(
            State,
            "this process is a forked child, or the job is ending"
        );
    }
    library()
}

/// A routine and the context that it was called on.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Call {
    pub routine: Routine,
    pub ctx: CtxHandle,
}

impl Call {
    /// The slow path: runs `body` with the context and the job's number for its `pe`.
    #[inline(always)]
    pub(super) fn issue<T>(
        self,
        pe: i32,
        what: impl FnOnce() -> What,
        body: impl FnOnce(&Library, &Context, u32) -> Result<T>,
    ) -> T {
        self.routine.observe(
            what,
            #[inline(always)]
            move |library| {
                let context = self.ctx.context()?;
                body(library, context, context.world_pe(pe)?)
            },
        )
    }
}
