//! spml `ucx`: puts, gets and requests through UCX.
//!
//! A PE listens on its first worker. Each channel sends from one worker, which connects to a peer
//! on first use. Whichever thread holds a worker's lock drives it: a caller that waits, or the
//! progress thread when no caller does.

mod batch;
mod channel;
mod context;
mod descriptors;
mod devices;
mod endpoint;
mod imports;
mod lease;
mod library;
mod liveness;
mod message;
mod network;
mod operation;
mod progress;
mod staging;
mod transfer;
mod worker;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use oxshmem_framework::{
    Channel, Component, ExtensionId, Handle, Host, Offers, Ranged, Reach, Result, Sharing, SpanMut,
    Spml, enumeration, params, plugin,
};
use ucx_sys::extension::Transport;

use crate::channel::UcxChannel;
use crate::network::Network;
use crate::progress::ProgressThread;
use crate::worker::Pool;

plugin! {
    /// Transfers through UCX: InfiniBand, RoCE or TCP.
    spml "ucx" => UcxSpml, priority 50;
}

enumeration! {
    enum Puts { Auto = "auto", Rma = "rma" }
}

params! {
    struct UcxParams {
        /// The UCX library, release 1.13 or later: a file name or a path.
        library: String = "libucp.so.0", level = 2;
        /// The devices to use and listen on, such as mlx5_0:1 or eth0. If empty, UCX_NET_DEVICES
        /// decides; without that, the RDMA ports and the interfaces that reach the job's other hosts.
        devices: Vec<String> = "", level = 2;
        /// How long a PE that is sent traffic may show no sign of life before the job ends. 0 waits
        /// for ever, as a PE under a debugger needs.
        timeout: Duration = "60s", level = 3;
        /// The most workers in a threaded program. Each context has its own until there are this
        /// many; then they share.
        workers: Ranged<1, 1024> = "8", level = 5;
        /// How long a blocked call polls without an event before it sleeps.
        spin: Duration = "200us", level = 6;
        /// How puts travel. rma: as UCX's remote writes. auto: the same, but over TCP as active
        /// messages, which need no acknowledgement each.
        puts: Puts = "auto", level = 6;
    }
}

struct UcxSpml {
    // Dropped first, since it uses the workers.
    thread: Mutex<Option<ProgressThread>>,
    pool: Arc<Pool>,
    network: Arc<Network>,
    transport: Transport,
}

impl Component for UcxSpml {
    type Params = UcxParams;

    fn query(params: UcxParams, host: Arc<dyn Host>) -> Result<Self> {
        let network = Arc::new(Network::open(params, host)?);
        Ok(Self {
            thread: Mutex::default(),
            pool: Arc::default(),
            transport: Transport {
                ucp_atomic_op_nbx: network.ucx.ucp_atomic_op_nbx,
                cpu_performs_atomics: network.context.devices.is_tcp_only(),
            },
            network,
        })
    }
}

impl Spml for UcxSpml {
    fn reach(&self) -> Result<Reach> {
        Ok(Reach::Everywhere)
    }

    fn start(&self) -> Result<()> {
        let listener = self.pool.listener(&self.network)?;
        self.network.publish(listener.address()?)?;
        *lock(&self.thread) = Some(ProgressThread::spawn(&self.network, &self.pool)?);
        Ok(())
    }

    fn offers(&self) -> Result<Offers> {
        Ok(Offers {
            pageable: self.network.context.devices.is_tcp_only(),
            progress_thread: true,
            ..Offers::default()
        })
    }

    unsafe fn register(&self, region: u32, memory: SpanMut<'_>) -> Result<Vec<u8>> {
        self.network.context.register(region, memory)
    }

    fn deregister(&self, region: u32) -> Result<()> {
        self.network.context.deregister(region)
    }

    fn open_channel(&self, _sharing: Sharing) -> Result<Arc<dyn Channel>> {
        let worker = self.pool.assign(&self.network)?;
        Ok(UcxChannel::new(worker, self.pool.listener(&self.network)?))
    }

    fn extension(&self, id: ExtensionId) -> Result<Option<Handle<'_>>> {
        Ok(Handle::offer(id, &self.transport).or(Handle::offer(id, &self.network.traffic)))
    }
}

/// A panic ends the job, so nobody goes on to rely on what it left behind.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
