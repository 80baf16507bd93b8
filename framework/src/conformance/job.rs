//! A job in this process, started and ended in the runtime's order.

use std::mem::{self, ManuallyDrop};
use std::panic::resume_unwind;
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use super::buffer::{Buffer, LONGEST};
use super::host::{Launcher, PES, lock};
use super::{Kit, ensure};
use crate::{Atomic, AtomicChannel, Channel, Reach, Remote, Result, Sharing, Spml};

/// The length of every region and local buffer.
pub const ROOM: usize = LONGEST + 4093;

/// One region, on every PE.
pub struct Region {
    number: u32,
    pub memory: Vec<Buffer>,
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
    launcher: Arc<Launcher>,
    patience: Duration,
    /// Freed only after a clean end: a faulty component may go on writing there.
    memory: ManuallyDrop<Memory>,
}

struct Memory {
    regions: Mutex<Vec<Arc<Region>>>,
    /// By PE, and not registered.
    local: Vec<Buffer>,
}

impl Job {
    /// Runs `check` with the job's first region. `threads` is what the components are told.
    pub fn run<F: ?Sized>(
        kit: &Kit<F>,
        spml: &Kit<dyn Spml>,
        atomic: Option<&Kit<dyn Atomic>>,
        threads: bool,
        check: impl FnOnce(&Self, &Region) -> Result<()>,
    ) -> Result<()> {
        let first_node = match Launcher::new(kit, PES, threads)
            .query(spml, 0, None)?
            .reach()?
        {
            Reach::Node => PES,
            Reach::Everywhere => PES - 1,
        };
        let mut job = Self {
            opened: Mutex::default(),
            atomics: Vec::new(),
            spmls: Vec::new(),
            launcher: Launcher::new(kit, first_node, threads),
            patience: kit.patience,
            memory: ManuallyDrop::new(Memory {
                regions: Mutex::default(),
                local: (0..PES).map(|_| Buffer::new(ROOM)).collect(),
            }),
        };
        for pe in 0..PES {
            let spml = job.launcher.query(spml, pe, None)?;
            let atomic = atomic.map(|kit| job.launcher.query(kit, pe, Some(spml.clone())));
            job.spmls.push(spml);
            job.atomics.extend(atomic.transpose()?);
        }
        job.spmls.iter().try_for_each(|spml| spml.start())?;
        job.atomics.iter().try_for_each(|atomic| atomic.start())?;
        let region = job.register()?;
        job.launcher.end_start_up();
        let checked = check(&job, &region);
        let ended = job.end();
        checked.and(ended)?;
        job.atomics.clear();
        job.spmls.clear();
        drop(ManuallyDrop::into_inner(job.memory));
        Ok(())
    }

    fn end(&self) -> Result<()> {
        let opened = mem::take(&mut *lock(&self.opened));
        opened.iter().try_for_each(Channels::quiet)?;
        drop(opened);
        for region in lock(&self.memory.regions).iter() {
            for spml in &self.spmls {
                spml.deregister(region.number)?;
            }
        }
        Ok(())
    }

    pub fn register(&self) -> Result<Arc<Region>> {
        let mut regions = lock(&self.memory.regions);
        let number = regions.len() as u32;
        let memory = ManuallyDrop::new(Vec::from_iter((0..PES).map(|_| Buffer::new(ROOM))));
        let mut keys = Vec::new();
        for (spml, memory) in self.spmls.iter().zip(&*memory) {
            // SAFETY: the memory is freed only after it has been deregistered.
            let key = unsafe { spml.register(number, memory.whole()) }?;
            ensure!(key.len() <= 1024, "a key has {} bytes", key.len());
            keys.push(key);
        }
        let region = Arc::new(Region {
            number,
            memory: ManuallyDrop::into_inner(memory),
            keys,
        });
        regions.push(region.clone());
        Ok(region)
    }

    pub fn open(&self, pe: u32, sharing: Sharing) -> Result<Channels> {
        let transport = self.spmls[pe as usize].open_channel(sharing)?;
        let atomic = self.atomics.get(pe as usize);
        let atomics = atomic.map(|atomic| atomic.open_channel(transport.clone()));
        let channels = Channels {
            atomics: atomics.transpose()?,
            transport,
        };
        lock(&self.opened).push(channels.clone());
        Ok(channels)
    }

    pub fn local(&self, pe: u32) -> &Buffer {
        &self.memory.local[pe as usize]
    }

    pub fn share_a_node(&self, one: u32, other: u32) -> bool {
        self.launcher.node_of(one) == self.launcher.node_of(other)
    }

    /// Bytes of `pe`, with no more than the runtime would tell the PE `from` about them.
    pub fn remote<'a>(
        &self,
        from: u32,
        region: &'a Region,
        pe: u32,
        offset: usize,
        len: usize,
    ) -> Remote<'a> {
        let start = region.of(pe).span(offset, len).as_ptr();
        let (key, address) = match self.launcher.first_node {
            PES => (&[][..], 0),
            _ => (&*region.keys[pe as usize], start.expose_provenance() as u64),
        };
        let mapped = self.share_a_node(from, pe).then_some(start);
        // SAFETY: the bytes are in that PE's region, which outlives the components.
        unsafe {
            Remote::new(
                pe,
                region.number,
                key,
                address,
                len,
                mapped.unwrap_or_default(),
            )
        }
    }

    /// Polls until `has_happened`, or the kit's patience runs out.
    pub fn wait(&self, what: &str, mut has_happened: impl FnMut() -> Result<bool>) -> Result<()> {
        let (start, patience) = (Instant::now(), self.patience);
        loop {
            let is_late = start.elapsed() > patience;
            if has_happened()? {
                return Ok(());
            }
            ensure!(!is_late, "{what} did not arrive in {patience:?}");
            thread::sleep(Duration::from_micros(10));
        }
    }
}

impl Region {
    pub fn of(&self, pe: u32) -> &Buffer {
        &self.memory[pe as usize]
    }
}

impl Channels {
    pub fn fence(&self) -> Result<()> {
        self.atomics.iter().try_for_each(|it| it.fence())?;
        self.transport.fence()
    }

    pub fn quiet(&self) -> Result<()> {
        self.atomics.iter().try_for_each(|it| it.quiet())?;
        self.transport.quiet()
    }

    pub fn progress(&self) -> Result<()> {
        self.atomics.iter().try_for_each(|it| it.progress())?;
        self.transport.progress()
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
