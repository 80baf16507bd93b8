//! Regions: the pieces of arenas that are registered with the spmls, and their keys.
//!
//! A PE lists its keys in a directory in its control arena, from which a peer fetches one on first
//! use. Only the control arena's own key goes through the launcher.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use oxshmem_framework::Remote;
use serde::{Deserialize, Serialize};

use super::control::{DIRECTORY, DIRECTORY_ENTRIES, DIRECTORY_ENTRY, Field};
use super::local::Local;
use super::segment::Segment;
use crate::base::{ByPe, Error, Result, bail, lock};
use crate::job::Job;

const MAX_KEY: usize = 1024;

/// A region, as another PE needs to know it.
#[derive(Serialize, Deserialize)]
pub(super) struct Key {
    /// Names the arena, the piece and the spml. It is never 0, which an unused entry starts with.
    tag: u64,
    number: u32,
    /// Where the region starts in its owner's process.
    address: u64,
    /// The identity of its owner's executable.
    pub executable: u64,
    /// `None` if the spml cannot reach it.
    bytes: Option<Vec<u8>>,
}

/// This PE's directory. An entry is at the place that its tag gives, or at the next free one.
pub(super) struct Directory {
    control: Segment,
    executable: u64,
    taken: Mutex<BTreeSet<usize>>,
    next_number: AtomicU32,
    job: Arc<Job>,
}

fn places(tag: u64) -> impl Iterator<Item = (usize, Field)> {
    let first = (tag % 1021) as usize;
    let indices = (first..DIRECTORY_ENTRIES).chain(0..first);
    indices.filter_map(|index| Some((index, DIRECTORY.nth(index, DIRECTORY_ENTRIES)?)))
}

impl Directory {
    pub fn new(job: &Arc<Job>, control: &Segment, executable: u64) -> Arc<Self> {
        let (control, job, (taken, next_number)) =
            (control.clone(), job.clone(), Default::default());
        Arc::new(Self {
            control,
            executable,
            taken,
            next_number,
            job,
        })
    }

    fn list(&self, key: &Key) -> Result<(usize, Field)> {
        let mut taken = lock(&self.taken);
        let Some((index, entry)) = places(key.tag).find(|place| !taken.contains(&place.0)) else {
            bail!(
                "this PE has {DIRECTORY_ENTRIES} registered regions already: destroy some spaces"
            );
        };
        let bytes = postcard::to_stdvec(key).map_err(Error::failed)?;
        self.write(entry, &bytes);
        taken.insert(index);
        Ok((index, entry))
    }

    fn write(&self, entry: Field, bytes: &[u8]) {
        let entry = self.control.local().part(entry.0, bytes.len());
        entry.span_mut().copy_from(bytes.into());
    }
}

/// It is registered until it is dropped.
pub(crate) struct Region {
    /// In its arena.
    pub offsets: Range<usize>,
    /// The first spml's. The second's is the next.
    tag: u64,
    number: u32,
    /// By spml.
    registrations: Vec<Registration>,
    paths: ByPe<Path>,
    directory: Arc<Directory>,
}

#[derive(Default)]
struct Registration {
    is_accepted: bool,
    entry: Option<(usize, Field)>,
    /// Other PEs' keys, if the spml uses any.
    known: Option<ByPe<Key>>,
}

/// How transfers have been found to reach one PE's copy of a region: by the spml at this index.
struct Path {
    spml: usize,
    number: u32,
    key: Box<[u8]>,
    /// Of the region's start: in its owner's process, and here or 0.
    address: u64,
    mapped: usize,
}

impl Region {
    /// Registers piece number `piece` of an arena, which is at `memory`. A network gets it only if
    /// it `is_far`. Returns the last spml's key too.
    pub(super) fn register(
        directory: &Arc<Directory>,
        (arena, piece): (u64, usize),
        start: usize,
        memory: Local<'_>,
        is_far: bool,
    ) -> Result<(Self, Option<Key>)> {
        let (job, number) = (&directory.job, directory.next_number.fetch_add(1, Relaxed));
        let mut region = Self {
            offsets: start..start + memory.len(),
            tag: (arena << 12) + 2 * piece as u64 + 1,
            number,
            registrations: Vec::new(),
            paths: ByPe::new(job.n_pes),
            directory: directory.clone(),
        };
        let mut last = None;
        for (index, it) in job.components.spmls.iter().enumerate() {
            region.registrations.push(Registration::default());
            if it.is_network && !is_far {
                continue;
            }
            // SAFETY: an arena drops its regions before its memory.
            let bytes = unsafe {
                match (memory.gpu(), memory.for_component()) {
                    (Some(gpu), _) if it.is_network && gpu.needs_flush().is_none() => None,
                    (Some(gpu), span) => {
                        it.spml.register_device(number, span, gpu.notice.number)?
                    }
                    (None, span) => Some(it.spml.register(number, span)?),
                }
            };
            let own = &mut region.registrations[index];
            own.is_accepted = bytes.is_some();
            if let Some(len @ MAX_KEY..) = bytes.as_ref().and_then(|key| key.len().checked_sub(1)) {
                bail!(
                    "the spml's key has {} bytes, and the limit is {MAX_KEY}",
                    len + 1
                );
            }
            if it.has_keys() {
                let (tag, address) = (region.tag + index as u64, memory.address() as u64);
                let key = Key {
                    tag,
                    number,
                    address,
                    executable: directory.executable,
                    bytes,
                };
                own.entry = Some(directory.list(last.insert(key))?);
                own.known = Some(ByPe::new(job.n_pes));
            }
        }
        Ok((region, last))
    }

