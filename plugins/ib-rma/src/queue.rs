//! Receive queues and queue pairs.

use std::ffi::c_int;
use std::io;
use std::ptr::null_mut;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use oxshmem_framework::{Error, Result};
use rdma_sys::*;

use crate::completions::Completions;
use crate::device::Device;
use crate::memory::remote_access;
use crate::verbs::{Attempt, Owned, cannot, is_unresolved, status};
use crate::wire::Address;

fn receive_request(id: u64, into: &mut ibv_sge) -> ibv_recv_wr {
    ibv_recv_wr {
        wr_id: id,
        next: null_mut(),
        sg_list: into,
        num_sge: 1,
    }
}

/// Buffers that several queue pairs receive into.
pub struct SharedReceives(Arc<Owned<ibv_srq>>);

impl SharedReceives {
    pub fn new(device: &Device, depth: u32) -> Result<Self> {
        let mut wanted = ibv_srq_init_attr::default();
        (wanted.attr.max_wr, wanted.attr.max_sge) = (depth, 1);
        let domain = &device.domain;
        // SAFETY: the queue refers to its domain alone.
        let queue = unsafe {
            let queue = verbs().ibv_create_srq(domain.raw(), &mut wanted);
            Owned::new(queue, verbs().ibv_destroy_srq, vec![domain.clone()])
        };
        Ok(Self(queue.map_err(cannot("make a shared receive queue"))?))
    }

    /// # Safety
    /// The device may write `into` until the completion, or until the queue is dropped.
    pub unsafe fn receive(&self, id: u64, mut into: ibv_sge) -> Result<()> {
        let mut request = receive_request(id, &mut into);
        // SAFETY: the queue is alive, and the caller answers for the buffer.
        status(unsafe { ibv_post_srq_recv(self.0.raw(), &mut request, &mut null_mut()) })
            .map_err(cannot("post a receive"))
    }
}

/// Bytes of another PE.
#[derive(Clone, Copy, Default)]
pub struct Target {
    pub address: u64,
    pub key: u32,
}

/// A work request for a send queue.
#[derive(Clone, Copy)]
pub enum Verb {
    Write(Target),
    Read(Target),
    FetchAdd(Target, u64),
    CompareSwap { target: Target, old: u64, new: u64 },
    Send,
    SendTo(DatagramTarget),
}

/// Where a queue pair's incoming messages go.
pub enum Receives<'a> {
    Own(u32),
    Shared(&'a SharedReceives),
}

/// All datagram queue pairs use this key.
pub const DATAGRAM_KEY: u32 = 0x6f78_7368;

const SET_UP: &str = "set up a queue pair";

pub struct QueuePair {
    handle: Arc<Owned<ibv_qp>>,
    pub number: u32,
    /// The most bytes that it takes with `IBV_SEND_INLINE`.
    pub max_inline: usize,
}

impl QueuePair {
    /// One end of a reliable connection, to be followed by [`Self::connect`].
    pub fn reliable(
        device: &Device,
        completions: &Completions,
        depth: u32,
        receives: Receives<'_>,
        inline: u32,
    ) -> Result<Self> {
        let kind = IBV_QPT_RC;
        let pair = Self::new(device, kind, [completions; 2], depth, receives, inline)?;
        let mut attributes = on_port(device);
        attributes.qp_access_flags = remote_access(device);
        let mask = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS;
        pair.enter(IBV_QPS_INIT, &mut attributes, mask)
            .map_err(cannot(SET_UP))?;
        Ok(pair)
    }

    /// A ready queue pair that sends one datagram at a time.
    pub fn datagram(
        device: &Device,
        sent: &Completions,
        received: &Completions,
        depth: u32,
    ) -> Result<Self> {
        let kind = IBV_QPT_UD;
        let pair = Self::new(device, kind, [sent, received], 1, Receives::Own(depth), 0)?;
        let mut attributes = on_port(device);
        attributes.qkey = DATAGRAM_KEY;
        let mask = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY;
        pair.enter(IBV_QPS_INIT, &mut attributes, mask)
            .and_then(|()| pair.enter(IBV_QPS_RTR, &mut attributes, 0))
            .and_then(|()| pair.enter(IBV_QPS_RTS, &mut attributes, IBV_QP_SQ_PSN))
            .map_err(cannot(SET_UP))?;
        Ok(pair)
    }

