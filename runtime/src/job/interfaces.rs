//! Which of this host's network interfaces reach the job's other hosts.
//!
//! Hosts compare addresses, since their names may resolve to another network or not at all.

use std::collections::BTreeSet;
use std::ffi::CStr;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, UdpSocket};
use std::{io, ptr};

use oxshmem_framework::Job;

use super::launcher::Launcher;
use crate::base::{Error, Result, bail};

const ADDRESSES: &str = "addresses";
/// A PE compares itself with so many others, whatever the job's size.
const SAMPLES: u64 = 8;
/// A host with many containers has far more, and the launcher copies each to every node.
const MOST_PUBLISHED: usize = 32;

struct Address {
    interface: String,
    ip: IpAddr,
    prefix_len: u32,
}

/// Collective over the job. On one node it does nothing.
pub(crate) fn exchange_addresses(launcher: Launcher, job: Job) -> Result<()> {
    if job.node_pes == job.n_pes {
        return Ok(());
    }
    launcher.publish(ADDRESSES, &published(&own_addresses()?))?;
    launcher.fence()
}

/// Works once addresses have been exchanged.
pub(crate) fn interfaces(launcher: Launcher, job: Job) -> Result<Vec<String>> {
    let mut chosen = vec!["lo".into()];
    if job.node_pes < job.n_pes {
        let own = own_addresses()?;
        let hosts = other_hosts(launcher, job.n_pes, &published(&own))?;
        if !hosts.is_empty() {
            chosen = Vec::from_iter(choose(&own, &hosts).into_iter().map(String::from));
        }
    }
    Ok(chosen)
}

/// For a hub: the address of the first interface that is `wanted`, unless that is empty, and all.
pub(super) fn to_listen_on(wanted: &str) -> Result<(Option<IpAddr>, Vec<IpAddr>)> {
    let own = own_addresses()?;
    let all = own.iter().map(|it| (&*it.interface, it.ip));
    let all = Vec::from_iter(all.chain([("lo", Ipv4Addr::LOCALHOST.into())]));
    let list = wanted.trim_start_matches('^');
    let names = || list.trim_start_matches('=').split(',').map(str::trim);
    let fits = |interface: &str, name| {
        interface == name || !list.starts_with('=') && interface.starts_with(name)
    };
    let found = match wanted.starts_with('^') {
        _ if wanted.is_empty() => return Ok((None, published(&own))),
        true => all.iter().find(|it| !names().any(|name| fits(it.0, name))),
        false => names().find_map(|name| {
            all.iter()
                .filter(|it| fits(it.0, name))
                .min_by_key(|it| it.0 != name)
        }),
    };
    let Some(&(_, address)) = found else {
        let names = BTreeSet::from_iter(all.iter().map(|it| it.0));
        bail!(
            Argument,
            "shmem_join_interface is {wanted:?}, and the interfaces with an address are {names:?}"
        )
    };
    Ok((Some(address), published(&own)))
}

fn published(own: &[Address]) -> Vec<IpAddr> {
    own.iter().map(|it| it.ip).take(MOST_PUBLISHED).collect()
}

/// The addresses of a few other hosts, if there are any. Nodes can share a host's network.
fn other_hosts(launcher: Launcher, n_pes: u32, own: &[IpAddr]) -> Result<BTreeSet<Vec<IpAddr>>> {
    let last = u64::from(n_pes - 1);
    let samples = BTreeSet::from_iter((0..SAMPLES).map(|it| (it * last / (SAMPLES - 1)) as u32));
    let mut hosts = BTreeSet::new();
    let rest = (0..n_pes).filter(|pe| !samples.contains(pe));
    for (index, pe) in samples.iter().copied().chain(rest).enumerate() {
        if index >= samples.len() && !hosts.is_empty() {
            break;
        }
        let addresses: Vec<IpAddr> = launcher.lookup(pe, ADDRESSES)?;
        if addresses != own {
            hosts.insert(addresses);
        }
    }
    Ok(hosts)
}

/// Those that reach all the hosts, if any do: a peer may try any address that it is given.
fn choose<'a>(own: &'a [Address], hosts: &BTreeSet<Vec<IpAddr>>) -> BTreeSet<&'a str> {
    let each = Vec::from_iter(hosts.iter().map(|host| reaching(own, host)));
    let any = BTreeSet::from_iter(each.iter().flatten().copied());
    let mut all = any.clone();
    all.retain(|name| each.iter().all(|it| it.contains(name)));
    if all.is_empty() { any } else { all }
}

