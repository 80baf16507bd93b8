//! How a routine that has no status to return fails: it ends the job with one message.

use std::ffi::{CStr, c_char};
use std::fmt::{self, Display};
use std::io::{self, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};

use oxshmem_framework::{Error, Result};

use crate::kinds::{self, Cause, refuse};
use crate::world::{self, World};

/// The name of the routine that the program called. One word, so that passing it costs little.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub struct Routine(*const c_char);

impl Routine {
    /// `name` ends in its only NUL.
    pub const fn new(name: &'static str) -> Self {
        match CStr::from_bytes_with_nul(name.as_bytes()) {
            Ok(name) => Self(name.as_ptr()),
            Err(_) => panic!("a routine's name must end in NUL"),
        }
    }

    pub(crate) fn name(self) -> &'static CStr {
        // SAFETY: it points to a static C string.
        unsafe { CStr::from_ptr(self.0) }
    }

    /// Runs `body`, and ends the job if it fails or panics.
    #[inline(always)]
    pub(crate) fn guard<T>(self, body: impl FnOnce() -> Result<T>) -> T {
        match catch_unwind(AssertUnwindSafe(body)) {
            Ok(Ok(value)) => value,
            Ok(Err(error)) => self.fail(error),
            Err(payload) => self.fail(Error::panicked(&*payload)),
        }
    }

    /// The same for a routine that needs the library to be initialized.
    #[inline(always)]
    pub(crate) fn run<T>(self, body: impl FnOnce(Op) -> Result<T>) -> T {
        self.guard(|| {
            body(Op {
                world: world::current()?,
                routine: self,
            })
        })
    }

    /// Begins a routine that returns its errors, instead of ending the job.
    pub(crate) fn begin(self) -> kinds::Result<Op> {
        if !crate::exit::takes_part() {
            refuse!(
                State,
                "this process is a forked child, or the job is ending"
            );
        }
        let world = world::current().map_err(|error| kinds::Error::new(Cause::State, error))?;
        Ok(Op {
            world,
            routine: self,
        })
    }

    #[cold]
    fn fail(self, error: Error) -> ! {
        // The error may only follow from a global exit.
        if let Some(launcher) = oxshmem_bootstrap::connected().filter(|_| crate::exit::takes_part())
        {
            crate::exit::heed(launcher);
        }
        end_job(crate::check::report(self, &error))
    }
}

impl Display for Routine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name().to_string_lossy())
    }
}

/// A routine in progress.
#[derive(Clone, Copy)]
pub(crate) struct Op {
    pub world: &'static World,
    pub routine: Routine,
}

/// Ends every PE, with a message that names this one.
#[cold]
pub(crate) fn end_job(message: impl Display) -> ! {
    match oxshmem_bootstrap::connect() {
        Ok(launcher) if !crate::exit::is_forked_child() => {
            // A transport sees only that a connection has closed.
            let mut message = message.to_string();
            if let Some(pe) = launcher.poll().departed.first()
                && !message.contains("shmem_finalize")
            {
                message += &format!("; PE {pe} exited without calling shmem_finalize");
            }
            crate::exit::with_failure(launcher, &format!("PE {}: {message}", launcher.rank()))
        }
        _ => {
            // In one write, so that the lines of different PEs do not mix.
            let _ = io::stderr().write_all(format!("oxshmem: {message}\n").as_bytes());
            crate::exit::flush_and_exit(1)
        }
    }
}

/// Returns an [`Error::failed`] with a formatted message.
macro_rules! bail {
    ($($message:tt)*) => {
        return Err(oxshmem_framework::Error::failed(format_args!($($message)*)))
    };
}

pub(crate) use bail;
