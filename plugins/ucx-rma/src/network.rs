//! What all workers of a PE share: the context, and what PEs tell each other before they connect.

use std::sync::Arc;
use std::time::Duration;

use oxshmem_framework::transport::{Base, Timeout, Waiter, active_rdma_ports, defer_to_libfabric};
use oxshmem_framework::{Error, Host, Result, Traffic};
use serde::{Deserialize, Serialize};
use ucx_sys::Ucx;

use crate::config::FIRST_WITH_STRONG_FENCE;
use crate::context::Context;
use crate::liveness::Liveness;
use crate::params::{Puts, UcxParams};
use crate::{library, log};

const PEER_INFO: &str = "info";

const ONLY_TCP: &str = "it has no RDMA port to use, and over TCP any process that can connect may \
    read and write the job's memory; install libfabric and the ofi plugin, or to accept that name \
    it: --mca spml shm,ucx";

/// About a round trip over loopback.
const YIELD_AFTER: Duration = Duration::from_micros(20);

/// UCX logs this, and then performs the atomic with the CPU all the same.
const MIXED_ATOMICS: &str = "software atomic request while device atomics";

/// All that is known of a PE before connecting to it.
#[derive(Serialize, Deserialize)]
pub struct PeerInfo {
    pub address: Vec<u8>,
    is_tcp_only: bool,
    pub has_several_adapters: bool,
    /// The address and key of a word that can always be read, unless puts are messages.
    pub read_back: Option<(u64, Vec<u8>)>,
}

/// What `ucp_worker_fence` does here.
#[derive(Clone, Copy, PartialEq)]
pub enum Fence {
    /// It returns at once, and each lane's next put is strictly ordered.
    Weak,
    /// It drives the worker until it has read back through every lane.
    Strong,
    Unusable,
}

pub struct Network {
    pub ucx: &'static Ucx,
    pub context: Context,
    pub base: Arc<Base>,
    pub params: UcxParams,
    pub puts_are_messages: bool,
    pub fence: Fence,
    pub liveness: Liveness,
    pub traffic: Traffic,
}

impl Network {
    pub fn open(params: UcxParams, host: Arc<dyn Host>) -> Result<Self> {
        defer_to_libfabric(&*host)?;
        let is_named = host.is_named()?;
        if !is_named && active_rdma_ports().is_empty() {
            return Err(Error::declined(ONLY_TCP));
        }
        let ucx = library::open(&params.library)?;
        let base = Base::new(host, Waiter::new(YIELD_AFTER, params.spin))?;
        let context = Context::new(ucx, &*base.host, &params.devices)?;
        if !is_named && context.devices.is_tcp_only() {
            return Err(Error::declined(ONLY_TCP));
        }
        Ok(Self {
            ucx,
            puts_are_messages: context.devices.is_tcp_only() && params.puts == Puts::Auto,
            fence: match library::release(ucx) {
                release if release < FIRST_WITH_STRONG_FENCE => Fence::Weak,
                _ if context.devices.has_strong_fence() => Fence::Strong,
                _ => Fence::Unusable,
            },
            liveness: Liveness::new(base.job.n_pes),
            context,
            base,
            params,
            traffic: Traffic::default(),
        })
    }

    pub fn timeout(&self) -> Timeout {
        Timeout::new(self.params.timeout, "spml_ucx_timeout")
    }

    /// How often peers are checked for signs of life. Zero means never.
    pub fn check_period(&self) -> Duration {
        self.params.timeout / 4
    }

    pub fn publish(&self, address: Vec<u8>) -> Result<()> {
        let read_back = (!self.puts_are_messages).then(|| self.context.register_read_back());
        let info = PeerInfo {
            address,
            is_tcp_only: self.context.devices.is_tcp_only(),
            has_several_adapters: self.context.devices.has_several_adapters(),
            read_back: read_back.transpose()?,
        };
        let info = postcard::to_stdvec(&info).map_err(Error::failed)?;
        self.base.host.publish(PEER_INFO, &info)
    }

    pub fn peer_info(&self, pe: u32) -> Result<PeerInfo> {
        let info = self.base.host.lookup(pe, PEER_INFO)?;
        let info: PeerInfo = postcard::from_bytes(&info).map_err(Error::failed)?;
        // One would update a word with the CPU while the other's peers did so with an adapter.
        if info.is_tcp_only != self.context.devices.is_tcp_only() {
            return Err(Error::failed(format_args!(
                "of {} and {}, one has only TCP and the other an RDMA device; set UCX_TLS=tcp \
                 for all, or leave that host out",
                self.base.name(self.base.job.pe),
                self.base.name(pe)
            )));
        }
        Ok(info)
    }

    /// Makes a call on a worker, and takes note of what UCX logs meanwhile.
    #[inline]
    pub fn logged<T>(&self, call: impl FnOnce() -> T) -> T {
        let (value, lines) = log::capture(call);
        lines.iter().for_each(|line| self.note(line));
        value
    }

    #[cold]
    fn note(&self, complaint: &str) {
        let _ = self.base.host.log(1, complaint);
        self.base.hint(format_args!("UCX: {complaint}"));
        if complaint.contains(MIXED_ATOMICS) {
            let cause = "some PEs' atomics on this PE are performed by its adapter and others' by \
                its CPU, so updates can be lost; give all hosts the same adapters and UCX settings, \
                or set UCX_ATOMIC_MODE=cpu for all";
            self.base.fail(cause);
        }
    }
}
