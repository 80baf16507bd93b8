//! The routines of `shmemx.h`, on handles and raw addresses.
//!
//! # Safety
//! Each unsafe function needs what the header asks of the routine that it implements.

#![allow(
    clippy::missing_safety_doc,
    reason = "the module states it once for all"
)]

mod handles;
pub mod kinds;
pub mod mirrors;
pub mod spaces;

use std::cell::RefCell;
use std::ffi::{CString, c_char};
use std::panic::{AssertUnwindSafe, catch_unwind};

pub use self::handles::Handle;
pub(crate) use self::handles::destroy_all;
use crate::failure::Routine;
use crate::kinds::{Cause, Error, Result};

thread_local!(static LAST_ERROR: RefCell<CString> = RefCell::default());

/// Runs `body` and returns its `SHMEMX_` status, keeping the text of an error or a panic.
pub fn status(routine: Routine, body: impl FnOnce() -> Result<()>) -> i32 {
    let _ignored = oxshmem_framework::sanitizer::Ignored::begin();
    let outcome = catch_unwind(AssertUnwindSafe(body))
        .unwrap_or_else(|payload| Err(oxshmem_framework::Error::panicked(&*payload).into()));
    let Err(error) = outcome else {
        return 0;
    };
    // In an exit handler the thread's storage may be gone.
    let _ = LAST_ERROR.try_with(|last| last.replace(c_string(format!("{routine}: {error}"))));
    error.cause() as i32
}

pub fn last_error() -> *const c_char {
    let last = LAST_ERROR.try_with(|last| last.borrow().as_ptr());
    last.unwrap_or(c"".as_ptr())
}

pub fn bad_argument(message: impl std::fmt::Display) -> Error {
    Error::new(Cause::Argument, message)
}

fn c_string(text: impl AsRef<str>) -> CString {
    CString::new(text.as_ref().replace('\0', " ")).unwrap_or_default()
}
