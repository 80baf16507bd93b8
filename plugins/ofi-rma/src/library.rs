//! Opens libfabric, owns its objects, and words its failures.

use std::collections::BTreeMap;
use std::ffi::{CStr, c_char};
use std::fmt::Display;
use std::ptr;
use std::sync::Mutex;

use libfabric_sys::*;
use oxshmem_framework::transport::lock;
use oxshmem_framework::{Error, Result};
use oxshmem_loading::{keep_from_children, with_defaults};
use rustix::process::{Resource, getrlimit};

const OLDEST: u32 = 1 << 16 | 15;
/// The last interface whose structures the bindings describe. From it on, efa uses the device's RDMA.
const NEWEST: u32 = 1 << 16 | 18;

#[derive(Clone, Copy)]
pub struct Library {
    pub calls: &'static Fabric,
    release: u32,
}

impl Library {
    /// It is never closed.
    pub fn open(name: &str) -> Result<Self> {
        static OPENED: Mutex<BTreeMap<String, Library>> = Mutex::new(BTreeMap::new());
        let mut opened = lock(&OPENED);
        if let Some(library) = opened.get(name) {
            return Ok(*library);
        }
        // A build with PSM brings a library whose constructor would take six signals.
        let settings = vec![c"IPATH_NO_BACKTRACE=1"];
        // SAFETY: the user names a libfabric, whose constructors are fit to run at any time.
        let calls = with_defaults(settings, || unsafe { Fabric::new(name) }).map_err(|error| {
            let cause = std::error::Error::source(&error).unwrap_or(&error);
            Error::declined(format_args!(
                "cannot load libfabric: {cause}; install it (libfabric1 on Debian), or set \
                 spml_ofi_library"
            ))
        })?;
        let calls = &*Box::leak(Box::new(calls));
        // SAFETY: it takes nothing.
        let release = unsafe { calls.fi_version() };
        let library = Self { calls, release };
        if release < OLDEST {
            return Err(Error::declined(format_args!(
                "{name} is {library}; 1.15 or later is needed"
            )));
        }
        // SAFETY: the library is never closed.
        unsafe { keep_from_children("libfabric", calls.fi_strerror as usize) }?;
        opened.insert(name.into(), library);
        Ok(library)
    }

    /// The version of the interface to ask for.
    pub fn interface(self) -> u32 {
        self.release.min(NEWEST)
    }

    /// The text of an error number of either sign.
    pub fn describe(self, code: i32) -> String {
        // SAFETY: it returns a static string for any number.
        unsafe { text(self.calls.fi_strerror(code.abs())) }
    }

    /// The result of a call that returns zero or a negative error number.
    pub fn check(self, code: i32, what: impl Display) -> Result<()> {
        if code >= 0 {
            return Ok(());
        }
        let limit = getrlimit(Resource::Memlock).current;
        let advice = limit.filter(|_| code == -libc::ENOMEM).map(|bytes| {
            let kib = bytes / 1024;
            format!("; locked memory is limited to {kib} KiB: raise it with `ulimit -l`")
        });
        let (cause, advice) = (self.describe(code), advice.unwrap_or_default());
        Err(Error::failed(format!("cannot {what}: {cause}{advice}")))
    }

    /// # Safety
    /// If `make` returns zero, it has stored a new object, which is dropped before its parents.
    pub unsafe fn make<T>(
        self,
        what: impl Display,
        make: impl FnOnce(*mut *mut T) -> i32,
    ) -> Result<Owned<T>> {
        let mut object = ptr::null_mut();
        self.check(make(&mut object), what).map(|()| Owned(object))
    }
}

impl Display for Library {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            f,
            "libfabric {}.{}",
            self.release >> 16,
            self.release as u16
        )
    }
}

/// One of libfabric's objects, all of which begin with a `fid`.
pub struct Owned<T>(pub *mut T);

// SAFETY: any thread may use an object, so long as one at a time uses its domain.
unsafe impl<T> Send for Owned<T> {}

impl<T> Owned<T> {
    pub fn fid(&self) -> *mut fid {
        self.0.cast()
    }
}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        // SAFETY: the object is ours.
        unsafe { call!(self.fid(), ops.close()) };
    }
}

/// # Safety
/// `string` is null or ends in a zero byte.
pub unsafe fn text(string: *const c_char) -> String {
    // SAFETY: as the caller promises.
    let string = (!string.is_null()).then(|| unsafe { CStr::from_ptr(string) });
    string.unwrap_or_default().to_string_lossy().into()
}
