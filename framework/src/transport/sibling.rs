//! How an atomic component reaches the objects of the spml that is in the same library.

use std::ptr;
use std::sync::{Arc, Weak};

use crate::{Extension, ExtensionId, Handle, Result};

/// What an spml offers as a [`Sibling`].
///
/// # Safety
/// No other type of the library has the same `ID`.
pub unsafe trait Shared: Send + Sync {
    /// The name by which it is asked for.
    const ID: ExtensionId;
}

/// An extension that hands a Rust object to another component, if that is in the same library.
#[repr(C)]
pub struct Sibling<T> {
    library: &'static u8,
    object: Weak<T>,
}

/// Each library has a copy.
static LIBRARY: u8 = 0;

// SAFETY: it is two pointers, and the second is followed only by the library that made it.
unsafe impl<T: Shared> Extension for Sibling<T> {
    const ID: ExtensionId = T::ID;
}

impl<T: Shared> Sibling<T> {
    /// It does not keep `object` alive, so the object may hold it.
    pub fn new(object: Weak<T>) -> Self {
        let library = &LIBRARY;
        Self { library, object }
    }

    /// The object that an `extension` method offers, if it is this library's.
    pub fn ask<'a>(
        extension: impl FnOnce(ExtensionId) -> Result<Option<Handle<'a>>>,
    ) -> Result<Option<Arc<T>>> {
        let offer = extension(T::ID)?.and_then(Handle::open::<Self>);
        let ours = offer.filter(|offer| ptr::eq(offer.library, &LIBRARY));
        Ok(ours.and_then(|offer| offer.object.upgrade()))
    }
}
