//! How the atomic component reaches the spml's engine and streams.

use std::ptr;
use std::sync::Arc;

use oxshmem_framework::{Error, Extension, ExtensionId, Handle, Result};

use crate::engine::Engine;
use crate::stream::Stream;

/// Hands an object of the spml to the atomic component, if that is in the same library.
#[repr(C)]
pub struct Link<T> {
    library: &'static u8,
    pub object: Arc<T>,
}

static LIBRARY: u8 = 0;

// SAFETY: it is two pointers, and the second is followed only by the library that made it.
unsafe impl Extension for Link<Engine> {
    const ID: ExtensionId = ExtensionId::new("ib engine", 1);
}

// SAFETY: as above.
unsafe impl Extension for Link<Stream> {
    const ID: ExtensionId = ExtensionId::new("ib stream", 1);
}

impl<T> Link<T>
where
    Self: Extension,
{
    pub fn new(object: T) -> Self {
        Self {
            library: &LIBRARY,
            object: Arc::new(object),
        }
    }

    /// The object that an `extension` method offers.
    pub fn follow<'a>(
        ask: impl FnOnce(ExtensionId) -> Result<Option<Handle<'a>>>,
    ) -> Result<Arc<T>> {
        match ask(Self::ID)?.and_then(Handle::open::<Self>) {
            Some(link) if ptr::eq(link.library, &LIBRARY) => Ok(Arc::clone(&link.object)),
            _ => Err(Error::declined("it needs spml ib, which is not selected")),
        }
    }
}
