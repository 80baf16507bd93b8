//! The routines of `shmemx.h`, on handles. They return their errors.

pub(super) mod handles;
pub mod kinds;
pub mod mirrors;
pub mod spaces;

use std::cell::RefCell;
use std::ffi::{CString, c_char};

pub use self::handles::Handle;
use self::handles::{Handles, c_string};
use super::guard::catch;
use super::library::library;
use crate::base::{Cause, Error, Result, Routine, lock};

thread_local!(static LAST_ERROR: RefCell<CString> = RefCell::default());

/// Runs `body` and returns its `SHMEMX_` status, keeping the text of an error or a panic.
pub fn status(routine: Routine, body: impl FnOnce() -> Result<()>) -> i32 {
    let _ignored = oxshmem_framework::sanitizer::Ignored::begin();
    let Err(error) = catch(body) else {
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

fn last_error_text() -> String {
    let last = LAST_ERROR.try_with(|last| last.borrow().to_string_lossy().into());
    last.unwrap_or_default()
}

pub fn failure(message: impl std::fmt::Display) -> Error {
    Error::failed(message)
}

pub fn bad_argument(message: impl std::fmt::Display) -> Error {
    Error::new(Cause::Argument, message)
}

/// Runs `work` under a lock, so it should not wait for a device or a PE.
fn with_handles<T>(work: impl FnOnce(&mut Handles) -> Result<T>) -> Result<T> {
    work(&mut lock(&library()?.handles))
}
