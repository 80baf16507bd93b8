//! The errors of reading parameters.

use std::io;
use std::path::PathBuf;

use crate::Source;

/// Why parameters could not be read.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A value does not fit its parameter's type.
    #[error("{origin}: {name} is {value:?}, but must be {expected}")]
    #[doc(hidden)]
    BadValue {
        /// Where the value was set.
        origin: Source,
        /// The parameter, as it was spelt there.
        name: String,
        /// The value, cut short if it is long.
        value: String,
        /// What the parameter takes.
        expected: String,
    },
    /// A setting cannot be understood at all.
    #[error("{origin}: {problem}")]
    #[doc(hidden)]
    Malformed {
        /// Where it stands.
        origin: Source,
        /// What is wrong, and what was expected.
        problem: String,
    },
    /// A file is missing, unreadable or past a limit.
    #[error("cannot read the parameter file {}: {cause}", path.display())]
    #[doc(hidden)]
    File {
        /// The file.
        path: PathBuf,
        /// The reason.
        cause: io::Error,
    },
}

impl Error {
    /// Says that `name`, set at `origin`, must be `expected` and not `value`.
    #[doc(hidden)]
    pub fn bad_value(origin: &Source, name: &str, value: &str, expected: impl ToString) -> Self {
        Self::BadValue {
            origin: origin.clone(),
            name: name.to_owned(),
            value: excerpt(value),
            expected: expected.to_string(),
        }
    }
}

/// The start of a user's text, short enough to quote in a message.
pub(crate) fn excerpt(text: &str) -> String {
    match text.char_indices().nth(80) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text.to_owned(),
    }
}
