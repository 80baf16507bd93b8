//! Abilities beyond the frozen interfaces.

use std::marker::PhantomData;
use std::sync::atomic::AtomicU64;

use oxshmem_abi::{ExtensionId, RawHandle};

use crate::bridge::cross;

/// A structure that one library offers another through an object's `extension` method.
///
/// This is how an interface grows without breaking built plugins, and how two plugins share more
/// than the interfaces hold. An object that does not know the id answers `None`.
///
/// # Safety
/// The type is `#[repr(C)]`, and every library that uses `ID` gives it the same layout and
/// meaning. Raise the version with any change.
pub unsafe trait Extension: Sync {
    /// The name and version by which it is asked for.
    const ID: ExtensionId;
}

/// A count that an spml raises whenever it has handled traffic in software.
///
/// While it rises, a waiting PE goes on calling `progress` instead of sleeping, which spares each
/// message the wake-up of a progress thread.
#[derive(Default)]
#[repr(C)]
pub struct Traffic(pub AtomicU64);

// SAFETY: it is `repr(C)`, and defined only here.
unsafe impl Extension for Traffic {
    const ID: ExtensionId = ExtensionId::new("oxshmem.traffic", 1);
}

/// A borrowed [`Extension`] whose type is checked when it is opened.
#[derive(Clone, Copy)]
pub struct Handle<'a>(RawHandle, PhantomData<&'a ()>);

impl<'a> Handle<'a> {
    /// A handle to `extension` if that is the one that `wanted` names.
    pub fn offer<E: Extension>(wanted: ExtensionId, extension: &'a E) -> Option<Self> {
        let raw = RawHandle {
            id: E::ID,
            pointer: std::ptr::from_ref(extension).cast(),
        };
        (wanted == E::ID).then_some(Self(raw, PhantomData))
    }

    /// The extension, if it is an `E`.
    pub fn open<E: Extension>(self) -> Option<&'a E> {
        // SAFETY: equal ids mean equal types, and the handle borrows the value for `'a`.
        (self.0.id == E::ID).then(|| unsafe { &*self.0.pointer.cast::<E>() })
    }
}

cross!([] Handle<'_> as RawHandle, |handle| handle.0, |abi| Self(abi, PhantomData););
