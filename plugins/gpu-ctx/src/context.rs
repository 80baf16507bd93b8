//! Lays a context out in device and pinned memory, and runs its proxy.

use std::ptr;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;

use bytemuck::bytes_of;
use oxshmem_framework::transport::{lock, spawn_without_signals};
use oxshmem_framework::{
    Buffer, Device, DeviceContext, Error, Host, Members, Result, SpanMut, Task,
};

use crate::layout::{self, Handle, LANDING, NOT_MAPPED, Queue, State};
use crate::proxy::Proxy;
use crate::ring::Ring;
use crate::teams::{Bases, Teams, upload};
use crate::{GpuParams, kernels};

pub struct GpuContext {
    handle: Handle,
    is_closing: Arc<AtomicBool>,
    proxy: Mutex<Option<JoinHandle<()>>>,
    teams: Teams,
    device: Arc<dyn Device>,
    _tables: Arc<dyn Buffer>,
    ring: Arc<Ring>,
}

/// The deepest queue to so many PEs that the parameters allow.
fn depth_for(pes: usize, each: usize, memory: usize) -> Result<usize> {
    if pes == 0 {
        return Ok(0);
    }
    let mut depths = (0..=(pes * each).ilog2()).rev().map(|power| 1 << power);
    depths
        .find(|&depth| Ring::bytes(depth) <= memory)
        .ok_or_else(|| {
            Error::failed(format_args!(
                "a queue needs {} bytes or more, and the queue_memory parameter allows {memory}",
                Ring::bytes(1)
            ))
        })
}

impl GpuContext {
    pub fn new(
        members: Arc<dyn Members>,
        flush: usize,
        params: &GpuParams,
        host: &Arc<dyn Host>,
    ) -> Result<Self> {
        static SERIAL: AtomicU64 = AtomicU64::new(1);
        let (device, pe, n_pes) = (members.device()?, members.own()?, members.count()?);
        let bases = (0..n_pes).map(|pe| Ok([members.mapped(pe)?, members.scratch(pe)?]));
        let bases = bases.collect::<Result<Vec<Bases>>>()?;
        let [Some(base), Some(scratch)] = bases[pe as usize] else {
            return Err(Error::failed("this PE has no part in the space"));
        };
        // Now, since loading may wait for kernels. Only a stream-ordered call needs it to succeed.
        if let Err(error) = kernels::load_all(&*device) {
            host.log(1, &format!("stream-ordered calls will fail: {error}"))?;
        }

        let queued = bases.iter().filter(|it| it.contains(&None)).count();
        let (each, memory) = (params.queue_depth.get(), params.queue_memory.get());
        let depth = depth_for(queued, each as usize, memory as usize)?;
        let (mapped, bytes) = (bases.len() - queued, Ring::bytes(depth));
        // SAFETY: it is that long, and drivers align it to a page.
        let ring = Arc::new(unsafe { Ring::new(device.allocate_pinned(bytes)?, depth) }?);
        let summary = format!(
            "a context with {mapped} mapped PEs, and for {queued} others a queue of {depth} entries \
             in {bytes} bytes of host memory"
        );
        host.log(1, &summary)?;

        let mut handle = Handle {
            layout: layout::VERSION,
            pe,
            n_pes,
            has_queue: (queued > 0).into(),
            base,
            size: members.size()?,
            peers: 0,
            state: 0,
            flush,
            rosters: 0,
            scratch,
            team_slots: params.teams.get() as usize,
            serial: SERIAL.fetch_add(1, Relaxed),
        };
        let queue = device.open_queue()?;
        let tables = lay_out(&*device, &*queue, &mut handle, &bases, &ring)?;
        // SAFETY: the tables are new, as the scratch memory is, and both are kept with it.
        let teams = unsafe { Teams::new(handle, bases, queue) }?;

        let is_closing = Arc::new(AtomicBool::new(false));
        let proxy = Proxy::new(members, ring.clone(), params.proxy_spin);
        let (host, closing) = (host.clone(), is_closing.clone());
        let proxy =
            spawn_without_signals("oxshmem-proxy", None, move || proxy.run(&closing, &*host))?;
        Ok(Self {
            handle,
            is_closing,
            proxy: Mutex::new(Some(proxy)),
            teams,
            device,
            _tables: tables,
            ring,
        })
    }
}

