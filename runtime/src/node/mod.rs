//! The node: the PEs that can pass descriptors to each other, and so share memory.

mod headroom;
mod interfaces;
mod limits;
mod link;
mod mailbox;

use std::fs;
use std::os::unix::fs::MetadataExt;

use oxshmem_framework::{Error, Result};
use serde::{Deserialize, Serialize};

pub(crate) use self::headroom::{Cgroup, Neighbours, headroom, own_cgroups, total_memory};
pub(crate) use self::interfaces::{exchange_addresses, interfaces};
pub(crate) use self::limits::raise_soft_limits;
pub(crate) use self::link::{Invitation, Link, Listener};
pub(crate) use self::mailbox::{LARGEST_MESSAGE, Mailboxes};
use crate::launcher::Launcher;

pub(crate) struct Node {
    /// In ascending order.
    pub pes: Vec<u32>,
    /// This PE's position among them.
    pub index: usize,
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
            network_namespace: fs::metadata("/proc/self/ns/net").map_or(0, |file| file.ino()),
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

#[derive(Serialize, Deserialize)]
struct Card {
    identity: Identity,
    invitation: Invitation,
}

pub(crate) static PES: std::sync::OnceLock<Vec<u32>> = std::sync::OnceLock::new();

const CARD: &str = "node";

/// Finds this PE's node and connects to its other PEs. Collective over the job.
pub(crate) fn discover(launcher: Launcher) -> Result<(Node, Link)> {
    let own_pe = launcher.link.rank();
    // Who will be the node's first PE is not known yet, so each prepares to be.
    let (listener, invitation) = Listener::open()?;
    let identity = Identity::own();
    let own = Card {
        identity,
        invitation,
    };
    launcher.publish(CARD, &own)?;
    launcher.fence()?;

    let mut pes = Vec::new();
    let mut first_invitation = None;
    for pe in launcher.link.neighbours().map_err(Error::failed)? {
        let card: Card = launcher.lookup(pe, CARD)?;
        if card.identity == own.identity {
            first_invitation.get_or_insert(card.invitation);
            pes.push(pe);
        }
    }
    let (Ok(index), Some(invitation)) = (pes.binary_search(&own_pe), first_invitation) else {
        return Err(Error::failed(
            "the launcher does not list this PE on its own host",
        ));
    };
    let link = match index {
        0 => listener.admit(&invitation, pes.len()),
        _ => Link::join(&invitation, index, pes.len()),
    };
    let link = link.map_err(|error| error.context("cannot reach the other PEs of this node"))?;
    PES.get_or_init(|| pes.clone());
    Ok((Node { pes, index }, link))
}

pub(crate) fn host_name(launcher: Launcher, pe: u32) -> Result<String> {
    Ok(launcher.lookup::<Card>(pe, CARD)?.identity.host_name)
}

impl Node {
    pub fn index_of(&self, pe: u32) -> Option<usize> {
        self.pes.binary_search(&pe).ok()
    }
}

/// The CPUs that this process may run on.
pub(crate) fn allowed_cpus() -> Vec<u16> {
    use rustix::thread::{CpuSet, sched_getaffinity};
    let Ok(set) = sched_getaffinity(None) else {
        let count = std::thread::available_parallelism().map_or(1, usize::from);
        return (0..count as u16).collect();
    };
    let cpus = (0..CpuSet::MAX_CPU).filter(|&cpu| set.is_set(cpu));
    cpus.map(|cpu| cpu as u16).collect()
}
