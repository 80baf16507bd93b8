//! The node: the PEs that can pass descriptors to each other, and so share memory.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::launcher::Launcher;
use super::link::{Invitation, Link, Listener};
use super::topology::{self, Cpus, Domains};
use crate::base::{Result, bail};

#[derive(Clone)]
pub(crate) struct Node {
    /// In ascending order.
    pub pes: Arc<[u32]>,
    /// This PE's place among them.
    pub rank: usize,
    /// Rounded up.
    pub pes_per_cpu: u32,
    /// By rank, and the same on all. All zeros where the topology is unknown or cannot matter.
    pub domains: Vec<Domains>,
}

/// PEs are on one node if all of this is equal.
#[derive(Serialize, Deserialize, PartialEq)]
struct Identity {
    host_name: String,
    boot: String,
    /// Abstract sockets are not visible outside it.
    network_namespace: u64,
    user: u32,
}

impl Identity {
    fn own() -> Self {
        let system = rustix::system::uname();
        Self {
            host_name: system.nodename().to_string_lossy().into_owned(),
            boot: fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default(),
            // `self` has no namespaces once the main thread has ended.
            network_namespace: fs::metadata("/proc/thread-self/ns/net")
                .map_or(0, |file| file.ino()),
            user: outer_user(),
        }
    }
}

/// This process's user outside its user namespace. Inside, every container's may be root.
fn outer_user() -> u32 {
    let inner = rustix::process::geteuid().as_raw();
    let map = fs::read_to_string("/proc/self/uid_map").unwrap_or_default();
    let outer = map.lines().find_map(|line| {
        let mut numbers = line.split_whitespace().map(|word| word.parse::<u32>().ok());
        let [first, first_outer, count] = [numbers.next()??, numbers.next()??, numbers.next()??];
        let offset = inner.checked_sub(first).filter(|&offset| offset < count)?;
        first_outer.checked_add(offset)
    });
    outer.unwrap_or(inner)
}

/// What a PE tells the others of its place.
#[derive(Serialize, Deserialize)]
struct Whereabouts {
    identity: Identity,
    invitation: Invitation,
    /// Those that it may run on.
    cpus: Cpus,
    names_topology: bool,
}

const KEY: &str = "node";

/// Finds this PE's node and connects to its other PEs. Collective over the job.
pub(super) fn discover(launcher: Launcher) -> Result<(Node, Link)> {
    // Who will be the node's first PE is not known yet, so each prepares to be.
    let (listener, invitation) = Listener::open()?;
    let own = Whereabouts {
        identity: Identity::own(),
        invitation,
        cpus: allowed_cpus(),
        names_topology: topology::is_named(),
    };
    launcher.publish(KEY, &own)?;
    launcher.fence()?;

    let (mut pes, mut cpus, mut first) = (Vec::new(), Vec::new(), None);
    for pe in launcher
        .link
        .neighbours()
        .map_err(crate::base::Error::failed)?
    {
        let other: Whereabouts = launcher.lookup(pe, KEY)?;
        if other.identity == own.identity {
            first.get_or_insert((other.invitation, other.names_topology));
            cpus.push(other.cpus);
            pes.push(pe);
        }
    }
    let found = pes.binary_search(&launcher.link.rank());
    let (Ok(rank), Some((invitation, names_topology))) = (found, first) else {
        bail!("the launcher does not list this PE on its own host");
    };
    let link = match rank {
        0 => listener.admit(&invitation, pes.len()),
        _ => Link::join(&invitation, rank, pes.len()),
    };
    let link = link.map_err(|error| error.context("cannot reach the other PEs of this node"))?;
    let runs = BTreeSet::from_iter(cpus.iter().flatten());
    let all = BTreeSet::from_iter(runs.iter().flat_map(|&&(first, n)| first..first + n)).len();
    let domains = match names_topology || topology::can_matter(&cpus, all) {
        true => link.broadcast(|| topology::find(&cpus))?,
        false => None,
    };
    let node = Node {
        pes_per_cpu: pes.len().div_ceil(all.max(1)) as u32,
        domains: domains.unwrap_or_else(|| vec![[0; 3]; pes.len()]),
        pes: pes.into(),
        rank,
    };
    Ok((node, link))
}

pub(super) fn host_name(launcher: Launcher, pe: u32) -> Result<String> {
    Ok(launcher.lookup::<Whereabouts>(pe, KEY)?.identity.host_name)
}

impl Node {
    #[inline]
    pub fn rank_of(&self, pe: u32) -> Option<usize> {
        // Most launchers give a node a run of PEs.
        let guess = pe.wrapping_sub(*self.pes.first()?) as usize;
        match self.pes.get(guess) {
            Some(&found) if found == pe => Some(guess),
            _ => self.pes.binary_search(&pe).ok(),
        }
    }
}

fn allowed_cpus() -> Cpus {
    use rustix::thread::{CpuSet, sched_getaffinity};
    let Ok(set) = sched_getaffinity(None) else {
        return vec![(
            0,
            std::thread::available_parallelism().map_or(1, usize::from),
        )];
    };
    let cpus = Vec::from_iter((0..CpuSet::MAX_CPU).filter(|&cpu| set.is_set(cpu)));
    let runs = cpus.chunk_by(|a, b| a + 1 == *b);
    runs.map(|run| (run[0], run.len())).collect()
}
