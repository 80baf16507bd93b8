//! Adds up the parts for the report. In a large job, neighbouring PEs count as one group.

use std::collections::{BTreeMap, BTreeSet};

use oxshmem::trace::part::{Activity, Traffic};

use crate::parts::Part;
use crate::symbols::Place;

const MAX_GROUPS: u32 = 32;

/// A routine, and where it is called.
pub type SiteName = (String, Place);

#[derive(Default)]
pub struct Cost {
    pub calls: u64,
    pub bytes: u64,
    pub time: u64,
    pub longest: u64,
}

/// Where the time of a group's PEs went.
#[derive(Clone, Default)]
pub struct Times {
    pub all: u64,
    pub by_activity: [u64; Activity::ALL.len()],
}

#[derive(Default)]
pub struct Totals {
    pub n_pes: u32,
    pub recorded_pes: u32,
    pub finalized_pes: u32,
    pub hosts: BTreeSet<String>,
    pub duration: u64,
    pub calls: u64,
    pub dropped_calls: u64,
    /// By the group that issued it, then by the target's.
    pub traffic: Vec<Vec<Traffic>>,
    pub times: Vec<Times>,
    /// By exponent, for each of [`Activity::SIZED`].
    pub sizes: BTreeMap<usize, [u64; 3]>,
    pub sites: BTreeMap<SiteName, Cost>,
    /// The PEs in each call that never returned.
    pub unfinished: BTreeMap<SiteName, BTreeSet<u32>>,
}

fn add(total: &mut u64, more: u64) {
    *total = total.saturating_add(more);
}

impl Totals {
    pub fn new(n_pes: u32) -> Self {
        let groups = n_pes.div_ceil(n_pes.div_ceil(MAX_GROUPS)) as usize;
        Self {
            n_pes,
            traffic: vec![vec![Traffic::default(); groups]; groups],
            times: vec![Times::default(); groups],
            ..Self::default()
        }
    }

    pub fn group_size(&self) -> usize {
        self.n_pes.div_ceil(MAX_GROUPS) as usize
    }

    pub fn group_name(&self, group: usize) -> String {
        let first = group * self.group_size();
        match (first + self.group_size()).min(self.n_pes as usize) - 1 {
            last if last == first => first.to_string(),
            last => format!("{first}–{last}"),
        }
    }

    pub fn add(&mut self, part: &Part) {
        let (pe, group_size) = (part.header.pe, self.group_size());
        let group = pe as usize / group_size;
        self.recorded_pes += 1;
        self.finalized_pes += u32::from(part.header.finished != 0);
        self.hosts.insert(part.host.clone());
        self.duration = self.duration.max(part.duration);
        add(&mut self.dropped_calls, part.header.dropped_calls);
        add(&mut self.times[group].all, part.duration);
        for (target, traffic) in part.traffic.iter().enumerate() {
            let total = &mut self.traffic[group][target / group_size];
            add(&mut total.calls, traffic.calls);
            add(&mut total.bytes, traffic.bytes);
        }
        for (kind, sizes) in part.sizes.iter().enumerate() {
            for (exponent, &calls) in sizes.iter().enumerate().filter(|it| *it.1 > 0) {
                add(&mut self.sizes.entry(exponent).or_default()[kind], calls);
            }
        }
        let name = |site: usize| {
            (
                part.sites[site].routine.clone(),
                part.sites[site].place.clone(),
            )
        };
        let sites = part.sites.iter().enumerate();
        for (index, site) in sites.filter(|(_, site)| site.counts.calls > 0) {
            let (cost, counts) = (self.sites.entry(name(index)).or_default(), site.counts);
            add(&mut cost.calls, counts.calls);
            add(&mut cost.bytes, counts.bytes);
            add(&mut cost.time, counts.time);
            cost.longest = cost.longest.max(counts.longest);
            add(&mut self.calls, counts.calls);
            let times = &mut self.times[group].by_activity;
            add(&mut times[site.activity as usize], counts.time);
        }
        for span in part.spans.iter().filter(|span| span.end == 0) {
            let pes = self.unfinished.entry(name(span.site as usize));
            pes.or_default().insert(pe);
        }
    }

    pub fn is_complete(&self) -> bool {
        self.finalized_pes == self.n_pes
    }

    /// What the reader has to know to judge the trace.
    pub fn caveats(&self) -> Vec<String> {
        let (pes, calls) = (self.n_pes, self.calls);
        let (missing, dropped) = (pes - self.recorded_pes, self.dropped_calls);
        let unfinalized = self.recorded_pes - self.finalized_pes;
        let caveats = [
            (unfinalized > 0).then(|| format!("{unfinalized} of {pes} PEs did not finalize")),
            (missing > 0).then(|| format!("the parts of {missing} of {pes} PEs are missing")),
            (dropped > 0).then(|| {
                format!(
                    "the timeline lacks the oldest {dropped} of {calls} calls \
                     (raise shmem_trace_size to keep more)"
                )
            }),
        ];
        caveats.into_iter().flatten().collect()
    }
}
