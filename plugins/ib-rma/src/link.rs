//! How the atomic component reaches the spml's network and channels.

use std::ptr;
use std::sync::{Arc, Weak};

use oxshmem_framework::{Error, Extension, ExtensionId, Handle, Result};

use crate::channel::IbChannel;
use crate::network::Network;

/// Hands an object of the spml to the atomic component, if that is in the same library.
#[repr(C)]
pub struct Link<T> {
    library: &'static u8,
    object: Weak<T>,
}

static LIBRARY: u8 = 0;

// SAFETY: it is two pointers, and the second is followed only by the library that made it.
unsafe impl Extension for Link<Network> {
    const ID: ExtensionId = ExtensionId::new("ib network", 1);
}

// SAFETY: as above.
unsafe impl Extension for Link<IbChannel> {
    const ID: ExtensionId = ExtensionId::new("ib channel", 1);
}

impl<T> Link<T>
where
    Self: Extension,
{
    pub fn new(object: Weak<T>) -> Self {
        let library = &LIBRARY;
        Self { library, object }
    }

    /// The object that an `extension` method offers.
    pub fn follow(handle: Option<Handle<'_>>) -> Result<Arc<T>> {
        let link = handle.and_then(Handle::open::<Self>);
        let ours = link.filter(|link| ptr::eq(link.library, &LIBRARY));
        let object = ours.and_then(|link| link.object.upgrade());
        object.ok_or_else(|| Error::declined("it needs spml ib, which is not selected"))
    }
}
