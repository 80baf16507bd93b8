//! What a plugin exports, and how objects, memory and outcomes cross between libraries.
//!
//! Zero is a valid value of everything that a call returns. Whoever is given an [`Object`], a
//! [`List`], a [`RawError`] or a descriptor owns it; all else is borrowed for the call.

use std::ffi::c_void;
use std::mem::MaybeUninit;

use abi_stable::StableAbi;

use crate::{ErrorKind, ExtensionId, HostTable};

/// The version that a plugin's manifest and root must state. It changes only if a table has to.
pub const ABI_VERSION: u32 = 2;

/// The symbol `oxshmem_plugin`.
#[repr(C)]
#[derive(StableAbi)]
pub struct Root {
    pub abi_version: u32,
    pub entries: *const Entry,
    pub count: usize,
}

/// One interface that a plugin uses. The loader passes over those that it does not know.
#[repr(C)]
#[derive(Clone, Copy, StableAbi)]
pub struct Entry {
    /// Such as `spml` or `channel`.
    pub interface: RawSpan,
    /// The component that `query` makes, if there is one.
    pub component: RawSpan,
    /// Takes each parameter's short name followed by its value, their count, and the host.
    pub query: Option<
        unsafe extern "C" fn(*const RawSpan, usize, Object<HostTable>) -> Reply<Object<Header>>,
    >,
    /// Null, or a table of the interface, so that a faulty one is found before any job uses it.
    pub table: *const Header,
    /// Null, or the `TypeLayout` that `abi_stable` 0.11 gives the interface's table.
    pub layout: *const c_void,
}

// SAFETY: it and all that it points to are constants.
unsafe impl Sync for Root {}
// SAFETY: as above.
unsafe impl Sync for Entry {}
// SAFETY: as above.
unsafe impl Send for Entry {}

/// The receiver of a call through a table.
pub type This = *const c_void;

/// An object whose methods are in `table`, which lasts for ever and has no null entry.
#[repr(C)]
#[derive(StableAbi)]
pub struct Object<Table> {
    pub this: This,
    pub table: *const Table,
}

/// The start of every table.
#[repr(C)]
#[derive(StableAbi)]
pub struct Header {
    /// Of the whole table, in bytes.
    pub size: usize,
    /// The object's holder calls it once, last.
    pub release: unsafe extern "C" fn(This),
    pub extension: unsafe extern "C" fn(This, ExtensionId) -> Reply<Maybe<RawHandle>>,
}

/// A `T` with an enumeration or a `bool` in it, which its receiver checks.
pub type Checked<T> = MaybeUninit<T>;

#[repr(C)]
#[derive(StableAbi)]
pub struct RawError {
    pub kind: Checked<ErrorKind>,
    pub message: RawSpan,
    /// Null for an error that is a constant.
    pub release: Option<unsafe extern "C" fn(*mut RawError)>,
}

/// Null if the call succeeded. Every call has one, so that a panic always has a way out.
pub type Status = *mut RawError;

#[repr(C)]
#[derive(StableAbi)]
pub struct Reply<T> {
    pub error: Status,
    /// Ignored after an error.
    pub value: T,
}

#[repr(C)]
#[derive(StableAbi)]
pub struct Maybe<T> {
    pub is_some: u8,
    pub value: T,
}

/// Items that are borrowed for the call.
#[repr(C)]
#[derive(StableAbi)]
pub struct Items<T> {
    pub first: *const T,
    pub len: usize,
}

/// Its receiver moves the items out, and then passes `items` and `len` to `release` unless that is
/// null.
#[repr(C)]
#[derive(StableAbi)]
pub struct List<T> {
    pub items: *mut T,
    pub len: usize,
    pub release: Option<unsafe extern "C" fn(*mut c_void, usize)>,
}

/// Bytes, or UTF-8 text with no terminator. The address of none may be null.
#[repr(C)]
#[derive(Clone, Copy, Debug, StableAbi)]
pub struct RawSpan {
    pub address: *mut u8,
    pub len: usize,
}

#[repr(C)]
#[derive(Clone, Copy, Debug, StableAbi)]
pub struct RawRemote {
    pub pe: u32,
    pub region: u32,
    /// In the owner's process. Zero for an spml that serves only the node and does not ask for keys.
    pub address: u64,
    pub len: usize,
    pub key: RawSpan,
    /// Null if the target is not mapped into this process.
    pub mapped: *mut u8,
}

/// Valid and unchanged for the call only. As a reference, it tells the compiler not to copy it.
pub type RemoteRef = &'static RawRemote;

#[repr(C)]
#[derive(StableAbi)]
pub struct RawTicket {
    pub bytes: List<u8>,
    pub descriptor: Maybe<i32>,
}

#[repr(C)]
#[derive(Clone, Copy, StableAbi)]
pub struct RawHandle {
    pub id: ExtensionId,
    pub pointer: *const c_void,
}
