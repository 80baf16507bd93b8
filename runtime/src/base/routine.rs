//! The name of the routine that the program called.

use std::ffi::{CStr, c_char};
use std::fmt::{self, Display};

/// One word, so that passing it costs little, and a C string, so that C can make one.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub struct Routine(*const c_char);

// SAFETY: the string is static, and never written.
unsafe impl Send for Routine {}
// SAFETY: the same.
unsafe impl Sync for Routine {}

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
}

impl Display for Routine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name().to_string_lossy())
    }
}
