//! Opens UCX without letting it take over the program's signals or standard output.

use std::collections::BTreeMap;
use std::ffi::{CStr, c_char};
use std::path::Path;
use std::sync::Mutex;
use std::{env, ptr};

use oxshmem_framework::transport::lock;
use oxshmem_framework::{Error, Result};
use ucx_sys::*;

use crate::{descriptors, log};

/// The library of this name. It is never closed.
pub fn open(name: &str) -> Result<&'static Ucx> {
    static OPENED: Mutex<BTreeMap<String, &'static Ucx>> = Mutex::new(BTreeMap::new());
    let mut opened = lock(&OPENED);
    if let Some(ucx) = opened.get(name) {
        return Ok(ucx);
    }
    // SAFETY: the user names a UCX library, whose constructors are fit to run at any time.
    let ucx = with_unobtrusive_settings(|| unsafe { Ucx::new(name) }).map_err(|error| {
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
    descriptors::keep_from_children(ucx).map_err(|error| {
        Error::failed(format_args!(
            "cannot keep UCX's sockets from child processes: {error}"
        ))
    })?;
    opened.insert(name.to_owned(), ucx);
    Ok(ucx)
}

pub fn release(ucx: &Ucx) -> (u32, u32) {
    let (mut major, mut minor, mut patch) = (0, 0, 0);
    // SAFETY: the three pointers are valid.
    unsafe { (ucx.ucp_get_version)(&mut major, &mut minor, &mut patch) };
    (major, minor)
}

/// Whether UCX may find an RDMA device here, which is not known until it has been configured.
pub fn has_rdma_driver() -> bool {
    Path::new("/sys/class/infiniband_verbs/abi_version").exists()
}

/// UCX's constructors install signal handlers and patch `mmap` unless the environment says not to.
///
/// They are shown a longer copy of it, since `setenv` could free the array under another thread's
/// `getenv`.
fn with_unobtrusive_settings<T>(load: impl FnOnce() -> T) -> T {
    unsafe extern "C" {
        static mut environ: *const *const c_char;
    }
    let mut settings = vec![c"UCX_HANDLE_ERRORS=none", c"UCX_DEBUG_SIGNO=0"];
    // The hooks serve the registration cache, and only RDMA gains by that.
    if !has_rdma_driver() {
        settings.push(c"UCX_MEM_EVENTS=n");
    }
    let is_set = |setting: &CStr| {
        let setting = setting.to_string_lossy();
        setting.split('=').next().and_then(env::var_os).is_some()
    };
    settings.retain(|setting| !is_set(setting));
    // SAFETY: the environment is a null-terminated array, if there is one, and the copy is never
    // freed. A program may not change its environment while another thread reads it.
    unsafe {
        let original = environ;
        let entries = (0..).map_while(|index| original.as_ref().map(|_| *original.add(index)));
        let mut longer = Vec::from_iter(entries.take_while(|entry| !entry.is_null()));
        longer.extend(settings.iter().map(|setting| setting.as_ptr()));
        longer.push(ptr::null());
        environ = oxshmem_framework::sanitizer::keep(longer).as_ptr();
        let loaded = load();
        environ = original;
        loaded
    }
}
