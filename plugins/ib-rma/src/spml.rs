//! spml `ib`: its start, its regions and its progress thread.

use std::net::Ipv6Addr;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use oxshmem_framework::transport::{
    Pool, ProgressThread, Sibling, Turn, Worker, active_rdma_ports, defer_to_libfabric,
};
use oxshmem_framework::{
    Channel, Component, Error, ExtensionId, Handle, Host, Offers, Reach, Result, Sharing, SpanMut,
    Spml,
};
use rdma_sys::*;

use crate::channel::IbChannel;
use crate::device::Device;
use crate::lane::Lane;
use crate::memory::{Registration, remote_access};
use crate::network::Network;
use crate::params::IbParams;
use crate::responder::Responder;
use crate::verbs::status;
use crate::wire::{PEER_INFO, Step, encode};

/// How often timers run while some lane needs polling.
const TICK: Duration = Duration::from_millis(1);
/// Otherwise. They find a silent peer, and the failure of a put that nobody waits for.
const IDLE_TICK: Duration = Duration::from_secs(1);

pub struct Ib {
    // Dropped first, since it uses the lanes.
    thread: OnceLock<ProgressThread>,
    lanes: Arc<Pool<Lane>>,
    network: Arc<Network>,
    link: Sibling<Network>,
}

impl Component for Ib {
    type Params = IbParams;

    fn query(params: IbParams, host: Arc<dyn Host>) -> Result<Self> {
        params.check()?;
        defer_to_libfabric(&*host)?;
        // Once the system's libibverbs is loaded, a libfabric that brings its own cannot be.
        if !host.is_named()? && active_rdma_ports().is_empty() {
            return Err(Error::declined("no usable RDMA device: no port is active"));
        }
        let device = Device::open(&params)?;
        // Before Linux 5.12 or so, a fork would part the queues from the pages that the device holds.
        if !is_fork_safe()
            // SAFETY: it takes nothing.
            && let Err(error) = status(unsafe { verbs().ibv_fork_init() })
        {
            let warning = format!("fork is not safe ({error}): set RDMAV_FORK_SAFE=1");
            host.log(1, &warning)?;
        }
        let network = Arc::new(Network::new(device, host).map_err(Error::declined)?);
        let (name, gid) = (
            &network.device.name,
            Ipv6Addr::from(network.info.address.gid),
        );
        network
            .base
            .host
            .log(1, &format!("using {name} with GID {gid}"))?;
        Ok(Self {
            thread: OnceLock::new(),
            lanes: Pool::new(&network.base, params.lanes.get() as usize),
            link: Sibling::new(Arc::downgrade(&network)),
            network,
        })
    }
}

impl Ib {
    /// What the progress thread does.
    fn progress(&self) -> Result<impl FnMut(&mut Turn) -> Result<()> + use<>> {
        let (network, lanes) = (self.network.clone(), self.lanes.clone());
        let (mut responder, mut last_tick) = (Responder::new(&network)?, Instant::now());
        Ok(move |turn: &mut Turn| {
            responder.serve(&network, turn)?;
            network
                .datagrams
                .serve(network.info.token, turn, |it| match &it.step {
                    Step::Connect(peer) => responder.accept(&network, &it, peer),
                    Step::Accept => (lanes.iter().nth(it.lane as usize))
                        .map_or(Ok(()), |lane| lane.accepted(it.pe, it.queue_pair)),
                })?;
            if turn.watch(&network.events) {
                network.events.check()?;
            }
            let is_busy = lanes.iter().any(|lane| lane.needs_polling());
            if turn.every(if is_busy { TICK } else { IDLE_TICK }, &mut last_tick) {
                lanes.iter().try_for_each(|lane| lane.run_timers())?;
            }
            lanes.iter().try_for_each(|lane| lane.serve(turn).map(drop))
        })
    }
}

impl Spml for Ib {
    fn reach(&self) -> Result<Reach> {
        Ok(Reach::Everywhere)
    }

    fn start(&self) -> Result<()> {
        let (base, info) = (&self.network.base, &self.network.info);
        let thread = ProgressThread::spawn("oxshmem-ib", base, self.progress()?)?;
        self.thread.get_or_init(|| thread);
        base.host.publish(PEER_INFO, &encode(info)?)
    }

    fn offers(&self) -> Result<Offers> {
        Ok(Offers {
            progress_thread: true,
            ..Offers::default()
        })
    }

    unsafe fn register(&self, region: u32, memory: SpanMut<'_>) -> Result<Vec<u8>> {
        let (device, access) = (&self.network.device, remote_access(&self.network.device));
        // SAFETY: it is valid until `deregister`, which drops both.
        let (kept, handle) = unsafe { (memory.keep(), Registration::new(device, memory, access)?) };
        let key = handle.remote_key.to_le_bytes();
        self.network.regions.insert(region, kept, handle);
        Ok(key.into())
    }

    fn deregister(&self, region: u32) -> Result<()> {
        self.network.regions.remove(Some(region));
        Ok(())
    }

    fn open_channel(&self, _sharing: Sharing) -> Result<Arc<dyn Channel>> {
        Ok(IbChannel::new(&self.network, &self.lanes)?)
    }

    fn extension(&self, id: ExtensionId) -> Result<Option<Handle<'_>>> {
        Ok(Handle::offer(id, &self.link))
    }
}
