//! A job in this process, started and ended in the runtime's order.

use std::mem::{self, ManuallyDrop};
use std::panic::resume_unwind;
use std::sync::{Arc, Mutex};
use std::{fmt, ptr, thread};

use super::Kit;
use super::host::{Launcher, PES, lock};
use super::memory::{GUARD, LONGEST, MARGIN, Memory, compare, guarded};
use crate::error::ensure;
use crate::*;

/// The length of every region on each PE.
const ROOM: usize = LONGEST + 4093;

/// Some memory on every PE.
pub struct Region {
    number: u32,
    /// Freed only after a clean end: a faulty component may go on writing there.
    memory: ManuallyDrop<[Memory; PES as usize]>,
    keys: Vec<Vec<u8>>,
}

/// One context's channels.
#[derive(Clone)]
pub struct Channels {
    pub atomics: Option<Arc<dyn AtomicChannel>>,
    pub transport: Arc<dyn Channel>,
}

/// PEs 0 and 1 share a node. PE 2 is on another if the spml can reach it there.
pub struct Job {
    opened: Mutex<Vec<Channels>>,
    pub atomics: Vec<Arc<dyn Atomic>>,
    spmls: Vec<Arc<dyn Spml>>,
    pub offers: Offers,
    pub launcher: Arc<Launcher>,
    regions: Vec<Region>,
    /// Never registered.
    local: Region,
    /// Whether a PE may reach its neighbours' memory without the spml.
    pub is_mapped: bool,
}

impl Job {
    /// Runs `check` on a job with one region. `threads` is what the components are told.
    pub fn run<F: ?Sized>(
        kit: &Kit<F>,
        spml: &Kit<dyn Spml>,
        atomic: Option<&Kit<dyn Atomic>>,
        threads: bool,
        check: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        let alone = Launcher::new(kit, PES, threads).query(spml, 0, None)?;
        let first_node = PES - u32::from(alone.reach()? == Reach::Everywhere);
        drop(alone);
        let mut job = Self {
            opened: Mutex::default(),
            atomics: Vec::new(),
            spmls: Vec::new(),
            offers: Offers::default(),
            launcher: Launcher::new(kit, first_node, threads),
            regions: Vec::new(),
            local: Region::new(0),
            is_mapped: true,
        };
        for pe in 0..PES {
            let spml = job.launcher.query(spml, pe, None)?;
            let atomic = atomic.map(|kit| job.launcher.query(kit, pe, Some(spml.clone())));
            job.offers = spml.offers()?;
            job.spmls.push(spml);
            job.atomics.extend(atomic.transpose()?);
        }
        job.spmls.iter().try_for_each(|spml| spml.start())?;
        job.atomics.iter().try_for_each(|atomic| atomic.start())?;
        job.register()?;
        job.launcher.end_start_up();
        check(&mut job).and(job.end())?;
        job.atomics.clear();
        job.spmls.clear();
        for region in job.regions.into_iter().chain([job.local]) {
            drop(ManuallyDrop::into_inner(region.memory));
        }
        Ok(())
    }

    fn end(&self) -> Result<()> {
        let opened = mem::take(&mut *lock(&self.opened));
        opened.iter().try_for_each(Channels::quiet)?;
        drop(opened);
        let deregister = |it: &Region| self.spmls.iter().try_for_each(|s| s.deregister(it.number));
        self.regions.iter().try_for_each(deregister)
    }

    /// Adds a region, and returns its number.
    pub fn register(&mut self) -> Result<usize> {
        let mut region = Region::new(self.regions.len() as u32);
        for (spml, memory) in self.spmls.iter().zip(&*region.memory) {
            // SAFETY: the memory is freed only after it has been deregistered.
            let key = unsafe { spml.register(region.number, memory.span(0, ROOM)) }?;
            ensure!(key.len() <= 1024, "a key has {} bytes", key.len());
            region.keys.push(key);
        }
        self.regions.push(region);
        Ok(self.regions.len() - 1)
    }

    pub fn open(&self, pe: u32, sharing: Sharing) -> Result<Channels> {
        let transport = self.spmls[pe as usize].open_channel(sharing)?;
        let atomic = self.atomics.get(pe as usize);
        let atomics = atomic.map(|atomic| atomic.open_channel(transport.clone()));
        let atomics = atomics.transpose()?;
        let channels = Channels { atomics, transport };
        lock(&self.opened).push(channels.clone());
        Ok(channels)
    }

