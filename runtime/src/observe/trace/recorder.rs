//! Writes a PE's part of the trace through a shared mapping, so that it outlives a killed process.

use std::ffi::{CStr, c_void};
use std::fs::File;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::{env, io, ptr, slice};

use bytemuck::{Zeroable, cast_slice_mut, from_bytes_mut};
use rustc_hash::FxHashMap;
use rustix::mm::{self, MapFlags, ProtFlags};
use rustix::process::{Resource, getrlimit};

use super::part::{self, Activity, Header, MAX_SITES, Site, Span, Summary, Text, Traffic};
use crate::base::Routine;
use crate::observe::caller::Chain;

/// Spans for which the file grows at a time.
const GROWTH: usize = 2048;

/// What is recorded of a call.
pub(super) struct Call {
    pub routine: Routine,
    pub callers: Chain,
    pub activity: Activity,
    pub peer: Option<u32>,
    pub bytes: u64,
    pub thread: u32,
}

/// A call that has begun.
#[derive(Clone, Copy)]
pub(super) struct Entry {
    /// Its span's place among all that were ever recorded.
    pub span: u64,
    pub site: u32,
    pub start: u64,
}

pub(super) struct Recorder {
    file: File,
    mapped: &'static mut [u8],
    /// Where the ring starts, and how many of its spans the file has room for.
    ring: usize,
    backed: usize,
    sites: FxHashMap<(Routine, Chain), u32>,
    /// The sites that stand for frames, by their return address and their own caller.
    frames: FxHashMap<(usize, u32), u32>,
    texts: FxHashMap<Vec<u8>, Text>,
}

impl Recorder {
    pub fn create(path: &Path, header: Header) -> io::Result<Self> {
        let mut options = File::options();
        let file = options.read(true).write(true).create_new(true).open(path)?;
        let ring = part::spans_offset(header.n_pes);
        let len = ring + header.capacity as usize * size_of::<Span>();
        let backed = GROWTH.min(header.capacity as usize);
        back(&file, 0, ring + backed * size_of::<Span>())?;
        let access = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: the mapping is new, lasts until `drop`, and is touched only where it is backed.
        let mapped = unsafe {
            let start = mm::mmap(ptr::null_mut(), len, access, MapFlags::SHARED, &file, 0)?;
            slice::from_raw_parts_mut(start.cast(), len)
        };
        let mut recorder = Self {
            file,
            mapped,
            ring,
            backed,
            sites: FxHashMap::default(),
            frames: FxHashMap::default(),
            texts: FxHashMap::default(),
        };
        *recorder.header() = header;
        recorder.header().host = recorder.text(rustix::system::uname().nodename().to_bytes());
        for activity in Activity::ALL {
            recorder.add_site("other routines", activity, 0, 0);
        }
        Ok(recorder)
    }

    pub fn header(&mut self) -> &mut Header {
        &mut self.summary().header
    }

    /// All that has been written.
    pub fn contents(&mut self) -> &[u8] {
        let spans = self.backed.min(self.header().spans as usize);
        &self.mapped[..self.ring + spans * size_of::<Span>()]
    }

    /// `burst` is this thread's last call, if this one may share its span.
    pub fn begin(&mut self, call: &Call, now: u64, burst: Option<Entry>) -> Entry {
        let site = self.site_of(call);
        self.count(call, site);
        let peer = call.peer.map_or(-1, |pe| pe as i32);
        if let Some(last) = burst.filter(|last| last.site == site)
            && let Some(span) = self.span(last.span).filter(|span| span.calls < u32::MAX)
        {
            span.end = 0;
            span.calls += 1;
            span.bytes = span.bytes.saturating_add(call.bytes);
            span.peer = if span.peer == peer { peer } else { -1 };
            return Entry { start: now, ..last };
        }
        let span = self.push(Span {
            start: now,
            end: 0,
            bytes: call.bytes,
            calls: 1,
            peer,
            site,
            thread: call.thread,
        });
        let start = now;
        Entry { span, site, start }
    }

    pub fn end(&mut self, entry: Entry, now: u64) {
        let site = &mut self.summary().sites[entry.site as usize];
        site.time += now - entry.start;
        site.longest = site.longest.max(now - entry.start);
        if let Some(span) = self.span(entry.span) {
            span.end = now;
        }
    }

    fn summary(&mut self) -> &mut Summary {
        from_bytes_mut(&mut self.mapped[..size_of::<Summary>()])
    }

    fn count(&mut self, call: &Call, site: u32) {
        let summary = self.summary();
        let site = &mut summary.sites[site as usize];
        site.calls += 1;
        site.bytes = site.bytes.saturating_add(call.bytes);
        if let Some(kind) = Activity::SIZED.iter().position(|it| *it == call.activity) {
            let exponent = call.bytes.min(1 << 63).next_power_of_two().ilog2();
            summary.sizes[kind][exponent as usize] += 1;
        }
        if let Some(pe) = call.peer {
            let peers = &mut self.mapped[size_of::<Summary>()..self.ring];
            let traffic: &mut Traffic = &mut cast_slice_mut(peers)[pe as usize];
            traffic.calls += 1;
            traffic.bytes = traffic.bytes.saturating_add(call.bytes);
        }
    }

