//! The error that components and the runtime give each other.

use std::any::Any;
use std::fmt::{self, Display};
use std::panic::{AssertUnwindSafe, catch_unwind};

use oxshmem_abi::ErrorKind;

use crate::Description;

/// A value, or an [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure, with a message for the user: what went wrong and, if known, what to do.
#[derive(Clone, Debug)]
pub struct Error(Box<(ErrorKind, String)>);

impl Error {
    #[cold]
    pub(crate) fn new(kind: ErrorKind, message: impl Display) -> Self {
        Self(Box::new((kind, message.to_string())))
    }

    /// From [`Component::query`](crate::Component::query) or `start`: this component cannot run here.
    pub fn declined(reason: impl Display) -> Self {
        Self::new(ErrorKind::Declined, reason)
    }

    /// This component does not offer the operation.
    pub fn unsupported(message: impl Display) -> Self {
        Self::new(ErrorKind::Unsupported, message)
    }

    /// The operation went wrong.
    pub fn failed(message: impl Display) -> Self {
        Self::new(ErrorKind::Failed, message)
    }

    /// The error for what `catch_unwind` caught.
    pub fn panicked(payload: &(dyn Any + Send)) -> Self {
        let text = payload
            .downcast_ref::<&str>()
            .copied()
            .or_else(|| payload.downcast_ref::<String>().map(String::as_str))
            .unwrap_or("no message");
        Self::new(ErrorKind::Panicked, format_args!("panicked: {text}"))
    }

    /// Puts what was being done in front of the message.
    #[must_use]
    pub fn context(self, doing: impl Display) -> Self {
        Self::new(self.kind(), format_args!("{doing}: {self}"))
    }

    /// Names the component that it came from, unless it does already. A decline is shown with the name.
    #[cold]
    #[inline(never)]
    pub(crate) fn of(self, component: Option<&Description>) -> Self {
        match component.map(|it| format!("{it}: ")) {
            Some(name) if self.kind() != ErrorKind::Declined && !self.0.1.contains(&name) => {
                Self::new(self.kind(), name + &self.0.1)
            }
            _ => self,
        }
    }

    /// What sort of failure it is.
    pub fn kind(&self) -> ErrorKind {
        self.0.0
    }
}

/// Runs `call`, and turns a panic into its error.
#[inline]
pub(crate) fn catch_panic<T>(call: impl FnOnce() -> Result<T>) -> Result<T> {
    // Out of line, so that a call that does not panic saves no registers for it.
    #[cold]
    #[inline(never)]
    fn caught(payload: Box<dyn Any + Send>) -> Error {
        Error::panicked(&*payload)
    }
    catch_unwind(AssertUnwindSafe(call)).unwrap_or_else(|payload| Err(caught(payload)))
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.1)
    }
}

impl std::error::Error for Error {}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self::failed(error)
    }
}

impl From<oxshmem_params::Error> for Error {
    fn from(error: oxshmem_params::Error) -> Self {
        Self::failed(error)
    }
}

/// Fails with a message unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {
        match $condition {
            true => {}
            false => return Err($crate::Error::failed(format_args!($($message)+)).into()),
        }
    };
}

pub(crate) use ensure;
