//! Reads the PEs' parts and puts them on one clock. A PE may have been killed in any write.

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use bytemuck::{Pod, Zeroable, bytes_of_mut, pod_read_unaligned};
use oxshmem::trace::part::{self, Activity, Header, Site, Span, Summary, Text, Traffic};

use crate::symbols::{Place, Symbols};

pub struct Parts {
    pub n_pes: u32,
    directory: PathBuf,
    /// Every file that is named like a part, those of earlier jobs too.
    files: Vec<PathBuf>,
    by_pe: BTreeMap<u32, (Header, PathBuf)>,
}

/// Times are nanoseconds from the start of the trace.
pub struct Part {
    pub header: Header,
    pub host: String,
    /// From the PE's start to its finalization, or to the last thing recorded.
    pub duration: u64,
    pub sizes: [[u64; 64]; 3],
    pub sites: Vec<NamedSite>,
    pub traffic: Vec<Traffic>,
    /// Oldest first.
    pub spans: Vec<Span>,
}

pub struct NamedSite {
    pub routine: String,
    pub activity: Activity,
    pub place: Place,
    pub counts: Site,
}

impl Parts {
    pub fn find(directory: &Path) -> Result<Self> {
        let name = directory.display();
        let entries = fs::read_dir(directory).with_context(|| {
            format!("cannot read {name}, which a job leaves only if its trace is not merged")
        })?;
        let is_part = |name: &OsStr| name.as_bytes().starts_with(part::PREFIX.as_bytes());
        let entries = entries.flatten().filter(|it| is_part(&it.file_name()));
        let files = Vec::from_iter(entries.map(|entry| entry.path()));
        let mut found = Vec::from_iter(files.iter().filter_map(|path| header_of(path)));
        // Of a part and its copy, the longer comes last and is kept.
        found.sort_by_key(|(header, _, len)| (header.job, *len));
        let Some(&(newest, ..)) = found.last() else {
            bail!("{name} holds no part that this release of oxshmem wrote");
        };
        found.retain(|(header, ..)| (header.job, header.n_pes) == (newest.job, newest.n_pes));
        let by_pe = found.into_iter().map(|(it, path, _)| (it.pe, (it, path)));
        Ok(Self {
            n_pes: newest.n_pes,
            directory: directory.into(),
            by_pe: by_pe.collect(),
            files,
        })
    }

    pub fn read(&self, symbols: &mut Symbols) -> impl Iterator<Item = Result<Part>> {
        let headers = || self.by_pe.values().map(|(header, _)| header);
        // Hosts' clocks are matched at the last barrier if all got there, and else by wall clock.
        let have_met = headers().all(|header| header.finished != 0);
        let shift = move |header: &Header| match have_met {
            true => -i128::from(header.finished),
            false => i128::from(header.began_by_wall_clock) - i128::from(header.began),
        };
        let origin = headers().map(|it| i128::from(it.began) + shift(it)).min();
        let origin = origin.unwrap_or_default();
        let mut shifts = HashMap::new();
        self.by_pe.values().map(move |(header, path)| {
            let bytes = fs::read(path).with_context(|| path.display().to_string())?;
            let mut part = Part::parse(*header, &bytes, symbols);
            let shift = *shifts.entry(part.host.clone()).or_insert(shift(header));
            let shifted = |time| (i128::from(time) + shift - origin).max(1) as u64;
            for span in &mut part.spans {
                span.start = shifted(span.start);
                span.end = if span.end == 0 { 0 } else { shifted(span.end) };
            }
            Ok(part)
        })
    }

    pub fn remove(self) {
        for file in self.files {
            let _ = fs::remove_file(file);
        }
        let _ = fs::remove_dir(self.directory);
    }
}

fn header_of(path: &Path) -> Option<(Header, PathBuf, u64)> {
    let (mut file, mut header) = (File::open(path).ok()?, Header::zeroed());
    file.read_exact(bytes_of_mut(&mut header)).ok()?;
    let len = file.metadata().ok()?.len();
    let is_whole = len >= part::spans_offset(header.n_pes) as u64 && header.capacity > 0;
    let is_valid = header.magic == part::MAGIC && header.pe < header.n_pes && is_whole;
    is_valid.then(|| (header, path.into(), len))
}

fn records<T: Pod>(bytes: &[u8]) -> impl Iterator<Item = T> {
    bytes.chunks_exact(size_of::<T>()).map(pod_read_unaligned)
}

impl Part {
    fn parse(header: Header, bytes: &[u8], symbols: &mut Symbols) -> Self {
        let (fixed, ring) = bytes.split_at(part::spans_offset(header.n_pes).min(bytes.len()));
        let (summary, traffic) = fixed.split_at(size_of::<Summary>().min(fixed.len()));
        let summary = records(summary).next().unwrap_or_else(Summary::zeroed);
        let text = |Text { start, len }| {
            let range = start as usize..start as usize + len as usize;
            OsStr::from_bytes(summary.text.get(range).unwrap_or_default())
        };
        let stack = |first| {
            let caller = |site: &&Site| {
                summary
                    .sites
                    .get(site.caller as usize)
                    .filter(|_| site.caller != 0)
            };
            // A damaged part may have a loop.
            let sites = std::iter::successors(Some(first), caller).take(8);
            sites.map(|site| (Path::new(text(site.object)), site.address))
        };
        let sites = summary.sites.iter().take(header.sites as usize);
        let sites = Vec::from_iter(sites.map(|site| NamedSite {
            routine: text(site.routine).display().to_string(),
            activity: Activity::ALL[site.activity as usize % Activity::ALL.len()],
            place: symbols.place(stack(site)),
            counts: *site,
        }));
        let kept = header.spans.min(header.capacity) as usize;
        let mut spans: Vec<Span> = records(ring).take(kept).collect();
        let oldest = (header.spans % header.capacity) as usize;
        let oldest = oldest.min(spans.len());
        spans.rotate_left(oldest);
        spans.retain(|span| (span.site as usize) < sites.len() && span.calls > 0);
        let last = spans.iter().map(|span| span.start.max(span.end)).max();
        let last = header.finished.max(last.unwrap_or(0));
        Self {
            header,
            host: text(header.host).display().to_string(),
            duration: last.saturating_sub(header.began),
            sizes: summary.sizes,
            sites,
            traffic: records(traffic).collect(),
            spans,
        }
    }
}

impl NamedSite {
    pub fn category(&self) -> &'static str {
        match self.activity {
            Activity::Put => "put",
            Activity::Get => "get",
            Activity::Atomic => "atomic",
            Activity::Ordering => "ordering",
            Activity::Test => "test",
            Activity::Wait => "wait",
            Activity::Lock => "lock",
            Activity::Barrier => "barrier",
            Activity::Collective => "collective",
            Activity::Management => "management",
        }
    }
}
