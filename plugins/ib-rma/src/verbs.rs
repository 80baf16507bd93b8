//! Ownership of libibverbs's objects, and its failures as text.

use std::ffi::{CStr, c_char, c_int};
use std::fmt::Display;
use std::io;
use std::ptr::NonNull;
use std::sync::Arc;

use oxshmem_framework::{Error, Result};
use rdma_sys::*;
use rustix::process::{Resource, getrlimit};

type Destructor<T> = unsafe extern "C" fn(*mut T) -> c_int;

/// An object that is destroyed before those it was made from.
pub struct Owned<T> {
    object: NonNull<T>,
    destroy: Destructor<T>,
    _parents: Vec<Arc<dyn Send + Sync>>,
}

// SAFETY: libibverbs locks its objects itself.
unsafe impl<T> Send for Owned<T> {}
// SAFETY: as above.
unsafe impl<T> Sync for Owned<T> {}

impl<T> Owned<T> {
    /// # Safety
    /// `object` has just come from libibverbs, which set `errno` if it is null. `destroy` is its
    /// destructor, and `parents` holds all that it refers to.
    pub unsafe fn new(
        object: *mut T,
        destroy: Destructor<T>,
        parents: Vec<Arc<dyn Send + Sync>>,
    ) -> io::Result<Arc<Self>> {
        Ok(Arc::new(Self {
            object: NonNull::new(object).ok_or_else(io::Error::last_os_error)?,
            destroy,
            _parents: parents,
        }))
    }

    pub fn raw(&self) -> *mut T {
        self.object.as_ptr()
    }
}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        // SAFETY: the object is ours, and its children are gone, since they hold on to it.
        unsafe { (self.destroy)(self.raw()) };
    }
}

/// The result of a call that returns zero, an error number, or -1 with `errno` set.
pub fn status(code: c_int) -> io::Result<()> {
    match code {
        0 => Ok(()),
        -1 => Err(io::Error::last_os_error()),
        _ => Err(io::Error::from_raw_os_error(code.abs())),
    }
}

/// Words a failure to do something. Queues pin memory just as regions do.
pub fn cannot(what: impl Display) -> impl FnOnce(io::Error) -> Error {
    move |error| {
        let short = matches!(error.raw_os_error(), Some(libc::ENOMEM | libc::EPERM));
        let advice = match getrlimit(Resource::Memlock).current {
            Some(bytes) if short => format!(
                "; locked memory is limited to {} KiB: raise RLIMIT_MEMLOCK with `ulimit -l`",
                bytes / 1024
            ),
            _ => String::new(),
        };
        Error::failed(format_args!("cannot {what}: {error}{advice}"))
    }
}

/// Whether a step of connecting got through, or else why it may be worth repeating.
pub type Attempt = std::result::Result<(), Error>;

/// On Ethernet the kernel asks the network for a peer's hardware address, and gives up within a few
/// seconds. That happens to healthy hosts when thousands ask at once.
pub fn is_unresolved(error: &io::Error) -> bool {
    use libc::{EAGAIN, EHOSTUNREACH, ENETUNREACH, ENODATA, ETIMEDOUT};
    let code = error.raw_os_error();
    matches!(
        code,
        Some(ETIMEDOUT | EHOSTUNREACH | ENETUNREACH | ENODATA | EAGAIN)
    )
}

/// # Safety
/// `string` is null or ends in a zero byte.
pub unsafe fn text(string: *const c_char) -> String {
    if string.is_null() {
        return "unknown".into();
    }
    // SAFETY: as the caller promises.
    unsafe { CStr::from_ptr(string) }.to_string_lossy().into()
}

/// Whether the work behind a completion succeeded, and if not, why.
pub fn outcome(completion: &ibv_wc) -> Result<()> {
    let meaning = match completion.status {
        IBV_WC_SUCCESS => return Ok(()),
        IBV_WC_RETRY_EXC_ERR => ": it has ended or cannot be reached",
        IBV_WC_REM_ACCESS_ERR => ": the memory is not registered there",
        _ => "",
    };
    // SAFETY: it returns a static string for any status.
    let status = unsafe { text(verbs().ibv_wc_status_str(completion.status)) };
    let vendor = completion.vendor_err;
    Err(Error::failed(format_args!(
        "{status} (vendor code {vendor:#x}){meaning}"
    )))
}
