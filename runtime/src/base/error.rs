//! The one error type. Below `routines` every failure is a value that a caller can recover from.

use std::fmt::{self, Display};

use oxshmem_framework as framework;

/// What sort of thing went wrong. The first four values are those of `SHMEMX_ERR_*`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Cause {
    /// A bad argument.
    Argument = 1,
    /// The class has no plugin, no library or no device here.
    Unavailable = 2,
    /// The object's state does not allow it now.
    State = 3,
    /// A driver, a transport or another PE failed or refused.
    Failed = 4,
    /// A wait was cut short, by its caller or by the end of the job.
    Cancelled = 5,
    /// A wait outlasted the time that its caller gave it.
    TimedOut = 6,
}

/// A failure, with a message for the user.
#[derive(Clone, Debug)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug)]
struct Details {
    cause: Cause,
    message: String,
    awaited: Option<u32>,
}

/// A value, or an [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    #[cold]
    #[doc(hidden)]
    pub fn new(cause: Cause, message: impl Display) -> Self {
        Self(Box::new(Details {
            cause,
            message: message.to_string(),
            awaited: None,
        }))
    }

    pub(crate) fn failed(message: impl Display) -> Self {
        Self::new(Cause::Failed, message)
    }

    /// For a wait that is cut short. `awaited` is the PE that had to act.
    pub(crate) fn cancelled(why: &str, awaited: Option<u32>) -> Self {
        let mut error = Self::new(Cause::Cancelled, why);
        error.0.awaited = awaited;
        error
    }

    /// Puts what was being done in front of the message.
    #[cold]
    pub(crate) fn context(mut self, doing: impl Display) -> Self {
        self.0.message = format!("{doing}: {self}");
        self
    }

    /// What sort of failure it is.
    pub fn cause(&self) -> Cause {
        self.0.cause
    }

    pub(crate) fn awaited(&self) -> Option<u32> {
        self.0.awaited
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)
    }
}

impl std::error::Error for Error {}

impl From<framework::Error> for Error {
    #[cold]
    fn from(error: framework::Error) -> Self {
        Self::failed(error)
    }
}

impl From<Error> for framework::Error {
    fn from(error: Error) -> Self {
        Self::failed(error)
    }
}

/// Returns an [`Error`] with a formatted message, and the [`Cause`] that is given or `Failed`.
macro_rules! bail {
    ($cause:ident, $($message:tt)*) => {
        return Err($crate::base::Error::new($crate::base::Cause::$cause, format_args!($($message)*)))
    };
    ($($message:tt)*) => {
        return Err($crate::base::Error::failed(format_args!($($message)*)))
    };
}
pub(crate) use bail;
