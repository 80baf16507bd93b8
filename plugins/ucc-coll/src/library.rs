//! Opens and initializes UCC, once for the process.

use std::collections::BTreeMap;
use std::ffi::CStr;
use std::sync::Mutex;
use std::{env, ptr};

use oxshmem_framework::transport::{lock, without_signals};
use oxshmem_framework::{Error, Result};
use oxshmem_loading::keep_from_children;
use ucx_sys::loading::with_unobtrusive_settings;

use crate::sys::*;

/// Other transports, such as NCCL, would listen where they choose.
const ONLY_UCX: &CStr = c"UCC_TLS=ucp";
/// That transport prints an error for each PE that has finalized before this one. A call that fails
/// still returns its status, and UCX still prints the cause.
const QUIET: &CStr = c"UCC_TL_UCP_LOG_LEVEL=fatal";

/// It is never finalized: UCC's start and end change statics without a lock, under the feet of any
/// other user in the process.
pub struct Library {
    pub ucc: Ucc,
    pub raw: ucc_lib_h,
    pub release: [u32; 3],
}

// SAFETY: it is initialized for `UCC_THREAD_MULTIPLE`.
unsafe impl Send for Library {}
// SAFETY: as above.
unsafe impl Sync for Library {}

pub fn open(name: &str) -> Result<&'static Library> {
    static OPENED: Mutex<BTreeMap<String, &'static Library>> = Mutex::new(BTreeMap::new());
    let mut opened = lock(&OPENED);
    if let Some(library) = opened.get(name) {
        return Ok(library);
    }
    let load = || without_signals(|| Library::load(name));
    let library = match env::var_os("UCC_LOG_LEVEL") {
        Some(_) => with_unobtrusive_settings(&[ONLY_UCX], load)?,
        None => with_unobtrusive_settings(&[ONLY_UCX, QUIET], load)?,
    };
    opened.insert(name.to_owned(), library);
    Ok(library)
}

fn not_loaded(error: libloading::Error) -> Error {
    let cause = std::error::Error::source(&error)
        .unwrap_or(&error)
        .to_string();
    // The loader takes the UCX that the process has already, whichever one UCC was built with.
    let advice = match cause.contains("undefined symbol: ucs_") {
        true => {
            "this process has an older UCX than UCC's: set spml_ucx_library to UCC's libucp.so.0"
        }
        false => "install it, or set scoll_ucc_library",
    };
    Error::declined(format_args!("cannot load UCC: {cause}; {advice}"))
}

impl Library {
    fn load(name: &str) -> Result<&'static Self> {
        // SAFETY: the user names a UCC library, whose constructors are fit to run at any time. The
        // symbol's type does not matter, since only its address is used.
        let (in_libucs, ucc) = unsafe {
            let file = libloading::Library::new(name).map_err(not_loaded)?;
            let in_libucs = *file
                .get::<usize>(b"ucs_status_string")
                .map_err(not_loaded)?;
            (in_libucs, Ucc::from_library(file).map_err(not_loaded)?)
        };
        let library = Box::leak(Box::new(Self {
            ucc,
            raw: ptr::null_mut(),
            release: [0; 3],
        }));
        let (mut major, mut minor, mut patch) = (0, 0, 0);
        // SAFETY: the three pointers are valid.
        unsafe { (library.ucc.ucc_get_version)(&mut major, &mut minor, &mut patch) };
        library.release = [major, minor, patch];
        // Earlier releases cannot be told their devices.
        if major != UCC_API_MAJOR || minor < UCC_API_MINOR {
            return Err(Error::declined(format_args!(
                "{name} is UCC {major}.{minor}; {UCC_API_MAJOR}.{UCC_API_MINOR} or later is needed"
            )));
        }
        // SAFETY: the library has been leaked, and it keeps libucs loaded.
        unsafe { keep_from_children("UCX", in_libucs) }?;
        library.raw = library.initialize().map_err(Error::declined)?;
        Ok(library)
    }

    fn initialize(&self) -> Result<ucc_lib_h> {
        let (ucc, mut config, mut raw) = (&self.ucc, ptr::null_mut(), ptr::null_mut());
        let params = ucc_lib_params_t {
            mask: UCC_LIB_PARAM_FIELD_THREAD_MODE.into(),
            thread_mode: UCC_THREAD_MULTIPLE,
            ..Default::default()
        };
        // SAFETY: null asks for the usual prefix and no file, and UCC copies what it is given.
        unsafe {
            let status = (ucc.ucc_lib_config_read)(ptr::null(), ptr::null(), &mut config);
            self.check(status, "read its settings")?;
            // The other layers need a context that was made by all PEs together.
            let status =
                match (ucc.ucc_lib_config_modify)(config, c"CLS".as_ptr(), c"basic".as_ptr()) {
                    UCC_OK => (ucc.ucc_init_version)(
                        UCC_API_MAJOR,
                        UCC_API_MINOR,
                        &params,
                        config,
                        &mut raw,
                    ),
                    failure => failure,
                };
            (ucc.ucc_lib_config_release)(config);
            self.check(status, "start").map(|_| raw)
        }
    }

    /// Says whether what returned `status` is complete.
    pub fn check(&self, status: ucc_status_t, doing: &str) -> Result<bool> {
        if status >= UCC_OK {
            return Ok(status == UCC_OK);
        }
        // SAFETY: it returns a static string for any value.
        let text = unsafe { CStr::from_ptr((self.ucc.ucc_status_string)(status)) };
        Err(Error::failed(format_args!(
            "UCC cannot {doing}: {}",
            text.to_string_lossy()
        )))
    }
}
