//! Lays a context out in device and pinned memory, and runs its proxy.

use std::mem::offset_of;
use std::ptr;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::JoinHandle;

use bytemuck::bytes_of;
use oxshmem_framework::transport::spawn_without_signals;
use oxshmem_framework::{
    Buffer, Device, DeviceContext, Error, Host, Members, Result, Span, SpanMut,
};

use crate::GpuParams;
use crate::layout::{self, Handle, Queue, State};
use crate::proxy::{Proxy, Rings};

pub struct GpuContext {
    handle: Handle,
    is_closing: Arc<AtomicBool>,
    proxy: Mutex<Option<JoinHandle<()>>>,
    _tables: Arc<dyn Buffer>,
    _rings: Arc<Rings>,
}

/// The deepest queues that the parameters allow.
fn depth_for(queues: usize, wanted: usize, memory: usize) -> Result<usize> {
    let mut depths = (0..=wanted.ilog2()).rev().map(|power| 1 << power);
    let fitting = depths.find(|&depth| queues == 0 || Rings::bytes(queues, depth) <= memory);
    fitting.ok_or_else(|| {
        Error::failed(format_args!(
            "queues to {queues} PEs need {} bytes or more, and the queue_memory parameter allows \
             {memory}",
            Rings::bytes(queues, 1)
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
        let mapped = (0..n_pes).map(|pe| members.mapped(pe));
        let mapped = mapped.collect::<Result<Vec<_>>>()?;
        let base =
            mapped[pe as usize].ok_or_else(|| Error::failed("this PE has no part in the space"))?;
        let queued = Vec::from_iter((0..n_pes).filter(|&pe| mapped[pe as usize].is_none()));

        let (wanted, memory) = (params.queue_depth.get(), params.queue_memory.get());
        let n_queues = queued.len();
        let depth = depth_for(n_queues, wanted as usize, memory as usize)?;
        let rings = Arc::new(Rings::new(&*device, n_queues, depth)?);
        let flags = base + members.scratch()?;
        let (tables, peers) = upload_tables(&*device, &mapped, &rings, flags)?;
        let (n_mapped, bytes) = (mapped.len() - n_queues, Rings::bytes(n_queues, depth));
        let summary = format!(
            "a context with {n_mapped} mapped PEs and {n_queues} queues of {depth} entries, in \
             {bytes} bytes of host memory"
        );
        host.log(1, &summary)?;

        let handle = Handle {
            layout: layout::VERSION,
            pe,
            n_pes,
            n_queues: n_queues as u32,
            base,
            size: members.size()?,
            peers,
            state: tables.address()?,
            flush,
            serial: SERIAL.fetch_add(1, Relaxed),
        };
        let is_closing = Arc::new(AtomicBool::new(false));
        let proxy = Proxy::new(members, rings.clone(), &queued, params.proxy_spin);
        let (host, closing) = (host.clone(), is_closing.clone());
        let proxy =
            spawn_without_signals("oxshmem-proxy", None, move || proxy.run(&closing, &*host))?;
        Ok(Self {
            handle,
            is_closing,
            proxy: Mutex::new(Some(proxy)),
            _tables: tables,
            _rings: rings,
        })
    }
}

/// A context's device memory: its state, the queues, the peers, and what each queue has released.
/// It comes with the address of the peers.
fn upload_tables(
    device: &dyn Device,
    mapped: &[Option<usize>],
    rings: &Rings,
    flags: usize,
) -> Result<(Arc<dyn Buffer>, usize)> {
    let (count, depth) = (rings.count, rings.depth);
    let queues_at = size_of::<State>();
    let peers_at = queues_at + count * size_of::<Queue>();
    let released_at = peers_at + size_of::<u64>() * mapped.len();
    let len = released_at + size_of::<u64>() * count * depth;
    let buffer = device.allocate(len)?;
    let start = buffer.address()?;

    let state = State {
        fault: ptr::from_ref(rings.fault()).expose_provenance(),
        flags,
        queues: start + queues_at,
        ..State::default()
    };
    let mut image = bytes_of(&state).to_vec();
    for index in 0..count {
        let queue = Queue {
            depth,
            entries: rings.entry(index, 0).expose_provenance(),
            completed: ptr::from_ref(rings.completed(index)).expose_provenance(),
            released: start + released_at + size_of::<u64>() * index * depth,
            context_fences: start + offset_of!(State, fences),
            ..Queue::default()
        };
        image.extend(bytes_of(&queue));
    }
    let mut queues = (state.queues + 1..).step_by(size_of::<Queue>());
    let peers = mapped
        .iter()
        .filter_map(|base| base.or_else(|| queues.next()));
    image.extend(peers.flat_map(usize::to_ne_bytes));
    image.resize(len, 0);

    let queue = device.open_queue()?;
    // SAFETY: it is the new buffer.
    let dest = unsafe { SpanMut::new(ptr::with_exposed_provenance_mut(start), len) };
    // SAFETY: the queue is synchronized before the image goes.
    unsafe { queue.copy(dest, Span::from(&image[..])) }?;
    queue.synchronize()?;
    Ok((buffer, start + peers_at))
}

impl DeviceContext for GpuContext {
    fn handle(&self) -> Result<Vec<u8>> {
        Ok(bytes_of(&self.handle).to_vec())
    }

    fn close(&self) -> Result<()> {
        self.is_closing.store(true, Release);
        let mut proxy = self.proxy.lock().unwrap_or_else(PoisonError::into_inner);
        proxy.take().map_or(Ok(()), |proxy| {
            proxy.thread().unpark();
            proxy.join().map_err(|payload| Error::panicked(&*payload))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn queues_are_as_deep_as_their_memory_allows() {
        assert_eq!(depth_for(3, 300, 64 << 20).unwrap(), 256);
        for queues in [1, 1000, 100_000] {
            let depth = depth_for(queues, 65_536, 1 << 26).unwrap();
            assert!(Rings::bytes(queues, depth) <= 1 << 26);
            assert!(depth == 65_536 || Rings::bytes(queues, 2 * depth) > 1 << 26);
        }
    }

    #[test]
    fn only_a_context_with_queues_needs_memory_for_them() {
        assert!(depth_for(0, 256, 0).is_ok());
        let refusal = depth_for(2, 256, 1000).unwrap_err().to_string();
        assert!(refusal.contains("queue_memory"), "{refusal}");
    }
}
