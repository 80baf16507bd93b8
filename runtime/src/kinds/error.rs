//! The failures that a program can handle.

use std::fmt::{self, Display};

/// What sort of thing went wrong. The values are those of `SHMEMX_ERR_*`.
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
}

/// A failure, with a message for the user.
#[derive(Clone, Debug)]
pub struct Error {
    cause: Cause,
    message: String,
}

/// A value, or an [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    pub(crate) fn new(cause: Cause, message: impl Display) -> Self {
        let message = message.to_string();
        Self { cause, message }
    }

    pub(crate) fn context(self, doing: impl Display) -> Self {
        Self::new(self.cause, format_args!("{doing}: {self}"))
    }

    /// What sort of failure it is.
    pub fn cause(&self) -> Cause {
        self.cause
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

impl From<oxshmem_framework::Error> for Error {
    fn from(error: oxshmem_framework::Error) -> Self {
        Self::new(Cause::Failed, error)
    }
}

/// Returns an [`Error`] with this [`Cause`] and a formatted message.
macro_rules! refuse {
    ($cause:ident, $($message:tt)*) => {
        return Err($crate::kinds::Error::new($crate::kinds::Cause::$cause, format_args!($($message)*)))
    };
}

pub(crate) use refuse;
