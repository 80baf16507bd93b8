//! Regions: the pieces of segments that are registered with the spmls, and their keys.
//!
//! A PE lists its keys in a directory in its control segment, from which a peer fetches one on
//! first use. Only the control segment's own key goes through the launcher.

use std::ops::Range;
use std::ptr;
use std::sync::OnceLock;

use oxshmem_framework::{Arena as Segment, Channel, Error, Reach, Remote, Result, SpanMut};
use serde::{Deserialize, Serialize};

use super::Place;
use super::control::Layout;
use crate::failure::bail;
use crate::launcher::Launcher;
use crate::mca::Components;
use crate::memory::{Segments, Variables};
use crate::world::World;

/// The heap doubles, so this many are never needed.
pub(crate) const MAX_REGIONS: usize = 96;
const MAX_KEY: usize = 1024;
/// Room for a serialized [`Key`].
pub(crate) const DIRECTORY_ENTRY: usize = MAX_KEY + 32;

const CONTROL_REGION: u32 = 0;
/// The executable's parts take the numbers before it. PEs may have different executables.
const FIRST_HEAP_REGION: u32 = 24;
const CONTROL_KEY: &str = "control";

struct Region {
    /// The same on every PE.
    number: u32,
    segment: Segment,
    offsets: Range<usize>,
}

#[derive(Serialize, Deserialize)]
struct Key {
    /// Where the region starts in its owner's process.
    address: u64,
    /// The identity of its owner's executable.
    executable: u64,
    bytes: Vec<u8>,
}

/// A list that threads read and extend without a lock.
type KnownKeys = OnceLock<Box<KnownKey>>;

/// Most PEs are never contacted, so their lists come into being a page at a time.
type Page = OnceLock<Box<[KnownKeys; PAGE_PES]>>;
const PAGE_PES: usize = 64;

struct KnownKey {
    region: u32,
    key: Key,
    next: KnownKeys,
}

pub(crate) struct Regions {
    /// Filled from the start.
    list: Vec<OnceLock<Region>>,
    /// In the order of PEs. Empty if no spml uses keys.
    known: Vec<Page>,
}

/// A region that is registered here, and perhaps not on every PE.
#[must_use]
pub(crate) struct Pending(Region);

impl Regions {
    /// Registers the control segment and the statics. The launcher's next fence publishes them.
    pub fn start(components: &Components, segments: &Segments, launcher: Launcher) -> Result<Self> {
        let uses_keys = components.transport().reach()? == Reach::Everywhere;
        let peers = if uses_keys { launcher.link.size() } else { 0 };
        let regions = Self {
            list: (0..MAX_REGIONS).map(|_| OnceLock::new()).collect(),
            known: (0..peers)
                .step_by(PAGE_PES)
                .map(|_| OnceLock::new())
                .collect(),
        };
        let register = |region, start| regions.register(components, segments, region, start);
        let control = Region {
            number: CONTROL_REGION,
            segment: Segment::CONTROL,
            offsets: 0..segments.len(Segment::CONTROL),
        };
        let (pending, key) = register(control, segments.base(Segment::CONTROL))
            .map_err(|error| error.context("cannot register the runtime's own memory"))?;
        if uses_keys {
            launcher.publish(CONTROL_KEY, &key)?;
        }
        regions.confirm(pending);

        // An adapter cannot register read-only pages for writing, so it gets a copy of those.
        let statics = segments.statics;
        let writable = statics.writable.iter().map(|run| (run.clone(), run.start));
        let relocated = statics
            .relocated
            .iter()
            .map(|part| (part.pages(), part.copy));
        for (number, (pages, start)) in (CONTROL_REGION + 1..).zip(writable.chain(relocated)) {
            if number == FIRST_HEAP_REGION {
                bail!("the executable's data is in more than {} parts", number - 1);
            }
            let region = Region {
                number,
                segment: Segment::STATICS,
                offsets: pages.start - statics.span.start..pages.end - statics.span.start,
            };
            let (pending, _) = register(region, start)
                .map_err(|error| error.context("cannot register the program's variables"))?;
            regions.confirm(pending);
        }
        Ok(regions)
    }

    /// Registers the heap's next chunk.
    pub fn register_chunk(&self, world: &World, offsets: Range<usize>) -> Result<Pending> {
        let last = self.registered().last().map_or(0, |region| region.number);
        let number = FIRST_HEAP_REGION.max(last + 1);
        if number as usize == MAX_REGIONS {
            bail!("there are {MAX_REGIONS} registered regions already");
        }
        let (segments, segment) = (&world.segments, Segment::HEAP);
        let start = segments.base(segment) + offsets.start;
        let region = Region {
            number,
            segment,
            offsets,
        };
        Ok(self.register(&world.components, segments, region, start)?.0)
    }

