//! One context's use of its lane.

use std::collections::BTreeMap;
use std::ops::RangeBounds;
use std::sync::{Arc, Mutex};

use oxshmem_framework::{Error, Remote, Result};

use crate::engine::Engine;
use crate::lane::Lane;
use crate::lock;
use crate::operation::Work;
use crate::queue::Target;

/// A context's transfers and atomics together.
pub struct Stream {
    pub lane: Arc<Lane>,
    pub engine: Arc<Engine>,
    /// For each PE with work outstanding, the count of its connection that completes it all.
    outstanding: Mutex<BTreeMap<u32, u64>>,
}

impl Stream {
    pub fn new(engine: &Arc<Engine>) -> Result<Self> {
        Ok(Self {
            lane: engine.next_lane()?,
            engine: engine.clone(),
            outstanding: Mutex::default(),
        })
    }

    /// Issues `work` for the next quiet to complete.
    ///
    /// # Safety
    /// The spans of `work` that must outlast the call stay valid until that quiet.
    pub unsafe fn start(&self, pe: u32, work: Work<'_>) -> Result<()> {
        // SAFETY: the caller's promise.
        let count = unsafe { self.lane.issue(pe, work) }?;
        let mut outstanding = lock(&self.outstanding);
        let known = outstanding.entry(pe).or_default();
        *known = count.max(*known);
        Ok(())
    }

    /// Issues all of `works` and waits for them.
    pub fn perform<'a>(&self, pe: u32, works: impl IntoIterator<Item = Work<'a>>) -> Result<()> {
        let mut count = 0;
        for work in works {
            // SAFETY: this returns only once the work is complete or the lane has failed.
            count = unsafe { self.lane.issue(pe, work) }?;
        }
        self.lane.complete(&[(pe, count)])
    }

    pub fn quiet(&self, pes: impl RangeBounds<u32>) -> Result<()> {
        // Entries stay until they are complete: another thread's quiet must wait for them too.
        let counts = Vec::from_iter(
            lock(&self.outstanding)
                .range(pes)
                .map(|(&pe, &count)| (pe, count)),
        );
        self.lane.complete(&counts)?;
        let mut outstanding = lock(&self.outstanding);
        for (pe, count) in counts {
            if outstanding.get(&pe) == Some(&count) {
                outstanding.remove(&pe);
            }
        }
        Ok(())
    }

    /// A PE may wait on this context for the answer to what it issued on another.
    pub fn progress(&self) -> Result<()> {
        let mut lanes = self.engine.lanes().filter(|lane| lane.needs_polling());
        lanes.try_for_each(|lane| lane.progress())
    }
}

/// Where the device finds `remote`.
pub fn target(remote: Remote<'_>) -> Result<Target> {
    let key = remote.key().try_into();
    let key = key.map_err(|_| Error::failed("the target's key is not from spml ib"))?;
    Ok(Target {
        address: remote.address(),
        key: u32::from_le_bytes(key),
    })
}