    /// Whether the spml at this index was offered it and can reach it.
    pub fn is_accepted_by(&self, spml: usize) -> bool {
        self.registrations[spml].is_accepted
    }

    /// The key of the same region on `pe`, from `fetch` if it is new. `None` if `spml` has no keys.
    #[inline]
    pub(super) fn key(
        &self,
        spml: usize,
        pe: u32,
        fetch: impl FnOnce() -> Result<Key>,
    ) -> Result<Option<&Key>> {
        let Some(known) = &self.registrations[spml].known else {
            return Ok(None);
        };
        match known.get(pe) {
            None => Ok(Some(known.set(pe, fetch()?))),
            key => Ok(key),
        }
    }

    /// Finds that key in a directory, whose entries `read` copies.
    #[cold]
    pub(super) fn search(
        &self,
        spml: usize,
        read: impl Fn(Field, &mut [u8]) -> Result<()>,
    ) -> Result<Key> {
        let (tag, mut entry) = (self.tag + spml as u64, [0; DIRECTORY_ENTRY]);
        for (_, place) in places(tag) {
            read(place, &mut entry)?;
            // Another entry may be changing, and then need not be well formed.
            if let Some(key) = postcard::from_bytes(&entry)
                .ok()
                .filter(|it: &Key| it.tag == tag)
            {
                return Ok(key);
            }
        }
        bail!("it has not registered that memory")
    }

    /// Describes as much of `len` bytes at `offset` of the arena as lies in this region, on `pe`.
    /// `None` if its key says that the spml cannot reach them.
    #[inline(always)]
    pub(super) fn remote<'a>(
        &'a self,
        (offset, len): (usize, usize),
        pe: u32,
        key: Option<&'a Key>,
        mapped: Option<Local<'a>>,
    ) -> Option<Remote<'a>> {
        assert!(self.offsets.contains(&offset) && mapped.is_none_or(|it| it.len() == len));
        let (len, into) = (
            len.min(self.offsets.end - offset),
            offset - self.offsets.start,
        );
        let (number, bytes, address) = match key {
            Some(key) => (key.number, key.bytes.as_deref()?, key.address + into as u64),
            None => (self.number, &[][..], 0),
        };
        let mapped = mapped
            .filter(|it| it.gpu().is_none())
            .map_or(0, Local::address);
        let mapped = std::ptr::with_exposed_provenance_mut(mapped);
        // SAFETY: the bytes are within the region, which the PE registered under this number. An
        // arena goes only after its members' operations are complete.
        Some(unsafe { Remote::new(pe, number, bytes, address, len, mapped) })
    }

    /// Has [`recall`](Self::recall) give the like of `remote`, which describes bytes at `offset`.
    pub(super) fn remember(&self, offset: usize, spml: usize, remote: Remote<'_>) {
        let (into, pe) = (offset - self.offsets.start, remote.pe());
        if self.paths.get(pe).is_none() {
            let path = Path {
                spml,
                number: remote.region(),
                key: remote.key().into(),
                address: remote.address().map_or(0, |it| it - into as u64),
                mapped: remote
                    .mapped()
                    .map_or(0, |it| it.as_ptr().expose_provenance() - into),
            };
            self.paths.set(pe, path);
        }
    }

    /// The spml for `len` bytes at `offset` on `pe`, and their description. `None` unless they are all
    /// in this region.
    #[inline(always)]
    pub(super) fn recall(&self, offset: usize, len: usize, pe: u32) -> Option<(usize, Remote<'_>)> {
        let into = offset.checked_sub(self.offsets.start)?;
        let path = self
            .paths
            .get(pe)
            .filter(|_| offset < self.offsets.end && len <= self.offsets.end - offset)?;
        let (address, mapped) = (
            if path.address == 0 {
                0
            } else {
                path.address + into as u64
            },
            if path.mapped == 0 {
                0
            } else {
                path.mapped + into
            },
        );
        let mapped = std::ptr::with_exposed_provenance_mut(mapped);
        // SAFETY: as for `remote`, whose description this is.
        Some((path.spml, unsafe {
            Remote::new(pe, path.number, &path.key, address, len, mapped)
        }))
    }
}

impl Drop for Region {
    fn drop(&mut self) {
        let directory = &self.directory;
        for (it, own) in directory
            .job
            .components
            .spmls
            .iter()
            .zip(&self.registrations)
        {
            if let Some((index, entry)) = own.entry {
                directory.write(entry, &[0]);
                lock(&directory.taken).remove(&index);
            }
            // The memory goes whatever the spml answers.
            let _ = own.is_accepted.then(|| it.spml.deregister(self.number));
        }
    }
}
