//! Registered memory: the program's regions, and buffers of our own.

use std::collections::BTreeMap;
use std::io;
use std::ptr::null_mut;
use std::sync::{Arc, PoisonError, RwLock};

use oxshmem_framework::{Amo, Error, Kept, Result, Span, SpanMut};
use rdma_sys::{ibv_access_flags as Access, ibv_dereg_mr, ibv_mr, ibv_reg_mr, ibv_sge};
use rustix::mm::{MapFlags, ProtFlags, mmap_anonymous, munmap};

use crate::device::Device;
use crate::verbs::{Owned, cannot};

struct Registration {
    memory: Kept<SpanMut<'static>>,
    local_key: u32,
    remote_key: u32,
    _handle: Arc<Owned<ibv_mr>>,
}

impl Registration {
    fn new(device: &Device, memory: Kept<SpanMut<'static>>, access: Access) -> Result<Self> {
        let (domain, len) = (&device.domain, memory.len());
        let access = access | Access::IBV_ACCESS_LOCAL_WRITE;
        // SAFETY: the memory is valid, and the registration refers to its domain alone.
        let handle = unsafe {
            let handle = ibv_reg_mr(domain.raw(), memory.as_ptr().cast(), len, access.0 as _);
            Owned::new(handle, ibv_dereg_mr, vec![domain.clone()])
        };
        let handle = handle.map_err(cannot(format_args!(
            "register {len} bytes with {}",
            device.name
        )))?;
        // SAFETY: the registration is alive.
        let keys = unsafe { &*handle.raw() };
        Ok(Self {
            memory,
            local_key: keys.lkey,
            remote_key: keys.rkey,
            _handle: handle,
        })
    }

    fn part(&self, address: u64, len: usize) -> Option<SpanMut<'static>> {
        let offset = (address as usize).checked_sub(self.memory.as_ptr().addr())?;
        let end = offset.checked_add(len)?;
        (end <= self.memory.len()).then(|| self.memory.part(offset..end))
    }
}

/// Registered bytes, as a work request names them.
pub fn entry(bytes: Span<'_>, key: u32) -> ibv_sge {
    ibv_sge {
        addr: bytes.as_ptr().expose_provenance() as u64,
        length: bytes.len() as u32,
        lkey: key,
    }
}

/// What other PEs may do to a region, and over a connection.
pub fn remote_access(device: &Device) -> Access {
    let transfers = Access::IBV_ACCESS_REMOTE_READ | Access::IBV_ACCESS_REMOTE_WRITE;
    match device.limits.atomic_cap {
        rdma_sys::ibv_atomic_cap::IBV_ATOMIC_NONE => transfers,
        _ => transfers | Access::IBV_ACCESS_REMOTE_ATOMIC,
    }
}

/// The symmetric memory that is open to other PEs.
#[derive(Default)]
pub struct Regions(RwLock<BTreeMap<u32, Registration>>);

impl Regions {
    /// Returns the remote key. `memory` stays valid until `remove`.
    pub fn add(&self, device: &Device, region: u32, memory: Kept<SpanMut<'static>>) -> Result<u32> {
        let registration = Registration::new(device, memory, remote_access(device))?;
        let key = registration.remote_key;
        let mut regions = self.0.write().unwrap_or_else(PoisonError::into_inner);
        regions.insert(region, registration);
        Ok(key)
    }

    pub fn remove(&self, region: u32) {
        let mut regions = self.0.write().unwrap_or_else(PoisonError::into_inner);
        regions.remove(&region);
    }

    /// The key with which the device reaches these bytes in place, if one region holds them all.
    pub fn local_key(&self, bytes: Span<'_>) -> Option<u32> {
        let address = bytes.as_ptr().addr() as u64;
        self.find(address, bytes.len(), |region, _| region.local_key)
    }

    /// Performs another PE's operation on the 4 bytes at `address`.
    pub fn apply(&self, address: u64, amo: Amo) -> Result<u64> {
        let unknown = || Error::failed(format_args!("{address:#x} is not in symmetric memory"));
        self.find(address, 4, |_, word| word.apply(amo))
            .ok_or_else(unknown)?
    }

    fn find<T>(
        &self,
        address: u64,
        len: usize,
        visit: impl Fn(&Registration, SpanMut<'_>) -> T,
    ) -> Option<T> {
        let regions = self.0.read().unwrap_or_else(PoisonError::into_inner);
        let mut regions = regions.values();
        regions.find_map(|region| Some(visit(region, region.part(address, len)?)))
    }
}

/// Registered buffers of one size, known by number.
pub struct Slots {
    pub size: usize,
    registration: Registration,
    _pages: Pages,
}

impl Slots {
    pub fn new(device: &Device, count: u32, size: usize) -> Result<Self> {
        let len = count as usize * size;
        let pages = Pages::new(len).map_err(cannot(format_args!("allocate {len} bytes")))?;
        Ok(Self {
            size,
            registration: Registration::new(device, pages.0, Access(0))?,
            _pages: pages,
        })
    }

    /// The start of a buffer.
    pub fn bytes(&self, slot: u32, len: usize) -> SpanMut<'_> {
        assert!(len <= self.size);
        let start = slot as usize * self.size;
        self.registration.memory.part(start..start + len)
    }

    pub fn entry(&self, slot: u32, len: usize) -> ibv_sge {
        let bytes = self.bytes(slot, len).read_only();
        entry(bytes, self.registration.local_key)
    }

    pub fn read<const N: usize>(&self, slot: u32) -> [u8; N] {
        let mut copy = [0; N];
        SpanMut::from(&mut copy[..]).copy_from(self.bytes(slot, N).read_only());
        copy
    }

    pub fn write(&self, slot: u32, source: Span<'_>) -> ibv_sge {
        self.bytes(slot, source.len()).copy_from(source);
        self.entry(slot, source.len())
    }
}

struct Pages(Kept<SpanMut<'static>>);

impl Pages {
    fn new(len: usize) -> io::Result<Self> {
        let access = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: the mapping is new and lasts until the drop. It is a shared one so that `fork`
        // neither copies it nor parts it from the pages that the device holds.
        unsafe {
            let start = mmap_anonymous(null_mut(), len, access, MapFlags::SHARED)?;
            Ok(Self(SpanMut::new(start.cast(), len).keep()))
        }
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        // SAFETY: the mapping is ours, and its registration is gone.
        let _ = unsafe { munmap(self.0.as_ptr().cast(), self.0.len()) };
    }
}
