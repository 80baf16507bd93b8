//! Opens UCX without letting it take over the program's signals or standard output.

use std::collections::BTreeMap;
use std::sync::Mutex;

use oxshmem_framework::transport::lock;
use oxshmem_framework::{Error, Result};
use ucx_sys::loading::with_unobtrusive_settings;
use ucx_sys::*;

use crate::log;

/// The library of this name. It is never closed.
pub fn open(name: &str) -> Result<&'static Ucx> {
    static OPENED: Mutex<BTreeMap<String, &'static Ucx>> = Mutex::new(BTreeMap::new());
    let mut opened = lock(&OPENED);
    if let Some(ucx) = opened.get(name) {
        return Ok(ucx);
    }
    // SAFETY: the user names a UCX library, whose constructors are fit to run at any time.
    let ucx = with_unobtrusive_settings(&[], || unsafe { Ucx::new(name) }).map_err(|error| {
        let cause = std::error::Error::source(&error).unwrap_or(&error);
        Error::declined(format_args!(
            "cannot load UCX: {cause}; install it, or set spml_ucx_library"
        ))
    })?;
    let ucx = &*Box::leak(Box::new(ucx));
    let (major, minor) = release(ucx);
    if (major, minor) < (UCP_API_MAJOR, UCP_API_MINOR) {
        return Err(Error::declined(format_args!(
            "{name} is UCX {major}.{minor}; {UCP_API_MAJOR}.{UCP_API_MINOR} or later is needed"
        )));
    }
    // SAFETY: a plugin is never unloaded, so the handler stays valid.
    unsafe { (ucx.ucs_log_push_handler)(Some(log::on_log)) };
    // SAFETY: the library is never closed. All of UCX leaves its sockets to libucs.
    unsafe { oxshmem_loading::keep_from_children("UCX", ucx.ucs_status_string as usize) }?;
    opened.insert(name.to_owned(), ucx);
    Ok(ucx)
}

pub fn release(ucx: &Ucx) -> (u32, u32) {
    let (mut major, mut minor, mut patch) = (0, 0, 0);
    // SAFETY: the three pointers are valid.
    unsafe { (ucx.ucp_get_version)(&mut major, &mut minor, &mut patch) };
    (major, minor)
}
