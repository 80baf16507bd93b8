//! Loads UCX without letting it take over the program's signals.

use std::ffi::{CStr, c_char};
use std::path::Path;
use std::{env, ptr};

/// Whether UCX may find an RDMA device here, which is not known until it has been configured.
pub fn has_rdma_driver() -> bool {
    Path::new("/sys/class/infiniband_verbs/abi_version").exists()
}

/// UCX's constructors install signal handlers and patch `mmap` unless the environment says not to.
///
/// They are shown a longer copy of it, since `setenv` could free the array under another thread's
/// `getenv`. It has `more` too, except for what the user has set.
pub fn with_unobtrusive_settings<T>(more: &[&'static CStr], load: impl FnOnce() -> T) -> T {
    unsafe extern "C" {
        static mut environ: *const *const c_char;
    }
    let mut settings = vec![c"UCX_HANDLE_ERRORS=none", c"UCX_DEBUG_SIGNO=0"];
    settings.extend(more);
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