    fn new(
        device: &Device,
        kind: ibv_qp_type,
        [sent, received]: [&Completions; 2],
        depth: u32,
        receives: Receives<'_>,
        mut inline: u32,
    ) -> Result<Self> {
        let mut parents: Vec<Arc<dyn Send + Sync>> =
            vec![device.domain.clone(), sent.0.clone(), received.0.clone()];
        let mut wanted = ibv_qp_init_attr::default();
        (wanted.qp_type, wanted.send_cq, wanted.recv_cq) = (kind, sent.0.raw(), received.0.raw());
        (wanted.cap.max_send_wr, wanted.cap.max_send_sge) = (depth, 1);
        match receives {
            Receives::Own(depth) => (wanted.cap.max_recv_wr, wanted.cap.max_recv_sge) = (depth, 1),
            Receives::Shared(shared) => {
                wanted.srq = shared.0.raw();
                parents.push(shared.0.clone());
            }
        }
        // Verbs tells a device's inline limit only by refusing more.
        let handle = loop {
            wanted.cap.max_inline_data = inline;
            // SAFETY: `parents` has all that `wanted` names.
            let made = unsafe {
                let pair = verbs().ibv_create_qp(device.domain.raw(), &mut wanted);
                Owned::new(pair, verbs().ibv_destroy_qp, parents.clone())
            };
            match made {
                Err(error) if error.kind() == io::ErrorKind::InvalidInput && inline > 0 => {
                    inline /= 2
                }
                made => break made.map_err(|error| refusal(device, depth, error))?,
            }
        };
        device.queue_pairs.fetch_add(1, Relaxed);
        Ok(Self {
            // SAFETY: the queue pair is alive.
            number: unsafe { (*handle.raw()).qp_num },
            handle,
            max_inline: inline as usize,
        })
    }

    /// Joins this to queue pair `number` of `peer`, which does the same.
    pub fn connect(&self, device: &Device, peer: &Address, number: u32) -> Result<Attempt> {
        // Soft-RoCE takes 7, the most, to mean for ever.
        const RETRIES: u8 = 6;
        const RETRY_FOR_EVER: u8 = 7;
        const WAIT_120_US: u8 = 7;
        let mut attributes = ibv_qp_attr {
            ah_attr: device.path_to(peer)?,
            path_mtu: peer.mtu.min(device.address.mtu),
            dest_qp_num: number,
            max_dest_rd_atomic: device.address.reads,
            max_rd_atomic: device.limits.max_qp_init_rd_atom.min(peer.reads.into()) as u8,
            timeout: device.params.ack_exponent(),
            retry_cnt: RETRIES,
            // A receiver that is out of buffers is alive, and will post more.
            rnr_retry: RETRY_FOR_EVER,
            min_rnr_timer: WAIT_120_US,
            ..on_port(device)
        };
        let to_receive = IBV_QP_AV
            | IBV_QP_PATH_MTU
            | IBV_QP_DEST_QPN
            | IBV_QP_RQ_PSN
            | IBV_QP_MAX_DEST_RD_ATOMIC
            | IBV_QP_MIN_RNR_TIMER;
        let to_send = IBV_QP_SQ_PSN
            | IBV_QP_MAX_QP_RD_ATOMIC
            | IBV_QP_TIMEOUT
            | IBV_QP_RETRY_CNT
            | IBV_QP_RNR_RETRY;
        match self.enter(IBV_QPS_RTR, &mut attributes, to_receive) {
            Err(error) if is_unresolved(&error) => {
                let what = format_args!("find a route from {}", device.name);
                return Ok(Err(cannot(what)(error)));
            }
            entered => entered.map_err(cannot(SET_UP))?,
        }
        let entered = self.enter(IBV_QPS_RTS, &mut attributes, to_send);
        entered.map(Ok).map_err(cannot(SET_UP))
    }

