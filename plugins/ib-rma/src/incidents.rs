//! The device's asynchronous events: what goes wrong outside any one work request.

use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::{Arc, Mutex};

use oxshmem_framework::{Error, Result};
use rdma_sys::ibv_event_type::*;
use rdma_sys::{ibv_ack_async_event, ibv_async_event, ibv_event_type, ibv_get_async_event};

use crate::device::Device;
use crate::lock;
use crate::verbs::cannot;

#[derive(Clone, Copy, PartialEq)]
enum Scope {
    /// Nothing more will complete.
    Fatal,
    /// It concerns one port, perhaps another than ours, and traffic may yet get through.
    Port,
    /// The connection's other end learns of it too.
    QueuePair,
}

/// The others are routine.
const INCIDENTS: [(ibv_event_type, Scope, &str); 10] = [
    (
        IBV_EVENT_DEVICE_FATAL,
        Scope::Fatal,
        "the device has failed",
    ),
    (
        IBV_EVENT_CQ_ERR,
        Scope::Fatal,
        "a completion queue has failed",
    ),
    (
        IBV_EVENT_SRQ_ERR,
        Scope::Fatal,
        "a shared receive queue has failed",
    ),
    (IBV_EVENT_PORT_ERR, Scope::Port, "the port went down"),
    (IBV_EVENT_LID_CHANGE, Scope::Port, "the port's LID changed"),
    (IBV_EVENT_GID_CHANGE, Scope::Port, "the port's GIDs changed"),
    (
        IBV_EVENT_PKEY_CHANGE,
        Scope::Port,
        "the port's partitions changed",
    ),
    (
        IBV_EVENT_QP_FATAL,
        Scope::QueuePair,
        "a queue pair has failed",
    ),
    (
        IBV_EVENT_QP_REQ_ERR,
        Scope::QueuePair,
        "a peer sent an invalid request",
    ),
    (
        IBV_EVENT_QP_ACCESS_ERR,
        Scope::QueuePair,
        "a peer was refused access",
    ),
];

/// As a descriptor, it is readable while there are events to take.
pub struct Incidents {
    device: Arc<Device>,
    /// Each kind that has happened.
    seen: Mutex<Vec<(Scope, &'static str)>>,
}

impl Incidents {
    pub fn new(device: &Arc<Device>) -> Result<Self> {
        let incidents = Self {
            device: device.clone(),
            seen: Mutex::default(),
        };
        rustix::io::ioctl_fionbio(&incidents, true)
            .map_err(|error| cannot("watch the RDMA device's events")(error.into()))?;
        Ok(incidents)
    }

    /// Takes the events that have come. Returns all incidents so far, and whether one is fatal.
    fn report(&self) -> Option<(String, bool)> {
        let mut seen = lock(&self.seen);
        let mut event = MaybeUninit::<ibv_async_event>::zeroed();
        let event = event.as_mut_ptr();
        // SAFETY: the context is open, and `event` is ours to fill.
        while unsafe { ibv_get_async_event(self.device.context.raw(), event) } == 0 {
            // SAFETY: it is filled. A newer library may give a type that the enumeration lacks.
            let (kind, port) = unsafe {
                let kind = (&raw const (*event).event_type).cast::<u32>().read();
                let port = (*event).element.port_num;
                ibv_ack_async_event(event);
                (kind, port)
            };
            if let Some(&(_, scope, text)) = INCIDENTS.iter().find(|it| it.0 as u32 == kind)
                && (scope != Scope::Port || port == i32::from(self.device.port))
                && !seen.contains(&(scope, text))
            {
                seen.push((scope, text));
            }
        }
        let texts = Vec::from_iter(seen.iter().map(|it| it.1)).join(", and that ");
        let report = format!("{} reported that {texts}", self.device.name);
        (!seen.is_empty()).then(|| (report, seen.iter().any(|it| it.0 == Scope::Fatal)))
    }

    /// Fails if the device can no longer carry the job.
    pub fn check(&self) -> Result<()> {
        match self.report() {
            Some((report, true)) => Err(Error::failed(format_args!("{report}: see `dmesg`"))),
            _ => Ok(()),
        }
    }

    /// Adds the incidents, one of which is likely to be the cause.
    pub fn explain(&self, error: Error) -> Error {
        match self.report() {
            Some((report, _)) => Error::failed(format_args!("{error} ({report})")),
            None => error,
        }
    }
}

impl AsFd for Incidents {
    fn as_fd(&self) -> BorrowedFd<'_> {
        // SAFETY: the context keeps its descriptor open.
        unsafe { BorrowedFd::borrow_raw((*self.device.context.raw()).async_fd) }
    }
}
