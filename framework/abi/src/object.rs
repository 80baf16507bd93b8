//! How an object and the outcome of a call cross between libraries.

use std::ffi::c_void;
use std::marker::PhantomData;

use abi_stable::StableAbi;
use abi_stable::std_types::{RResult, RString};

/// The receiver of a call through a table.
#[repr(transparent)]
#[derive(Clone, Copy, StableAbi)]
pub struct This<'a> {
    pub pointer: *const c_void,
    pub borrow: PhantomData<&'a ()>,
}

/// An owned object whose methods are in `table`. Its holder calls `release` exactly once.
#[repr(C)]
#[derive(StableAbi)]
pub struct Object<Table: 'static> {
    pub pointer: *const c_void,
    pub table: &'static Table,
    pub release: unsafe extern "C" fn(*const c_void),
}

/// Why a call failed.
#[repr(u8)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, StableAbi)]
pub enum ErrorKind {
    /// The component cannot run here; another may.
    Declined,
    /// The component does not offer this operation.
    Unsupported,
    /// The operation went wrong.
    Failed,
    /// The component panicked.
    Panicked,
}

#[repr(C)]
#[derive(StableAbi)]
pub struct RawError {
    pub kind: ErrorKind,
    pub message: RString,
}

/// What every call returns, so that a panic always has a way out.
pub type Reply<T> = RResult<T, RawError>;
