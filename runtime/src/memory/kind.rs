//! Where memory lives.

use std::fmt;
use std::sync::Arc;

use oxshmem_framework::MemKind;

use super::gpu::Gpu;
use crate::job::HOST_CLASS;

/// Where memory lives: on the host, or on one device. The device is closed with the last clone.
#[derive(Clone)]
pub struct Kind(pub(super) Class);

#[derive(Clone)]
pub(super) enum Class {
    /// With the name and the component of a class of host memory, once it is opened.
    Host(Option<Arc<(String, Arc<dyn MemKind>)>>),
    Device(Arc<Gpu>),
}

impl Kind {
    /// Ordinary memory.
    pub const HOST: Self = Self(Class::Host(None));

    /// The name of the memkind component that serves it.
    pub fn class(&self) -> &str {
        match &self.0 {
            Class::Host(class) => class.as_ref().map_or(HOST_CLASS, |class| &class.0),
            Class::Device(gpu) => &gpu.class,
        }
    }

    /// Its device's ordinal.
    pub fn device(&self) -> Option<u32> {
        self.gpu().map(|gpu| gpu.ordinal)
    }

    #[inline(always)]
    pub(crate) fn gpu(&self) -> Option<&Gpu> {
        self.shared_gpu().map(|gpu| &**gpu)
    }

    #[inline(always)]
    pub(super) fn shared_gpu(&self) -> Option<&Arc<Gpu>> {
        match &self.0 {
            Class::Host(_) => None,
            Class::Device(gpu) => Some(gpu),
        }
    }

    /// The component of a class of host memory that has been opened.
    pub(super) fn host_component(&self) -> Option<&dyn MemKind> {
        match &self.0 {
            Class::Host(class) => class.as_ref().map(|class| &*class.1),
            Class::Device(_) => None,
        }
    }

    pub(crate) fn is(&self, other: &Self) -> bool {
        let gpus = [self, other].map(|kind| kind.shared_gpu().map(Arc::as_ptr));
        gpus[0] == gpus[1] && self.class() == other.class()
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.gpu() {
            Some(gpu) => f.write_str(&gpu.description),
            None => write!(f, "{} memory", self.class()),
        }
    }
}

impl fmt::Debug for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Kind({self})")
    }
}