    fn enter(
        &self,
        state: ibv_qp_state,
        attributes: &mut ibv_qp_attr,
        mask: ibv_qp_attr_mask,
    ) -> io::Result<()> {
        attributes.qp_state = state;
        let mask = (mask | IBV_QP_STATE) as c_int;
        // SAFETY: the queue pair is alive.
        status(unsafe { verbs().ibv_modify_qp(self.handle.raw(), attributes, mask) })
    }

    /// # Safety
    /// The device may use `local` until the completion, or until the queue pair is dropped. With
    /// `IBV_SEND_INLINE` it is read during the call instead.
    pub unsafe fn post(
        &self,
        id: u64,
        verb: Verb,
        mut local: ibv_sge,
        flags: ibv_send_flags,
    ) -> Result<()> {
        let transfer = |Target { address, key }| WorkTarget {
            rdma: RdmaTarget {
                remote_addr: address,
                rkey: key,
            },
        };
        let atomic = |Target { address, key }, compare_add, swap| WorkTarget {
            atomic: AtomicTarget {
                remote_addr: address,
                compare_add,
                swap,
                rkey: key,
            },
        };
        let mut request = ibv_send_wr::default();
        (request.opcode, request.wr) = match verb {
            Verb::Write(target) => (IBV_WR_RDMA_WRITE, transfer(target)),
            Verb::Read(target) => (IBV_WR_RDMA_READ, transfer(target)),
            Verb::FetchAdd(target, operand) => {
                (IBV_WR_ATOMIC_FETCH_AND_ADD, atomic(target, operand, 0))
            }
            Verb::CompareSwap { target, old, new } => {
                (IBV_WR_ATOMIC_CMP_AND_SWP, atomic(target, old, new))
            }
            Verb::Send => (IBV_WR_SEND, transfer(Target::default())),
            Verb::SendTo(ud) => (IBV_WR_SEND, WorkTarget { ud }),
        };
        (request.wr_id, request.send_flags) = (id, flags);
        // Some devices take an entry of length zero to mean 2 GiB.
        request.num_sge = (local.length > 0).into();
        request.sg_list = &mut local;
        // SAFETY: the queue pair is alive, and the caller answers for the buffer.
        status(unsafe { ibv_post_send(self.handle.raw(), &mut request, &mut null_mut()) })
            .map_err(cannot("post a work request"))
    }

    /// # Safety
    /// The device may write `into` until the completion, or until the queue pair is dropped.
    pub unsafe fn receive(&self, id: u64, mut into: ibv_sge) -> Result<()> {
        let mut request = receive_request(id, &mut into);
        // SAFETY: the queue pair is alive, and the caller answers for the buffer.
        status(unsafe { ibv_post_recv(self.handle.raw(), &mut request, &mut null_mut()) })
            .map_err(cannot("post a receive"))
    }
}

/// No error number means that the device is out of queue pairs, and other processes' count too.
fn refusal(device: &Device, depth: u32, error: io::Error) -> Error {
    let error = cannot(format_args!("make a queue pair of depth {depth}"))(error);
    let (name, most) = (&device.name, device.limits.max_qp);
    let own = device.queue_pairs.load(Relaxed);
    Error::failed(format_args!(
        "{error}; {name} allows {most} queue pairs (max_qp) to all processes together, and this PE \
         has {own}, up to two for each peer and lane: if they have run out, lower spml_ib_lanes or \
         the PEs per node, or use spml ucx"
    ))
}

fn on_port(device: &Device) -> ibv_qp_attr {
    ibv_qp_attr {
        port_num: device.port,
        pkey_index: device.pkey_index,
        ..Default::default()
    }
}
