//! Finds out about an MPI library in this process, without linking to one.

use std::ffi::c_int;
use std::ptr::NonNull;

use libloading::os::unix::Library;

pub(crate) fn was_initialized() -> bool {
    answer("MPI_Initialized")
}

pub(crate) fn was_finalized() -> bool {
    answer("MPI_Finalized")
}

fn answer(query: &str) -> bool {
    let mut flag = 0;
    // SAFETY: the MPI standard gives both queries this type, and lets any thread make them at any
    // time.
    unsafe {
        if let Ok(query) = Library::this().get::<unsafe extern "C" fn(*mut c_int) -> c_int>(query) {
            query(&mut flag);
        }
    }
    flag != 0
}

/// Open MPI's `opal_process_info`, if the process has version 5 or later, which brought sessions.
pub(crate) fn open_mpi_process_info<T>() -> Option<NonNull<T>> {
    let process = Library::this();
    let address = |name: &str| {
        // SAFETY: only the symbol's address is taken.
        let symbol = unsafe { process.get::<*mut T>(name) };
        symbol.ok().map(|symbol| *symbol)
    };
    address("MPI_Session_init")
        .and(address("opal_process_info"))
        .and_then(NonNull::new)
}
