//! spml `ucx`: puts, gets and requests through UCX.
//!
//! A PE listens on its first worker. Each channel sends from one worker, which connects to a peer
//! on first use.

mod batch;
mod channel;
mod config;
mod context;
mod devices;
mod endpoint;
mod entry;
mod library;
mod link;
mod liveness;
mod log;
mod message;
mod network;
mod operation;
mod params;
mod transfer;
mod worker;

use std::collections::BTreeMap;
use std::mem;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use oxshmem_framework::transport::{Assigned, Pool, ProgressThread, Turn, Worker, lock};
use oxshmem_framework::{
    Channel, Component, ExtensionId, Handle, Host, Offers, Reach, Result, Sharing, SpanMut, Spml,
    plugin,
};
use ucx_sys::extension::Transport;
use ucx_sys::{
    UCS_MEMORY_TYPE_CUDA, UCS_MEMORY_TYPE_HOST, UCS_MEMORY_TYPE_ROCM, ucs_memory_type_t,
};

use crate::channel::UcxChannel;
use crate::network::Network;
use crate::params::UcxParams;
use crate::worker::UcxWorker;

plugin! {
    /// Transfers through UCX: InfiniBand, RoCE or TCP.
    spml "ucx" => UcxSpml, priority 50;
}

/// The longest delay for a peer, on a device that cannot wake the progress thread.
const LONGEST_NAP: Duration = Duration::from_millis(1);

struct UcxSpml {
    // Dropped first, since it uses the workers.
    thread: OnceLock<ProgressThread>,
    pool: Arc<Pool<UcxWorker>>,
    network: Arc<Network>,
    transport: Transport,
    /// By kind, for the classes that UCX may know.
    memory_types: Mutex<BTreeMap<u32, ucs_memory_type_t>>,
}

impl Component for UcxSpml {
    type Params = UcxParams;

    fn query(params: UcxParams, host: Arc<dyn Host>) -> Result<Self> {
        let network = Arc::new(Network::open(params, host)?);
        Ok(Self {
            thread: OnceLock::new(),
            pool: Pool::new(&network.base, network.params.workers.get() as usize),
            transport: Transport {
                cpu_performs_atomics: network.context.devices.is_tcp_only(),
            },
            memory_types: Mutex::default(),
            network,
        })
    }
}

impl UcxSpml {
    fn assign_worker(&self) -> Result<Assigned<UcxWorker>> {
        let new = |_| UcxWorker::new(&self.network, self.pool.iter().next().cloned());
        self.pool.assign(new)
    }

    /// What the progress thread does.
    fn progress(&self) -> impl FnMut(&mut Turn) -> Result<()> + use<> {
        let (network, pool) = (self.network.clone(), self.pool.clone());
        let (period, has_events) = (network.check_period(), network.context.devices.has_events());
        let (mut last_check, mut traffic, mut last_traffic) = (Instant::now(), 0, Instant::now());
        move |turn| {
            if !period.is_zero() && turn.every(period, &mut last_check) {
                network.liveness.end_period();
                pool.iter().for_each(|worker| worker.check_peers());
            }
            for worker in pool.iter() {
                if worker.serve(turn)? && !has_events {
                    let now = network.traffic.0.load(Relaxed);
                    if mem::replace(&mut traffic, now) != now {
                        last_traffic = Instant::now();
                    }
                    // Traffic comes in bursts, so the naps start short.
                    turn.within(LONGEST_NAP.min(last_traffic.elapsed() / 2));
                }
            }
            Ok(())
        }
    }
}

impl Spml for UcxSpml {
    fn reach(&self) -> Result<Reach> {
        Ok(Reach::Everywhere)
    }

    fn start(&self) -> Result<()> {
        self.network.publish(self.assign_worker()?.address()?)?;
        let thread = ProgressThread::spawn("oxshmem-ucx", &self.network.base, self.progress())?;
        self.thread.get_or_init(|| thread);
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
        // SAFETY: it is valid until `deregister`, which forgets it.
        let memory = unsafe { memory.keep() };
        self.network
            .context
            .register(region, memory, UCS_MEMORY_TYPE_HOST)
    }

    fn kind_created(&self, kind: u32, class: &str, _device: u32) -> Result<()> {
        let memory_type = match class {
            "cuda" => UCS_MEMORY_TYPE_CUDA,
            "hip" => UCS_MEMORY_TYPE_ROCM,
            _ => return Ok(()),
        };
        lock(&self.memory_types).insert(kind, memory_type);
        Ok(())
    }

    fn kind_destroyed(&self, kind: u32) -> Result<()> {
        lock(&self.memory_types).remove(&kind);
        Ok(())
    }

    unsafe fn register_device(
        &self,
        region: u32,
        memory: SpanMut<'_>,
        kind: u32,
    ) -> Result<Option<Vec<u8>>> {
        let (context, memory_type) = (
            &self.network.context,
            lock(&self.memory_types).get(&kind).copied(),
        );
        // Where puts are messages UCX would stage it as well, a segment at a time.
        let Some(memory_type) = memory_type.filter(|_| !self.network.puts_are_messages) else {
            return Ok(None);
        };
        // SAFETY: as for `register`.
        let register = |()| context.register(region, unsafe { memory.keep() }, memory_type);
        let outcome = context.check_reach(memory_type).and_then(register);
        self.network.base.reach_or_stage("UCX", outcome)
    }

    fn deregister(&self, region: u32) -> Result<()> {
        self.pool.iter().for_each(|worker| worker.expire_keys());
        self.network.context.deregister(region)
    }

    fn open_channel(&self, _sharing: Sharing) -> Result<Arc<dyn Channel>> {
        Ok(UcxChannel::new(self.assign_worker()?))
    }

    fn extension(&self, id: ExtensionId) -> Result<Option<Handle<'_>>> {
        Ok(Handle::offer(id, &self.transport).or(Handle::offer(id, &self.network.traffic)))
    }
}
