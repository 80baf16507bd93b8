//! Loads UCX without letting it take over the program's signals.

use std::ffi::CStr;
use std::path::Path;

/// Whether UCX may find an RDMA device here, which is not known until it has been configured.
pub fn has_rdma_driver() -> bool {
    Path::new("/sys/class/infiniband_verbs/abi_version").exists()
}

/// UCX's constructors install signal handlers and patch `mmap` unless the environment says not to.
pub fn with_unobtrusive_settings<T>(more: &[&'static CStr], load: impl FnOnce() -> T) -> T {
    let mut settings = vec![c"UCX_HANDLE_ERRORS=none", c"UCX_DEBUG_SIGNO=0"];
    settings.extend(more);
    // The hooks serve the registration cache, and only RDMA gains by that.
    if !has_rdma_driver() {
        settings.push(c"UCX_MEM_EVENTS=n");
    }
    oxshmem_loading::with_defaults(settings, load)
}