    /// `None` once it has been overwritten.
    fn span(&mut self, number: u64) -> Option<&mut Span> {
        let &mut Header {
            spans, capacity, ..
        } = self.header();
        let start = self.ring + (number % capacity) as usize * size_of::<Span>();
        let bytes = &mut self.mapped[start..][..size_of::<Span>()];
        (spans - number <= capacity).then(|| from_bytes_mut(bytes))
    }

    /// The newest spans are kept, since they show how a job ended.
    fn push(&mut self, span: Span) -> u64 {
        let number = self.header().spans;
        if number == self.backed as u64 {
            self.grow();
        }
        if let Some(slot) = self.span(number) {
            let overwritten = std::mem::replace(slot, span);
            self.header().dropped_calls += u64::from(overwritten.calls);
        }
        self.header().spans += 1;
        number
    }

    /// On a full disk the ring stays as large as it has become.
    #[cold]
    fn grow(&mut self) {
        let more = GROWTH.min(self.header().capacity as usize - self.backed);
        let end = self.ring + self.backed * size_of::<Span>();
        match back(&self.file, end, more * size_of::<Span>()) {
            Ok(()) => self.backed += more,
            Err(_) => self.header().capacity = self.backed as u64,
        }
    }

    fn site_of(&mut self, call: &Call) -> u32 {
        let mut key = (call.routine, call.callers);
        // The other half is kept for telling the calls themselves apart.
        if self.header().sites as usize >= MAX_SITES / 2 && !self.sites.contains_key(&key) {
            key.1.0[1..].fill(0);
        }
        if let Some(&site) = self.sites.get(&key) {
            return site;
        }
        if self.header().sites as usize == MAX_SITES {
            return call.activity as u32;
        }
        let mut caller = 0;
        for &address in key.1.0[1..].iter().rev().filter(|&&it| it != 0) {
            let known = self.frames.get(&(address, caller)).copied();
            let frame = known.unwrap_or_else(|| self.add_site("", call.activity, address, caller));
            self.frames.insert((address, caller), frame);
            caller = frame;
        }
        let site = self.add_site(&call.routine.to_string(), call.activity, key.1.0[0], caller);
        self.sites.insert(key, site);
        site
    }

    #[cold]
    fn add_site(
        &mut self,
        routine: &str,
        activity: Activity,
        return_address: usize,
        caller: u32,
    ) -> u32 {
        let (object, address) = object_of(return_address).unwrap_or_default();
        let site = Site {
            routine: self.text(routine.as_bytes()),
            object: self.text(&object),
            address,
            activity: activity as u32,
            caller,
            ..Site::zeroed()
        };
        let Summary { header, sites, .. } = self.summary();
        sites[header.sites as usize] = site;
        header.sites += 1;
        header.sites - 1
    }

    /// Empty if there is no room.
    fn text(&mut self, bytes: &[u8]) -> Text {
        if let Some(&known) = self.texts.get(bytes) {
            return known;
        }
        let Summary { header, text, .. } = self.summary();
        let (start, len) = (header.text_len, bytes.len() as u32);
        let Some(room) = text[start as usize..].get_mut(..bytes.len()) else {
            return Text::zeroed();
        };
        room.copy_from_slice(bytes);
        header.text_len += len;
        self.texts.insert(bytes.into(), Text { start, len });
        Text { start, len }
    }
}

impl Drop for Recorder {
    fn drop(&mut self) {
        // SAFETY: it is this recorder's own mapping.
        let _ = unsafe { mm::munmap(self.mapped.as_mut_ptr().cast(), self.mapped.len()) };
    }
}

/// Writes zeros, since a store to a hole in a file on a full disk would raise SIGBUS.
fn back(file: &File, offset: usize, len: usize) -> io::Result<()> {
    let limit = getrlimit(Resource::Fsize).current;
    if limit.is_some_and(|limit| (offset + len) as u64 > limit) {
        return Err(io::Error::other("raise the limit on file size (ulimit -f)"));
    }
    file.write_all_at(&vec![0; len], offset as u64)
}

/// The file that holds the code at `address`, and that address before the file was loaded.
fn object_of(address: usize) -> Option<(Vec<u8>, u64)> {
    /// The start of the loader's `link_map`.
    #[repr(C)]
    struct Object {
        bias: usize,
        name: *const libc::c_char,
    }
    const RTLD_DL_LINKMAP: libc::c_int = 2;
    // SAFETY: `dladdr1` does not follow the address, and gives a loaded object's record or nothing.
    let (bias, name) = unsafe {
        let (mut info, mut object) = (std::mem::zeroed(), ptr::null_mut::<c_void>());
        let code = ptr::without_provenance(address);
        libc::dladdr1(code, &raw mut info, &raw mut object, RTLD_DL_LINKMAP);
        let object = object.cast::<Object>().as_ref()?;
        (object.bias, CStr::from_ptr(object.name).to_bytes())
    };
    let path = match name {
        [] => env::current_exe(),
        _ => std::path::absolute(std::ffi::OsString::from_vec(name.into())),
    };
    let path = path.ok()?.into_os_string().into_vec();
    Some((path, (address - bias) as u64))
}
