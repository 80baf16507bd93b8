//! spml `ofi`: its start, its regions and its progress thread.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use libfabric_sys::{FI_HMEM_CUDA, FI_HMEM_ROCR, FI_HMEM_ZE, FI_MR_VIRT_ADDR};
use oxshmem_framework::transport::{
    Assigned, Pool, ProgressThread, Sibling, Turn, Worker, lock, without_signals,
};
use oxshmem_framework::{
    Channel, Component, Error, ExtensionId, Handle, Host, Offers, Reach, Result, Sharing, SpanMut,
    Spml,
};

use crate::channel::OfiChannel;
use crate::endpoint::{HOST, Residence};
use crate::network::{Key, Network, Region};
use crate::params::OfiParams;
use crate::worker::OfiWorker;

/// How often peers with work outstanding are checked for signs of life.
const LONGEST_PERIOD: Duration = Duration::from_millis(250);

pub struct Ofi {
    // Dropped first, since it uses the workers.
    thread: OnceLock<ProgressThread>,
    pool: Arc<Pool<OfiWorker>>,
    network: Arc<Network>,
    sibling: Sibling<Network>,
    /// By kind, for the classes that libfabric knows.
    residences: Mutex<BTreeMap<u32, Residence>>,
}

impl Component for Ofi {
    type Params = OfiParams;

    fn query(params: OfiParams, host: Arc<dyn Host>) -> Result<Self> {
        // Some providers start threads.
        let network = Arc::new(without_signals(|| Network::new(params, host))?);
        network
            .base
            .host
            .log(1, &format!("using {}", network.provider))?;
        Ok(Self {
            thread: OnceLock::new(),
            pool: Pool::new(&network.base, network.params.workers.get() as usize),
            sibling: Sibling::new(Arc::downgrade(&network)),
            residences: Mutex::default(),
            network,
        })
    }
}

impl Ofi {
    fn assign_worker(&self) -> Result<Assigned<OfiWorker>> {
        self.pool.assign(|number| {
            without_signals(|| {
                OfiWorker::new(&self.network, number, self.pool.iter().next().cloned())
            })
        })
    }

    /// What the progress thread does.
    fn progress(&self) -> impl FnMut(&mut Turn) -> Result<()> + use<> {
        let (pool, timeout, mut last_check) = (
            self.pool.clone(),
            self.network.params.timeout,
            Instant::now(),
        );
        let period = if timeout.is_zero() {
            LONGEST_PERIOD
        } else {
            LONGEST_PERIOD.min(timeout / 4)
        };
        move |turn| {
            if turn.every(period, &mut last_check) {
                pool.iter().for_each(|worker| worker.check_peers(period));
            }
            pool.iter()
                .try_for_each(|worker| worker.serve(turn).map(drop))
        }
    }

    /// # Safety
    /// As for [`Spml::register`].
    unsafe fn open_region(
        &self,
        number: u32,
        memory: SpanMut<'_>,
        residence: Residence,
    ) -> Result<Vec<u8>> {
        let listener = self
            .pool
            .iter()
            .next()
            .ok_or_else(|| Error::failed("it has not started"))?;
        let (port, start) = (
            &mut listener.lock().port,
            memory.as_ptr().expose_provenance(),
        );
        // SAFETY: it is valid until `deregister`, which drops both.
        let (kept, registration) = unsafe {
            (
                memory.keep(),
                port.endpoint
                    .register(memory.read_only(), residence, true)?,
            )
        };
        let has_offsets = self.network.provider.memory_mode & FI_MR_VIRT_ADDR == 0;
        let key = Key {
            key: registration.key(),
            origin: if has_offsets { start as u64 } else { 0 },
            is_on_device: (residence != HOST).into(),
        };
        port.registrations.insert(number, registration);
        let region = Region {
            number,
            start,
            len: memory.len(),
            residence,
        };
        self.network.regions.insert(number, kept, region);
        Ok(bytemuck::bytes_of(&key).into())
    }
}

impl Spml for Ofi {
    fn reach(&self) -> Result<Reach> {
        Ok(Reach::Everywhere)
    }

    fn start(&self) -> Result<()> {
        let network = &self.network;
        let address = self.assign_worker()?.lock().port.endpoint.name()?;
        network.publish(address)?;
        let thread = ProgressThread::spawn("oxshmem-ofi", &network.base, self.progress())?;
        self.thread.get_or_init(|| thread);
        Ok(())
    }

    fn offers(&self) -> Result<Offers> {
        Ok(Offers {
            pageable: self.network.is_stream(),
            progress_thread: true,
            put_signal: true,
            strided: true,
            ..Offers::default()
        })
    }

    unsafe fn register(&self, region: u32, memory: SpanMut<'_>) -> Result<Vec<u8>> {
        // SAFETY: the caller's promise.
        unsafe { self.open_region(region, memory, HOST) }
    }

    fn kind_created(&self, kind: u32, class: &str, device: u32) -> Result<()> {
        let interface = match class {
            "cuda" => FI_HMEM_CUDA,
            "hip" => FI_HMEM_ROCR,
            "ze" => FI_HMEM_ZE,
            _ => return Ok(()),
        };
        lock(&self.residences).insert(kind, (interface, device));
        Ok(())
    }

    fn kind_destroyed(&self, kind: u32) -> Result<()> {
        lock(&self.residences).remove(&kind);
        Ok(())
    }

    unsafe fn register_device(
        &self,
        region: u32,
        memory: SpanMut<'_>,
        kind: u32,
    ) -> Result<Option<Vec<u8>>> {
        let residence = lock(&self.residences).get(&kind).copied();
        let Some(residence) = residence.filter(|_| self.network.provider.reaches_devices) else {
            return Ok(None);
        };
        // SAFETY: the caller's promise.
        let outcome = unsafe { self.open_region(region, memory, residence) };
        self.network.base.reach_or_stage("libfabric", outcome)
    }

    fn deregister(&self, region: u32) -> Result<()> {
        self.network.regions.remove(Some(region));
        for worker in self.pool.iter() {
            worker.lock().port.registrations.remove(&region);
        }
        Ok(())
    }

    fn open_channel(&self, _sharing: Sharing) -> Result<Arc<dyn Channel>> {
        Ok(OfiChannel::new(self.assign_worker()?))
    }

    fn extension(&self, id: ExtensionId) -> Result<Option<Handle<'_>>> {
        Ok(Handle::offer(id, &self.sibling).or(Handle::offer(id, &self.network.traffic)))
    }
}
