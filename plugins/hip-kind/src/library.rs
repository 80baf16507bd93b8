//! HIP's library, opened at run time.
//!
//! Linking to it would tie the plugin to one major release, and keep it from loading on NVIDIA's
//! platform. Only calls that ROCm 5 and 6 have alike are used.

use std::ffi::{CStr, OsStr, c_char, c_int, c_void};
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{LazyLock, Once};

use oxshmem_framework::{Error, Result};
use oxshmem_gpu_kind::{Library, call_in, function, open, open_rocm};

use crate::sys::{hipGetLastError, hipInit};

// They take any status, also one that `hipError_t` lacks.
unsafe extern "C" {
    fn hipGetErrorString(status: c_int) -> *const c_char;
    fn hipGetErrorName(status: c_int) -> *const c_char;
}

static HAS_ENDED: AtomicBool = AtomicBool::new(false);

pub fn hip() -> Result<&'static Library> {
    static HIP: LazyLock<Result<&Library>> = LazyLock::new(|| open_rocm("amdhip64"));
    HIP.clone()
}

pub fn initialize() -> Result<()> {
    // HIP frees its devices in static destructors, and crashes if it is called after them. This
    // handler is registered after those, so it runs first.
    extern "C" fn stop_calls() {
        HAS_ENDED.store(true, Relaxed);
    }
    static ONCE: Once = Once::new();
    hip()?;
    let newest = address_of("hipThreadExchangeStreamCaptureMode");
    newest.map_err(|error| error.context("HIP 5.2 or later is needed"))?;
    // SAFETY: the handler does not unwind, and a plugin is never closed.
    unsafe {
        call!(hipInit(0)).map_err(|error| error.context("no usable AMD device"))?;
        ONCE.call_once(|| _ = libc::atexit(stop_calls));
    }
    Ok(())
}

fn address_of(symbol: &str) -> Result<*const c_void> {
    // SAFETY: any symbol has an address.
    unsafe { function(hip()?, symbol) }
}

/// From ROCm 7 it is a library of its own, to which the program's RUNPATH may be all that leads.
pub fn open_hiprtc() -> Result<&'static Library> {
    if address_of("hiprtcCreateProgram").is_ok() {
        return hip();
    }
    let beside = address_of("hipInit").ok().and_then(|address| {
        let mut place = MaybeUninit::uninit();
        // SAFETY: on success the name is that of a library which stays open.
        let own = unsafe {
            (libc::dladdr(address, place.as_mut_ptr()) != 0)
                .then(|| CStr::from_ptr(place.assume_init().dli_fname))
        }?;
        let own = Path::new(OsStr::from_bytes(own.to_bytes()));
        let name = own.file_name()?.to_str()?.replace("amdhip64", "hiprtc");
        open("hiprtc", own.with_file_name(name), 0).ok()
    });
    beside.map_or_else(|| open_rocm("hiprtc"), Ok)
}

/// Makes a call unless HIP has ended, and turns its status into an error.
#[inline]
pub fn check(function: &str, call: impl FnOnce() -> Result<c_int>) -> Result<()> {
    if HAS_ENDED.load(Relaxed) {
        return Err(Error::failed(format_args!(
            "{function}: HIP has ended, since the process is exiting: finish with the GPU before \
             that, or register the exit handler after the first hip kind is created"
        )));
    }
    match call()? {
        0 => Ok(()),
        status => describe(function, status),
    }
}

#[cold]
fn describe(function: &str, status: c_int) -> Result<()> {
    forget_error()?;
    // SAFETY: both give a static string for any status.
    unsafe {
        let text = CStr::from_ptr(call_in!(hip(), hipGetErrorString(status))?).to_string_lossy();
        let name = CStr::from_ptr(call_in!(hip(), hipGetErrorName(status))?).to_string_lossy();
        Err(Error::failed(format_args!("{function}: {text} ({name})")))
    }
}

/// Otherwise the program's next `hipGetLastError` would report an error of ours.
pub fn forget_error() -> Result<c_int> {
    // SAFETY: it has no preconditions.
    unsafe { call_in!(hip(), hipGetLastError()) }
}