/// Makes a context's own device memory, and gives the handle its addresses. It has the state, the
/// peers, what the queue has released, the rosters and the landing buffer.
fn lay_out(
    device: &dyn Device,
    queue: &dyn oxshmem_framework::Queue,
    handle: &mut Handle,
    bases: &[Bases],
    ring: &Ring,
) -> Result<Arc<dyn Buffer>> {
    let released = size_of::<State>() + size_of::<u64>() * bases.len();
    let rosters = (released + size_of::<u64>() * ring.depth).next_multiple_of(256);
    let landing = rosters + (handle.team_slots + 1) * Teams::roster_len(bases.len());
    let landing = landing.next_multiple_of(256);
    let buffer = device.allocate(landing + if ring.depth > 0 { LANDING } else { 0 })?;
    let start = buffer.address()?;
    (handle.state, handle.peers) = (start, start + size_of::<State>());
    handle.rosters = start + rosters;

    let head = ring.head();
    let state = State {
        ctx: *handle,
        queue: Queue {
            depth: ring.depth,
            entries: ring.entry(0).expose_provenance(),
            payloads: ring.payload(0),
            completed: ptr::from_ref(&head.completed).expose_provenance(),
            released: start + released,
            ..Queue::default()
        },
        has_failed: 0,
        fault: ptr::from_ref(&head.fault).expose_provenance(),
        landing: start + landing,
        is_landing_taken: 0,
    };
    let mut image = bytes_of(&state).to_vec();
    image.extend(
        bases
            .iter()
            .flat_map(|it| it[0].unwrap_or(NOT_MAPPED).to_ne_bytes()),
    );
    // SAFETY: it is the new buffer, and the upload completes both.
    unsafe {
        queue.zero(SpanMut::new(
            ptr::with_exposed_provenance_mut(start),
            landing,
        ))?;
        upload(queue, start, &image)?;
    }
    Ok(buffer)
}

impl DeviceContext for GpuContext {
    fn handle(&self) -> Result<Vec<u8>> {
        Ok(bytes_of(&self.handle).to_vec())
    }

    fn add_team(&self, handle: usize, pes: Vec<u32>, slots: Vec<u32>) -> Result<()> {
        self.teams.add(handle, &pes, &slots)
    }

    fn remove_team(&self, handle: usize) -> Result<()> {
        self.teams.remove(handle)
    }

    unsafe fn enqueue(&self, task: Task, stream: usize) -> Result<()> {
        // SAFETY: as the caller promises, and kernels check the rest.
        unsafe { kernels::enqueue(&*self.device, self.handle, task, 0, stream) }
    }

    fn quiet(&self) -> Result<()> {
        // Two whole rounds take all that the ring holds.
        let enough = self.ring.rounds.load(Acquire) + 3;
        while self.ring.depth > 0 && self.ring.rounds.load(Acquire) < enough {
            match &*lock(&self.proxy) {
                Some(proxy) => proxy.thread().unpark(),
                None => break,
            }
            std::thread::yield_now();
        }
        Ok(())
    }

    fn close(&self) -> Result<()> {
        self.is_closing.store(true, Release);
        lock(&self.proxy).take().map_or(Ok(()), |proxy| {
            proxy.thread().unpark();
            proxy.join().map_err(|payload| Error::panicked(&*payload))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_queue_is_as_deep_as_its_memory_allows() {
        assert_eq!(depth_for(3, 300, 64 << 20).unwrap(), 512);
        for pes in [1, 1000, 100_000] {
            let depth = depth_for(pes, 65_536, 1 << 26).unwrap();
            assert!(Ring::bytes(depth) <= 1 << 26 && Ring::bytes(2 * depth) > 1 << 26);
        }
    }

    #[test]
    fn only_a_context_with_a_queue_needs_memory_for_it() {
        assert_eq!(depth_for(0, 256, 0).unwrap(), 0);
        let refusal = depth_for(2, 256, 700).unwrap_err().to_string();
        assert!(refusal.contains("queue_memory"), "{refusal}");
    }
}
