//! Kinds of memory, such as a GPU's, and buffers that are mirrored between the host and a device.

mod allocation;
mod error;
mod gpu;
mod guards;
mod lanes;
mod mirror;
#[cfg(test)]
mod model;
mod owner;
mod pins;
mod segment;

use std::fmt;
use std::sync::Arc;

use oxshmem_framework::DeviceChoice;

pub use self::allocation::Allocation;
pub(crate) use self::error::refuse;
pub use self::error::{Cause, Error, Result};
pub(crate) use self::gpu::{Gpu, Memory};
pub use self::guards::{Mirror, OnDevice, OnHost, Reading, Side, Writing};
pub(crate) use self::lanes::Lanes;
pub(crate) use self::mirror::{Content, MirrorState, Which};
pub(crate) use self::owner::{Owner, close_fast_paths, has_devices};
pub(crate) use self::pins::offer_to_devices;
pub(crate) use self::segment::Segment;

/// Where memory lives: on the host, or on one device. The device is closed with the last clone.
#[derive(Clone)]
pub struct Kind(Option<Arc<Gpu>>);

impl Kind {
    /// Ordinary memory.
    pub const HOST: Self = Self(None);

    /// Opens a device of a class such as `"cuda"`. The runtime must be initialized.
    pub fn open(class: &str, ordinal: u32) -> Result<Self> {
        let choice = DeviceChoice {
            ordinal,
            ..DeviceChoice::default()
        };
        Owner::current()?.create_kind(class, choice)
    }

    /// How many devices of a class such as `"cuda"` this PE can open, within a [`run`](crate::run).
    pub fn device_count(class: &str) -> Result<usize> {
        Ok(Owner::current()?.class(class)?.devices()?.len())
    }

    /// The name of the memkind component that serves it.
    pub fn class(&self) -> &str {
        self.gpu().map_or("host", |gpu| &gpu.class)
    }

    /// Its device's ordinal.
    pub fn device(&self) -> Option<u32> {
        self.gpu().map(|gpu| gpu.ordinal)
    }

    pub(crate) fn gpu(&self) -> Option<&Gpu> {
        self.0.as_deref()
    }

    /// The kind that `address` is memory of.
    pub(crate) fn of(address: usize) -> Result<Self, oxshmem_framework::Error> {
        owner::device_of(address).map(Self)
    }

    pub(crate) fn memory(&self, address: usize, len: usize) -> Memory<'_> {
        let gpu = self.gpu();
        Memory { address, len, gpu }
    }

    pub(crate) fn is(&self, other: &Self) -> bool {
        self.gpu().map(std::ptr::from_ref) == other.gpu().map(std::ptr::from_ref)
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.gpu().map_or("host memory", |gpu| &gpu.description))
    }
}

impl fmt::Debug for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Kind({self})")
    }
}