/// The interfaces on a subnet of the host's, or else the one that the kernel routes to it through.
fn reaching<'a>(own: &'a [Address], host: &[IpAddr]) -> BTreeSet<&'a str> {
    // An address that both have, such as a Docker bridge's, is on a network within each.
    let outer = || own.iter().filter(|it| !host.contains(&it.ip));
    let theirs = || host.iter().filter(|ip| own.iter().all(|it| it.ip != **ip));
    let is_on_link = |it: &&Address| theirs().any(|ip| common_bits(it.ip, *ip) >= it.prefix_len);
    let on_link = BTreeSet::from_iter(outer().filter(is_on_link).map(|it| &*it.interface));
    if !on_link.is_empty() {
        return on_link;
    }
    // A default route leads to any address, even a private one. The nearest is the likeliest.
    let routes = theirs().filter_map(|&ip| {
        let source = source_for(ip).ok()?;
        let address = outer().find(|it| it.ip == source)?;
        Some((ip.is_ipv4(), common_bits(source, ip), &*address.interface))
    });
    routes.max().map(|(.., name)| name).into_iter().collect()
}

fn common_bits(one: IpAddr, other: IpAddr) -> u32 {
    match (one, other) {
        (IpAddr::V4(one), IpAddr::V4(other)) => (one.to_bits() ^ other.to_bits()).leading_zeros(),
        (IpAddr::V6(one), IpAddr::V6(other)) => (one.to_bits() ^ other.to_bits()).leading_zeros(),
        _ => 0,
    }
}

/// Connecting a datagram socket looks up the route, and sends nothing.
fn source_for(ip: IpAddr) -> io::Result<IpAddr> {
    const DISCARD: u16 = 9;
    let any = match ip {
        IpAddr::V4(_) => IpAddr::from(Ipv4Addr::UNSPECIFIED),
        IpAddr::V6(_) => Ipv6Addr::UNSPECIFIED.into(),
    };
    let socket = UdpSocket::bind((any, 0))?;
    socket.connect((ip, DISCARD))?;
    Ok(socket.local_addr()?.ip())
}

/// Those of running interfaces that another host could use, IPv4 first.
fn own_addresses() -> Result<Vec<Address>> {
    let (mut first, mut addresses) = (ptr::null_mut(), Vec::new());
    // SAFETY: the list is the C library's, and is read before it is freed.
    unsafe {
        if libc::getifaddrs(&mut first) != 0 {
            let error = Error::failed(io::Error::last_os_error());
            return Err(error.context("cannot list this host's network addresses"));
        }
        for entry in std::iter::successors(first.as_ref(), |it| it.ifa_next.as_ref()) {
            let state = entry.ifa_flags as i32 & (libc::IFF_RUNNING | libc::IFF_LOOPBACK);
            let both = ip_of(entry.ifa_addr).zip(ip_of(entry.ifa_netmask));
            let Some((ip, mask)) = both.filter(|_| state == libc::IFF_RUNNING) else {
                continue;
            };
            let prefix_len = match (ip, mask) {
                (IpAddr::V6(ip), _) if ip.is_unicast_link_local() => continue,
                (_, IpAddr::V4(mask)) => mask.to_bits().leading_ones(),
                (_, IpAddr::V6(mask)) => mask.to_bits().leading_ones(),
            };
            // A further address may have a label, such as `eth0:1`.
            let label = CStr::from_ptr(entry.ifa_name).to_string_lossy();
            addresses.push(Address {
                interface: label.split(':').next().unwrap_or_default().into(),
                ip,
                prefix_len: prefix_len.max(1),
            });
        }
        libc::freeifaddrs(first);
    }
    addresses.sort_by_key(|it| it.ip.is_ipv6());
    Ok(addresses)
}

/// # Safety
/// `address` is null, or a whole address of its family.
unsafe fn ip_of(address: *const libc::sockaddr) -> Option<IpAddr> {
    // SAFETY: as the caller promises.
    unsafe {
        match address.as_ref()?.sa_family.into() {
            libc::AF_INET => {
                let ip = (*address.cast::<libc::sockaddr_in>()).sin_addr.s_addr;
                Some(ip.to_ne_bytes().into())
            }
            libc::AF_INET6 => Some(
                (*address.cast::<libc::sockaddr_in6>())
                    .sin6_addr
                    .s6_addr
                    .into(),
            ),
            _ => None,
        }
    }
}
