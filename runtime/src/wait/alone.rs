//! Whether a waiting thread has a CPU to itself, so that staying awake takes nothing from anyone.

use std::fs;
use std::sync::OnceLock;
use std::time::Duration;

use crate::base::os;
use crate::job::{Node, headroom};

/// The CPU time that a thread had used when it began to yield.
#[derive(Clone, Copy)]
pub(super) struct Usage(u64);

impl Usage {
    /// `None` if the node's PEs are known to share CPUs.
    pub fn begin(node: &Node) -> Option<Self> {
        (node.pes_per_cpu == 1).then(|| Self(os::now(libc::CLOCK_THREAD_CPUTIME_ID)))
    }

    /// A yield gives the CPU to whoever wants it, so a thread that kept most of it had no rival.
    pub fn shows_no_rival(self, waited: Duration, node: &Node) -> bool {
        static QUOTA: OnceLock<usize> = OnceLock::new();
        let used = Duration::from_nanos(os::now(libc::CLOCK_THREAD_CPUTIME_ID) - self.0);
        4 * used >= 3 * waited && *QUOTA.get_or_init(quota) >= node.pes.len()
    }
}

/// How many whole CPUs' time the cgroups allow. Beyond it, an idle CPU is not free.
fn quota() -> usize {
    let cpus = headroom::cgroup_directories().filter_map(|group| {
        let text = fs::read_to_string(group.join("cpu.max")).ok()?;
        let (time, period) = text.trim().split_once(' ')?;
        time.parse::<usize>()
            .ok()?
            .checked_div(period.parse().ok()?)
    });
    cpus.min().unwrap_or(usize::MAX)
}