    /// `start` is the address of the region's bytes.
    fn register(
        &self,
        components: &Components,
        segments: &Segments,
        region: Region,
        start: usize,
    ) -> Result<(Pending, Key)> {
        let (number, start) = (region.number, ptr::with_exposed_provenance_mut::<u8>(start));
        // SAFETY: the bytes are committed, and stay so until they are deregistered.
        let memory = unsafe { SpanMut::new(start, region.offsets.len()) };
        let mut bytes = Vec::new();
        for (done, spml) in components.spmls.iter().enumerate() {
            // The transport comes last, so its key is the one kept.
            // SAFETY: the memory stays valid for as long as the component may use it.
            bytes = unsafe { spml.register(number, memory) }.inspect_err(|_| {
                for spml in &components.spmls[..done] {
                    let _ = spml.deregister(number);
                }
            })?;
        }
        if bytes.len() > MAX_KEY {
            bail!(
                "the spml's key has {} bytes, and the limit is {MAX_KEY}",
                bytes.len()
            );
        }
        let key = Key {
            address: start.addr() as u64,
            executable: segments.statics.identity,
            bytes,
        };
        if !self.known.is_empty() {
            let entry = segments.own(Layout::directory_entry(number));
            // SAFETY: no peer reads the entry before the region is confirmed.
            let entry = unsafe { std::slice::from_raw_parts_mut(entry, DIRECTORY_ENTRY) };
            postcard::to_slice(&key, entry).map_err(Error::failed)?;
        }
        Ok((Pending(region), key))
    }

    /// Every PE has registered it.
    pub fn confirm(&self, pending: Pending) {
        self.list[self.registered().count()].get_or_init(|| pending.0);
    }

    /// Some PE could not register it, so no peer has seen it.
    pub fn withdraw(components: &Components, pending: Pending) -> Result<()> {
        deregister(components, pending.0.number)
    }

    pub fn deregister_all(&self, components: &Components) -> Result<()> {
        self.registered()
            .try_for_each(|region| deregister(components, region.number))
    }

    fn registered(&self) -> impl Iterator<Item = &Region> {
        self.list.iter().map_while(OnceLock::get)
    }

    /// Describes as much of `len` bytes at `place` on `pe` as lies in one region. With `transport`,
    /// the key is included, and fetched through that channel if it is new.
    #[inline]
    pub fn remote<'a>(
        &'a self,
        world: &World,
        place: Place,
        len: usize,
        pe: u32,
        transport: Option<&dyn Channel>,
    ) -> Result<Remote<'a>> {
        let holds = |region: &&Region| {
            region.segment == place.segment && region.offsets.contains(&place.offset)
        };
        let Some(region) = self.registered().find(holds) else {
            bail!("{place:?} is not registered");
        };
        let (number, len) = (region.number, len.min(region.offsets.end - place.offset));
        let (mut key, mut address) = (&[][..], 0);
        if let Some(transport) = transport.filter(|_| !self.known.is_empty()) {
            let known = self.key(world, number, pe, Some(transport))?;
            key = &known.bytes;
            address = known.address + (place.offset - region.offsets.start) as u64;
        }
        let mapped = world
            .node
            .index_of(pe)
            .and_then(|index| world.segments.mapped(place, index));
        // SAFETY: the bytes are within the region, which every PE registered under this number.
        Ok(unsafe { Remote::new(pe, number, key, address, len, mapped.unwrap_or_default()) })
    }

    /// Only the control region's key is found without a `transport`.
    #[inline]
    fn key(
        &self,
        world: &World,
        region: u32,
        pe: u32,
        transport: Option<&dyn Channel>,
    ) -> Result<&Key> {
        let empty = || Box::new([const { OnceLock::new() }; PAGE_PES]);
        let page = self.known[pe as usize / PAGE_PES].get_or_init(empty);
        let mut link = &page[pe as usize % PAGE_PES];
        if region != CONTROL_REGION && link.get().is_none() {
            self.key(world, CONTROL_REGION, pe, transport)?;
        }
        loop {
            let known = match link.get() {
                Some(known) => known,
                None => {
                    let key = self.fetch_key(world, region, pe, transport)?;
                    let next = OnceLock::new();
                    // If another thread has filled this link meanwhile, the loop goes on.
                    link.get_or_init(|| Box::new(KnownKey { region, key, next }))
                }
            };
            if known.region == region {
                return Ok(&known.key);
            }
            link = &known.next;
        }
    }

    #[cold]
    fn fetch_key(
        &self,
        world: &World,
        region: u32,
        pe: u32,
        transport: Option<&dyn Channel>,
    ) -> Result<Key> {
        let Some(transport) = transport.filter(|_| region != CONTROL_REGION) else {
            return world.launcher.lookup(pe, CONTROL_KEY);
        };
        let place = Layout::directory_entry(region);
        let source = self.remote(world, place, DIRECTORY_ENTRY, pe, Some(transport))?;
        let mut entry = [0; DIRECTORY_ENTRY];
        transport.get(entry.as_mut_slice().into(), source)?;
        postcard::from_bytes(&entry).map_err(Error::failed)
    }
}

impl World {
    /// Whether `pe` does, so that its variables are symmetric with this PE's.
    pub(crate) fn runs_this_executable(&self, pe: u32) -> Result<bool> {
        Ok(match self.node.index_of(pe) {
            Some(index) => !matches!(self.segments.variables[index], Variables::Foreign),
            None => {
                let key = self.regions.key(self, CONTROL_REGION, pe, None)?;
                key.executable == self.segments.statics.identity
            }
        })
    }
}

fn deregister(components: &Components, number: u32) -> Result<()> {
    components
        .spmls
        .iter()
        .try_for_each(|spml| spml.deregister(number))
}
