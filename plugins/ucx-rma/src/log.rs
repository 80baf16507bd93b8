//! Turns UCX's statuses, and what it would have printed, into errors.

use std::cell::Cell;
use std::ffi::{CStr, c_char, c_int, c_uint};
use std::mem::ManuallyDrop;

use oxshmem_framework::{Error, Result};
use ucx_sys::*;

pub fn describe(ucx: &Ucx, status: ucs_status_t) -> String {
    // SAFETY: it returns a static string for any value.
    let text = unsafe { CStr::from_ptr((ucx.ucs_status_string)(status)) };
    text.to_string_lossy().into_owned()
}

/// Makes a UCX call. If it fails, the error has what UCX would have printed, which is usually the
/// only account of the cause.
pub fn checked(ucx: &Ucx, call: impl FnOnce() -> ucs_status_t) -> Result<()> {
    checked_with_warnings(ucx, call).map(drop)
}

/// The same, and returns the warnings of a call that succeeds.
pub fn checked_with_warnings(
    ucx: &Ucx,
    call: impl FnOnce() -> ucs_status_t,
) -> Result<Vec<String>> {
    let (status, mut complaints) = capture(call);
    if status == UCS_OK {
        return Ok(complaints);
    }
    complaints.insert(0, describe(ucx, status));
    Err(Error::failed(complaints.join("; ")))
}

thread_local! {
    // With no destructor, it still works when an exit handler finalizes.
    static CAPTURED: Cell<ManuallyDrop<Option<Vec<String>>>> =
        const { Cell::new(ManuallyDrop::new(None)) };
}

fn replace_captured(new: Option<Vec<String>>) -> Option<Vec<String>> {
    ManuallyDrop::into_inner(CAPTURED.replace(ManuallyDrop::new(new)))
}

/// Keeps from standard output the warnings and errors that UCX logs on this thread during `call`.
#[inline]
pub fn capture<T>(call: impl FnOnce() -> T) -> (T, Vec<String>) {
    let outer = replace_captured(Some(Vec::new()));
    (call(), replace_captured(outer).unwrap_or_default())
}

unsafe extern "C" {
    // Every 64-bit Linux ABI passes a `va_list` as one pointer.
    fn vsnprintf(
        text: *mut c_char,
        size: usize,
        format: *const c_char,
        arguments: *mut __va_list_tag,
    ) -> c_int;
}

pub unsafe extern "C" fn on_log(
    _file: *const c_char,
    _line: c_uint,
    _function: *const c_char,
    level: ucs_log_level_t,
    _component: *const ucs_log_component_config_t,
    format: *const c_char,
    arguments: *mut __va_list_tag,
) -> ucs_log_func_rc_t {
    let mut captured = replace_captured(None);
    let verdict = match &mut captured {
        Some(lines) if matches!(level, UCS_LOG_LEVEL_ERROR | UCS_LOG_LEVEL_WARN) => {
            let mut text = [0; 1024];
            // SAFETY: UCX passes a format with its arguments, and the text is always terminated.
            let text = unsafe {
                vsnprintf(text.as_mut_ptr(), text.len(), format, arguments);
                CStr::from_ptr(text.as_ptr())
            };
            lines.push(text.to_string_lossy().replace('\n', " "));
            UCS_LOG_FUNC_RC_STOP
        }
        _ => UCS_LOG_FUNC_RC_CONTINUE,
    };
    replace_captured(captured);
    verdict
}