    /// Bytes of `pe` in the first region.
    pub fn place(&self, pe: u32, offset: usize, len: usize) -> Place<'_> {
        let (job, region) = (self, &self.regions[0]);
        Place {
            job,
            region,
            pe,
            offset,
            len,
        }
    }
}

impl Region {
    fn new(number: u32) -> Self {
        let memory = ManuallyDrop::new(std::array::from_fn(|_| Memory::new(ROOM)));
        let keys = Vec::new();
        Self {
            number,
            memory,
            keys,
        }
    }
}

/// Some bytes of one PE, with room for guards around them.
#[derive(Clone, Copy)]
pub struct Place<'a> {
    pub job: &'a Job,
    pub region: &'a Region,
    pub pe: u32,
    pub offset: usize,
    pub len: usize,
}

impl<'a> Place<'a> {
    pub fn in_region(self, number: usize) -> Self {
        let region = &self.job.regions[number];
        Self { region, ..self }
    }

    /// As many bytes at `offset` of the memory that `pe` has not registered.
    pub fn local(self, pe: u32, offset: usize) -> Self {
        let region = &self.job.local;
        Self {
            region,
            pe,
            offset,
            ..self
        }
    }

    pub fn memory(self) -> &'a Memory {
        &self.region.memory[self.pe as usize]
    }

    pub fn span(self) -> SpanMut<'a> {
        self.memory().span(self.offset, self.len)
    }

    /// With no more than the runtime would tell the PE `from` about it.
    pub fn seen_by(self, from: u32) -> Remote<'a> {
        let (job, region, pe, start) = (self.job, self.region, self.pe, self.span().as_ptr());
        let (number, key, address) = match job.offers.keys || job.launcher.node_of(PES - 1) > 0 {
            true => (region.number, &*region.keys[pe as usize], start.addr()),
            false => (0, &[][..], 0),
        };
        let is_mapped = job.is_mapped && job.launcher.node_of(from) == job.launcher.node_of(pe);
        let mapped = if is_mapped { start } else { ptr::null_mut() };
        // SAFETY: the bytes are in that PE's region, which outlives the components.
        unsafe { Remote::new(pe, number, key, address as u64, self.len, mapped) }
    }

    /// Fills it with `bytes`, and its margins with `margin`.
    pub fn fill(self, bytes: &[u8], margin: u8) {
        let all = [&[margin; MARGIN], bytes, &[margin; MARGIN]].concat();
        self.memory().write(self.offset - MARGIN, &all);
    }

    /// Fills it and its margins with guards.
    pub fn guard(self) {
        self.fill(&vec![GUARD; self.len], GUARD);
    }

    pub fn load(self) -> Result<u64> {
        self.memory().load(self.offset, self.len)
    }

    /// Fails unless it holds `bytes`, between untouched guards.
    pub fn expect(self, bytes: &[u8]) -> Result<()> {
        let found = (self.memory()).read(self.offset - MARGIN, self.len + 2 * MARGIN);
        compare(&found, &guarded(bytes), MARGIN)
    }
}

impl fmt::Display for Place<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (len, offset, pe) = (self.len, self.offset, self.pe);
        write!(f, "{len} bytes at offset {offset} of PE {pe}")
    }
}

impl Channels {
    pub fn atomics(&self) -> &dyn AtomicChannel {
        self.atomics.as_deref().expect("the job has atomics")
    }

    pub fn fence(&self) -> Result<()> {
        self.atomics().fence()?;
        self.transport.fence()
    }

    pub fn quiet(&self) -> Result<()> {
        self.atomics.iter().try_for_each(|it| it.quiet())?;
        self.transport.quiet()
    }
}

/// Runs `work` on `count` threads at once, giving each its number.
pub fn in_parallel<T: Send>(count: u32, work: impl Fn(u32) -> Result<T> + Sync) -> Result<Vec<T>> {
    let work = &work;
    thread::scope(|scope| {
        let threads: Vec<_> = (0..count).map(|n| scope.spawn(move || work(n))).collect();
        let results = threads.into_iter().map(|thread| thread.join());
        results
            .map(|result| result.unwrap_or_else(|cause| resume_unwind(cause)))
            .collect()
    })
}
