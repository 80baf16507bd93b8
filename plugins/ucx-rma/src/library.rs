//! Opens UCX without letting it take over the program's signals or standard output.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ffi::{CStr, c_char, c_int, c_uint};
use std::sync::Mutex;
use std::{env, mem, ptr};

use oxshmem_framework::{Error, Result};
use ucx_sys::*;

use crate::lock;

/// The library of this name. It is never closed.
pub fn open(name: &str) -> Result<&'static Ucx> {
    static OPENED: Mutex<BTreeMap<String, &'static Ucx>> = Mutex::new(BTreeMap::new());
    let mut opened = lock(&OPENED);
    if let Some(ucx) = opened.get(name) {
        return Ok(ucx);
    }
    let handlers = Vec::from_iter((1..32).map(|signal| (signal, handler(signal))));
    // SAFETY: the user names a UCX library, whose constructors are fit to run at any time.
    let ucx = unsafe { Ucx::new(name) }.map_err(|error| {
        let cause = std::error::Error::source(&error).unwrap_or(&error);
        Error::declined(format_args!(
            "cannot load UCX: {cause}; install it, or set spml_ucx_library"
        ))
    })?;
    let ucx = &*Box::leak(Box::new(ucx));
    if env::var_os("UCX_HANDLE_ERRORS").is_none() {
        // Nothing has changed if the program's MPI loaded UCX first.
        for (signal, _) in handlers.iter().filter(|old| handler(old.0) != old.1) {
            // SAFETY: it puts back the handler that UCX's constructor replaced.
            unsafe { (ucx.ucs_debug_disable_signal)(*signal) };
        }
    }
    let (mut major, mut minor, mut release) = (0, 0, 0);
    // SAFETY: the three pointers are valid.
    unsafe { (ucx.ucp_get_version)(&mut major, &mut minor, &mut release) };
    if (major, minor) < (UCP_API_MAJOR, UCP_API_MINOR) {
        return Err(Error::declined(format_args!(
            "{name} is UCX {major}.{minor}; {UCP_API_MAJOR}.{UCP_API_MINOR} or later is needed"
        )));
    }
    // SAFETY: a plugin is never unloaded, so the handler stays valid.
    unsafe { (ucx.ucs_log_push_handler)(Some(on_log)) };
    opened.insert(name.to_owned(), ucx);
    Ok(ucx)
}

fn handler(signal: c_int) -> libc::sighandler_t {
    // SAFETY: zeroes are a valid `sigaction`, and the call only reads the disposition.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        libc::sigaction(signal, ptr::null(), &mut action);
        action.sa_sigaction
    }
}

pub fn describe(ucx: &Ucx, status: ucs_status_t) -> String {
    // SAFETY: it returns a static string for any value.
    let text = unsafe { CStr::from_ptr((ucx.ucs_status_string)(status)) };
    text.to_string_lossy().into_owned()
}

/// Makes a UCX call. If it fails, the error has what UCX would have printed, which is usually the
/// only account of the cause.
pub fn checked(ucx: &Ucx, call: impl FnOnce() -> ucs_status_t) -> Result<()> {
    for warning in checked_quietly(ucx, call)? {
        eprintln!("oxshmem: {warning}");
    }
    Ok(())
}

/// The same, but returns the warnings of a call that succeeds.
pub fn checked_quietly(ucx: &Ucx, call: impl FnOnce() -> ucs_status_t) -> Result<Vec<String>> {
    let (status, mut complaints) = overhear(call);
    if status == UCS_OK {
        return Ok(complaints.iter().map(|it| format!("UCX: {it}")).collect());
    }
    complaints.insert(0, describe(ucx, status));
    Err(Error::failed(complaints.join("; ")))
}

thread_local! {
    static OVERHEARD: RefCell<Option<Vec<String>>> = const { RefCell::new(None) };
}

/// Collects the warnings and errors that UCX logs on this thread during `call`.
fn overhear<T>(call: impl FnOnce() -> T) -> (T, Vec<String>) {
    // Thread-local storage is gone when an exit handler finalizes.
    let swap = |new| {
        OVERHEARD
            .try_with(|lines| lines.replace(new))
            .ok()
            .flatten()
    };
    swap(Some(Vec::new()));
    let result = call();
    (result, swap(None).unwrap_or_default())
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

unsafe extern "C" fn on_log(
    _file: *const c_char,
    _line: c_uint,
    _function: *const c_char,
    level: ucs_log_level_t,
    _component: *const ucs_log_component_config_t,
    format: *const c_char,
    arguments: *mut __va_list_tag,
) -> ucs_log_func_rc_t {
    let keep = |lines: &RefCell<Option<Vec<String>>>| match &mut *lines.borrow_mut() {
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
    OVERHEARD.try_with(keep).unwrap_or(UCS_LOG_FUNC_RC_CONTINUE)
}
