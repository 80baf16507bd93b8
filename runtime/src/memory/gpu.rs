//! An open device.

use std::sync::{Arc, Mutex, OnceLock, Weak};

use oxshmem_framework::{Buffer, Device, Host, Queue, Spml};

use super::pins::{Pinnable, Windows};
use crate::base::{Result, lock};

pub(crate) struct Gpu {
    /// One that nobody holds a `Weak` to is free.
    queues: Mutex<Vec<Arc<Mutex<DeviceQueue>>>>,
    pub(super) windows: Windows,
    pub device: Arc<dyn Device>,
    pub class: String,
    pub ordinal: u32,
    pub description: String,
    pub(super) notice: Notice,
    needs_flush: OnceLock<Option<bool>>,
    time_sliced_as: OnceLock<u64>,
}

/// A queue of the device's, and what one user keeps beside it.
pub(super) struct DeviceQueue {
    pub queue: Arc<dyn Queue>,
    pub is_busy: bool,
    pub bounce: Option<Arc<dyn Buffer>>,
}

impl DeviceQueue {
    pub fn start(&mut self) -> &dyn Queue {
        self.is_busy = true;
        &*self.queue
    }

    pub fn complete(&mut self) -> Result<()> {
        match std::mem::take(&mut self.is_busy) {
            true => Ok(self.queue.synchronize()?),
            false => Ok(()),
        }
    }
}

impl Gpu {
    pub(super) fn new(
        device: Arc<dyn Device>,
        class: &str,
        model: &str,
        heaps: &Arc<Pinnable>,
    ) -> Result<Self> {
        let ordinal = device.ordinal()?;
        Ok(Self {
            queues: Mutex::default(),
            windows: Windows::new(heaps.clone()),
            device,
            class: class.into(),
            ordinal,
            description: format!("{class} device {ordinal} ({model})"),
            notice: Notice::default(),
            needs_flush: OnceLock::new(),
            time_sliced_as: OnceLock::new(),
        })
    }

    /// Whether a network's writes have to be flushed. `None` if they would have to be, and cannot.
    pub fn needs_flush(&self) -> Option<bool> {
        let refusal = |error| {
            self.notice
                .log(&format!("no network is offered its memory: {error}"))
        };
        *self
            .needs_flush
            .get_or_init(|| self.device.flush_remote_writes().map_err(refusal).ok())
    }

    /// A number that is equal in the node's PEs which take turns at one device, and otherwise 0.
    pub fn time_sliced_as(&self) -> u64 {
        let name = || {
            self.device
                .time_sliced_as()
                .ok()
                .filter(|it| !it.is_empty())
        };
        *self
            .time_sliced_as
            .get_or_init(|| name().map_or(0, crate::base::hash))
    }

    /// A queue that is the caller's for as long as it keeps the pointer.
    pub(super) fn lease(&self) -> Result<Weak<Mutex<DeviceQueue>>> {
        let mut queues = lock(&self.queues);
        if let Some(free) = queues.iter().find(|queue| Arc::weak_count(queue) == 0) {
            return Ok(Arc::downgrade(free));
        }
        let (queue, is_busy, bounce) = (self.device.open_queue()?, false, None);
        queues.push(Arc::new(Mutex::new(DeviceQueue {
            queue,
            is_busy,
            bounce,
        })));
        Ok(Arc::downgrade(&queues[queues.len() - 1]))
    }

    /// Waits for all its queues before memory goes away. At exit the driver may have gone first, so
    /// errors count for nothing.
    pub fn settle(&self) {
        let queues = lock(&self.queues).clone();
        queues.iter().for_each(|queue| drop(lock(queue).complete()));
    }
}

impl Drop for Gpu {
    fn drop(&mut self) {
        self.settle();
    }
}

/// Tells of a kind's end those who heard of its beginning.
#[derive(Default)]
pub(super) struct Notice {
    /// By which the spmls know the kind.
    pub number: u32,
    /// Weak, since a Rust program's kind may outlive them.
    pub told: Vec<Weak<dyn Spml>>,
    pub host: Option<Arc<dyn Host>>,
}

impl Notice {
    /// Prints `text` if kinds are traced.
    pub fn log(&self, text: &str) {
        let _ = self.host.as_ref().map(|host| host.log(1, text));
    }
}

impl Drop for Notice {
    fn drop(&mut self) {
        // The kind is gone whatever they answer.
        for spml in self.told.iter().filter_map(Weak::upgrade) {
            let _ = spml.kind_destroyed(self.number);
        }
        self.log(&format!("destroyed kind {}", self.number));
    }
}
