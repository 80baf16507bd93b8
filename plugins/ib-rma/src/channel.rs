//! One context's use of its lane.

use std::collections::BTreeMap;
use std::ops::{Range, RangeBounds};
use std::sync::{Arc, Mutex};

use oxshmem_framework::transport::{self, Assigned, Pool, Shared, Sibling, Worker, lock, pieces};
use oxshmem_framework::{Channel, Error, ExtensionId, Handle, Remote, Result, Span, SpanMut};

use crate::lane::Lane;
use crate::memory::CELL;
use crate::network::Network;
use crate::operation::Work;
use crate::queue::Target;

/// A context's transfers and atomics together.
pub struct IbChannel {
    pub lane: Assigned<Lane>,
    lanes: Arc<Pool<Lane>>,
    /// For each PE with work outstanding, the count of its connection that completes it all.
    outstanding: Mutex<BTreeMap<u32, u64>>,
    link: Sibling<Self>,
}

// SAFETY: the name is its own.
unsafe impl Shared for IbChannel {
    const ID: ExtensionId = ExtensionId::new("ib channel", 1);
}

impl IbChannel {
    pub fn new(network: &Arc<Network>, lanes: &Arc<Pool<Lane>>) -> Result<Arc<Self>> {
        let lane = lanes.assign(|number| Lane::new(network, number))?;
        Ok(Arc::new_cyclic(|this| Self {
            lane,
            lanes: lanes.clone(),
            outstanding: Mutex::default(),
            link: Sibling::new(this.clone()),
        }))
    }

    /// Issues `works`, of which there is at least one. Either it waits, or the next quiet does.
    ///
    /// # Safety
    /// The spans of `works` that must outlast the call stay valid until then.
    pub unsafe fn issue<'a>(
        &self,
        pe: u32,
        works: impl IntoIterator<Item = Work<'a>>,
        wait: bool,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        let count = (works.into_iter()).try_fold(0, |_, it| unsafe { self.lane.issue(pe, it) })?;
        if wait {
            return self.lane.complete(&[(pe, count)]);
        }
        let mut outstanding = lock(&self.outstanding);
        let known = outstanding.entry(pe).or_default();
        *known = count.max(*known);
        Ok(())
    }

    fn complete(&self, pes: impl RangeBounds<u32>) -> Result<()> {
        // Entries stay until they are complete: another thread's quiet must wait for them too.
        let copy = |(&pe, &count)| (pe, count);
        let counts = Vec::from_iter(lock(&self.outstanding).range(pes).map(copy));
        self.lane.complete(&counts)?;
        let mut outstanding = lock(&self.outstanding);
        for (pe, count) in counts {
            if outstanding.get(&pe) == Some(&count) {
                outstanding.remove(&pe);
            }
        }
        Ok(())
    }

    /// The key for using `local` in place, if it is symmetric memory longer than `cheap_to_copy`.
    fn key_above(&self, cheap_to_copy: usize, local: Span<'_>) -> Option<u32> {
        let (regions, address) = (&self.lane.network.regions, local.as_ptr().addr());
        (local.len() > cheap_to_copy)
            .then(|| regions.find(address, local.len(), |_, it| it.local_key))?
    }

    fn buffer_size(&self) -> usize {
        self.lane.network.device.params.buffer_size.get() as usize
    }

    /// Splits a transfer into messages. `work` is given each one's target and part of the local bytes.
    ///
    /// # Safety
    /// As for [`Self::issue`].
    unsafe fn transfer<'a>(
        &self,
        remote: Remote<'_>,
        key: Option<u32>,
        wait: bool,
        work: impl Fn(Target, Range<usize>) -> Work<'a>,
    ) -> Result<()> {
        let (start, most) = (target(remote)?, self.lane.network.device.max_message);
        let most = key.map_or(most.min(self.buffer_size()), |_| most);
        let works = pieces(remote.len(), most).map(|range| {
            let address = start.address + range.start as u64;
            work(Target { address, ..start }, range)
        });
        // SAFETY: the caller's promise.
        unsafe { self.issue(remote.pe(), works, wait) }
    }

    /// # Safety
    /// Unless it waits, `source` stays valid until the next quiet.
    unsafe fn write(&self, dest: Remote<'_>, source: Span<'_>, wait: bool) -> Result<()> {
        assert_eq!(dest.len(), source.len(), "spans differ in length");
        // Copying a short source takes less time than waiting for the target.
        let key = self.key_above(if wait { self.buffer_size() } else { CELL }, source);
        let put = |target, range| Work::Put(target, source.part(range), key);
        // SAFETY: a source without a key is copied during the call.
        unsafe { self.transfer(dest, key, wait && key.is_some(), put) }
    }

    /// # Safety
    /// Unless it waits, `dest` stays valid until the next quiet.
    unsafe fn read(&self, dest: SpanMut<'_>, source: Remote<'_>, wait: bool) -> Result<()> {
        let key = self.key_above(CELL, dest.read_only());
        let get = |target, range| Work::Get(target, dest.part(range), key);
        // SAFETY: the caller's promise.
        unsafe { self.transfer(source, key, wait, get) }
    }
}

impl Channel for IbChannel {
    fn put(&self, dest: Remote<'_>, source: Span<'_>) -> Result<()> {
        // SAFETY: it waits.
        unsafe { self.write(dest, source, true) }
    }

    fn get(&self, dest: SpanMut<'_>, source: Remote<'_>) -> Result<()> {
        // SAFETY: it waits.
        unsafe { self.read(dest, source, true) }
    }

    unsafe fn put_nbi(&self, dest: Remote<'_>, source: Span<'_>) -> Result<()> {
        // SAFETY: the source stays valid until the next quiet.
        unsafe { self.write(dest, source, false) }
    }

    unsafe fn get_nbi(&self, dest: SpanMut<'_>, source: Remote<'_>) -> Result<()> {
        // SAFETY: the destination stays valid until the next quiet.
        unsafe { self.read(dest, source, false) }
    }

    fn request(&self, pe: u32, message: &[u8]) -> Result<Vec<u8>> {
        // SAFETY: it waits.
        transport::request(pe, message, |request, answer| unsafe {
            self.issue(pe, [Work::Request(request, answer)], true)
        })
    }

    fn fence(&self) -> Result<()> {
        self.lane.fence();
        Ok(())
    }

    fn quiet(&self) -> Result<()> {
        self.complete(..)
    }

    fn quiet_pe(&self, pe: u32) -> Result<()> {
        self.complete(pe..=pe)
    }

    /// A PE may wait on this context for the answer to what it issued on another.
    fn progress(&self) -> Result<()> {
        for lane in self.lanes.iter().filter(|lane| lane.needs_polling()) {
            lane.poll();
        }
        self.lane.network.base.check()
    }

    fn extension(&self, id: ExtensionId) -> Result<Option<Handle<'_>>> {
        Ok(Handle::offer(id, &self.link))
    }
}

/// Where the device finds `remote`.
pub fn target(remote: Remote<'_>) -> Result<Target> {
    let key = remote.key().try_into();
    let key = key.map_err(|_| Error::failed("the target's key is not from spml ib"))?;
    Ok(Target {
        address: remote.address()?,
        key: u32::from_le_bytes(key),
    })
}
