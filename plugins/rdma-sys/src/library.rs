//! The one copy of the library in a process. It is never closed.

use std::ffi::{CStr, c_int};
use std::sync::OnceLock;

use libloading::Library;

use crate::generated::*;

const NAME: &str = "libibverbs.so.1";

type QueryGid =
    unsafe extern "C" fn(*mut ibv_context, u32, u32, *mut ibv_gid_entry, u32, usize) -> c_int;

struct Opened {
    verbs: Verbs,
    /// Since rdma-core 32.
    query_gid: Option<QueryGid>,
    /// Since rdma-core 35.
    fork_status: Option<unsafe extern "C" fn() -> ibv_fork_status>,
}

static OPENED: OnceLock<Opened> = OnceLock::new();

/// Opens the library, or says why it cannot be.
pub fn open() -> Result<(), String> {
    let explain = |error: libloading::Error| {
        let cause = std::error::Error::source(&error).unwrap_or(&error);
        format!("cannot load {NAME}: {cause}")
    };
    // SAFETY: its constructors are fit to run at any time, and the types are its header's.
    let opened = unsafe {
        let library = Library::new(NAME).map_err(explain)?;
        fn optional<T: Copy>(library: &Library, name: &CStr) -> Option<T> {
            // SAFETY: as above.
            unsafe { library.get::<T>(name) }.ok().map(|it| *it)
        }
        Opened {
            query_gid: optional(&library, c"_ibv_query_gid_ex"),
            fork_status: optional(&library, c"ibv_is_fork_initialized"),
            verbs: Verbs::from_library(library).map_err(explain)?,
        }
    };
    OPENED.get_or_init(|| opened);
    Ok(())
}

fn opened() -> &'static Opened {
    OPENED.get().expect("libibverbs is open")
}

/// The library's functions. It panics unless [`open`] has succeeded.
pub fn verbs() -> &'static Verbs {
    &opened().verbs
}

/// Whether the kernel leaves a device's pages with the parent of a fork by itself.
pub fn is_fork_safe() -> bool {
    // SAFETY: it takes nothing.
    (opened().fork_status).is_some_and(|status| unsafe { status() } == IBV_FORK_UNNEEDED)
}

/// An entry of a port's table with its type, if it is in use and the library can tell.
///
/// # Safety
/// The context is open.
pub unsafe fn gid_entry(context: *mut ibv_context, port: u8, index: u8) -> Option<ibv_gid_entry> {
    let (query, mut entry) = (opened().query_gid?, ibv_gid_entry::default());
    let size = size_of::<ibv_gid_entry>();
    // SAFETY: the caller's promise, and `entry` has that size.
    (unsafe { query(context, port.into(), index.into(), &mut entry, 0, size) } == 0)
        .then_some(entry)
}
