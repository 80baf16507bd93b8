//! The device's asynchronous events: what goes wrong outside any one work request.

use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::{Arc, Mutex};

use oxshmem_framework::transport::lock;
use oxshmem_framework::{Error, Result};
use rdma_sys::*;

use crate::device::Device;
use crate::verbs::cannot;

/// After these, nothing more will complete.
const FATAL: [(ibv_event_type, &str); 3] = [
    (IBV_EVENT_DEVICE_FATAL, "the device has failed"),
    (IBV_EVENT_CQ_ERR, "a completion queue has failed"),
    (IBV_EVENT_SRQ_ERR, "a shared receive queue has failed"),
];

/// These concern one port, perhaps another than ours, and traffic may yet get through.
const OF_PORT: [(ibv_event_type, &str); 4] = [
    (IBV_EVENT_PORT_ERR, "the port went down"),
    (IBV_EVENT_LID_CHANGE, "the port's LID changed"),
    (IBV_EVENT_GID_CHANGE, "the port's GIDs changed"),
    (IBV_EVENT_PKEY_CHANGE, "the port's partitions changed"),
];

/// The connection's other end learns of these too. All further events are routine.
const OF_QUEUE_PAIR: [(ibv_event_type, &str); 3] = [
    (IBV_EVENT_QP_FATAL, "a queue pair has failed"),
    (IBV_EVENT_QP_REQ_ERR, "a peer sent an invalid request"),
    (IBV_EVENT_QP_ACCESS_ERR, "a peer was refused access"),
];

/// As a descriptor, it is readable while there are events to take.
pub struct AsyncEvents {
    device: Arc<Device>,
    /// Each kind that has happened.
    seen: Mutex<Vec<&'static str>>,
}

impl AsyncEvents {
    pub fn new(device: &Arc<Device>) -> Result<Self> {
        let events = Self {
            device: device.clone(),
            seen: Mutex::default(),
        };
        rustix::io::ioctl_fionbio(&events, true)
            .map_err(|error| cannot("watch the RDMA device's events")(error.into()))?;
        Ok(events)
    }

    /// Takes the events that have come. Returns all that matter so far, and whether one is fatal.
    fn report(&self) -> Option<(String, bool)> {
        let mut seen = lock(&self.seen);
        let mut event = MaybeUninit::<ibv_async_event>::zeroed();
        let event = event.as_mut_ptr();
        // SAFETY: the context is open, and `event` is ours to fill.
        while unsafe { verbs().ibv_get_async_event(self.device.context.raw(), event) } == 0 {
            // SAFETY: it is filled.
            let (kind, port) = unsafe {
                let kind = (*event).event_type;
                let port = (*event).element.port_num;
                verbs().ibv_ack_async_event(event);
                (kind, port)
            };
            let of_port = OF_PORT.iter().filter(|_| port == self.device.port.into());
            let mut known = FATAL.iter().chain(of_port).chain(&OF_QUEUE_PAIR);
            let new = known.find(|it| it.0 == kind && !seen.contains(&it.1));
            seen.extend(new.map(|it| it.1));
        }
        let (name, texts) = (&self.device.name, seen.join(", and that "));
        let is_fatal = FATAL.iter().any(|it| seen.contains(&it.1));
        (!seen.is_empty()).then(|| (format!("{name} reported that {texts}"), is_fatal))
    }

    /// Fails if the device can no longer carry the job.
    pub fn check(&self) -> Result<()> {
        match self.report() {
            Some((report, true)) => Err(Error::failed(format_args!("{report}: see `dmesg`"))),
            _ => Ok(()),
        }
    }

    /// Adds the events, one of which is likely to be the cause.
    pub fn explain(&self, error: &Error) -> String {
        let report = self.report().map(|(report, _)| format!(" ({report})"));
        format!("{error}{}", report.unwrap_or_default())
    }
}

impl AsFd for AsyncEvents {
    fn as_fd(&self) -> BorrowedFd<'_> {
        // SAFETY: the context keeps its descriptor open.
        unsafe { BorrowedFd::borrow_raw((*self.device.context.raw()).async_fd) }
    }
}
