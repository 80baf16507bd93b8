//! A PE's UCC context.
//!
//! It is made by this PE alone. One that PEs made together would have to be destroyed by a collective,
//! and a team can be made without the other PEs.

use std::collections::BTreeSet;
use std::ffi::CString;
use std::ptr;
use std::sync::{Arc, Mutex};

use oxshmem_framework::transport::{lock, without_signals};
use oxshmem_framework::{Error, Host, Result};

use crate::library::Library;
use crate::sys::*;

pub struct Context {
    pub library: &'static Library,
    pub host: Arc<dyn Host>,
    /// Those of this PE's teams.
    pub ids: Mutex<BTreeSet<u64>>,
    /// The lock is held for every call, since UCC lets only one thread at a time make or destroy a
    /// team. `None` once it has been abandoned.
    raw: Mutex<Option<ucc_context_h>>,
}

// SAFETY: the library is initialized for any thread, and the lock keeps calls apart.
unsafe impl Send for Context {}
// SAFETY: as above.
unsafe impl Sync for Context {}

impl Context {
    pub fn new(library: &'static Library, host: Arc<dyn Host>, devices: &[String]) -> Result<Self> {
        let devices = match devices {
            [] => ucx_sys::devices::by_default(&*host, true)?.join(","),
            _ => devices.join(","),
        };
        if devices.is_empty() {
            return Err(Error::declined(
                "no network interface has a route to the job's other hosts, and no RDMA port is \
                 active; name a device in scoll_ucc_devices",
            ));
        }
        // UCX starts a thread.
        let raw = without_signals(|| create(library, &devices)).map_err(|error| {
            Error::declined(format_args!("{error}; its devices were \"{devices}\""))
        })?;
        Ok(Self {
            library,
            host,
            ids: Mutex::default(),
            raw: Some(raw).into(),
        })
    }

    /// Makes calls to UCC, of which none may wait for another member.
    pub fn with<T>(&self, calls: impl FnOnce(&Ucc, ucc_context_h) -> Result<T>) -> Result<T> {
        let raw = lock(&self.raw);
        calls(
            &self.library.ucc,
            raw.ok_or_else(|| Error::failed("an earlier call of UCC has failed"))?,
        )
    }

    /// Makes progress, and says whether `test` then finds its work complete.
    pub fn poll(&self, doing: &str, test: impl FnOnce(&Ucc) -> ucc_status_t) -> Result<bool> {
        self.with(|ucc, raw| {
            // SAFETY: the context is alive.
            let status = unsafe { (ucc.ucc_context_progress)(raw) };
            self.library.check(status, doing)?;
            self.library.check(test(ucc), doing)
        })
    }

    pub fn progress_if_unused(&self) -> Result<()> {
        if let Ok(Some(raw)) = self.raw.try_lock().as_deref() {
            // SAFETY: the context is alive, and the guard lasts to the end of the block.
            let status = unsafe { (self.library.ucc.ucc_context_progress)(*raw) };
            self.library.check(status, "make progress")?;
        }
        Ok(())
    }

    /// UCC cannot cancel a request. If it is never called again, it leaves the request's memory alone.
    pub fn abandon(&self) {
        *lock(&self.raw) = None;
    }
}

fn create(library: &Library, devices: &str) -> Result<ucc_context_h> {
    let (ucc, mut config, mut raw) = (&library.ucc, ptr::null_mut(), ptr::null_mut());
    let devices = CString::new(devices).map_err(Error::failed)?;
    // With no request of its own, UCC would otherwise ignore 1000 calls for progress out of 1001.
    let settings = [(c"NET_DEVICES", &*devices), (c"THROTTLE_PROGRESS", c"0")];
    // SAFETY: null asks for no file, and for the core's settings. UCC copies what it is given.
    unsafe {
        let status = (ucc.ucc_context_config_read)(library.raw, ptr::null(), &mut config);
        library.check(status, "read its settings")?;
        let mut statuses = settings.iter().map(|(name, value)| {
            (ucc.ucc_context_config_modify)(config, ptr::null(), name.as_ptr(), value.as_ptr())
        });
        let status = statuses.find(|&it| it != UCC_OK).unwrap_or_else(|| {
            (ucc.ucc_context_create)(library.raw, &Default::default(), config, &mut raw)
        });
        (ucc.ucc_context_config_release)(config);
        library.check(status, "make a context").map(|_| raw)
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // SAFETY: each team kept it until that team had been destroyed.
        let _ = self.with(|ucc, raw| Ok(unsafe { (ucc.ucc_context_destroy)(raw) }));
    }
}
