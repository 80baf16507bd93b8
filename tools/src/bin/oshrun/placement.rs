//! Which host each PE gets.

use std::collections::HashMap;

use anyhow::{Context, Result, ensure};

use crate::allocation;
use crate::binding::Topology;
use crate::cli::{Options, Part};
use crate::hosts::{Host, Hosts};
use crate::mapping::Unit;

/// No launcher could start more, and their list would take long to make.
const MOST_PES: usize = 1 << 24;

/// A job's hosts, in the order of their first PEs.
#[derive(Default)]
pub struct Placement {
    pub hosts: Vec<Host>,
    /// Each PE's host.
    pub of_pe: Vec<usize>,
    /// The number of PEs of each program.
    pub sizes: Vec<usize>,
    /// What a batch system has given the job, in its order.
    pub allocation: Option<Vec<Host>>,
}

#[derive(Clone, Copy, PartialEq)]
enum Order {
    /// As `mpirun` does: slots are filled, and PEs beyond them are shared out evenly.
    Fill,
    /// As Hydra does: PEs beyond the slots go round again.
    Repeat,
    /// One PE to each host in turn.
    Turns,
}

impl Placement {
    pub fn of(options: &Options) -> Result<Self> {
        let (parts, allocation) = (options.parts(), allocation::find()?);
        let (mut placement, mut index) = (Self::default(), HashMap::new());
        // A program that names no hosts goes on where the one before it has ended.
        for group in parts.chunk_by(|_, next| !names_hosts(next)) {
            let (hosts, order) = hosts_of(options, group[0], allocation.as_ref())?;
            let size = |part: &&Part| match (part.pes, group.len()) {
                (Some(pes), _) => Ok(pes.get() as usize),
                (None, 1) => Ok(hosts.iter().map(|host| host.slots).sum()),
                (None, _) => Err(anyhow::anyhow!(
                    "{} needs -n, since it shares its hosts",
                    part.command[0].display()
                )),
            };
            let sizes = group.iter().map(size).collect::<Result<Vec<usize>>>()?;
            let pes = sizes.iter().sum();
            ensure!(
                pes <= MOST_PES,
                "{pes} PEs are too many: the limit is {MOST_PES}"
            );
            let keys = Vec::from_iter(hosts.iter().map(Host::key));
            for at in place(&hosts, pes, order)? {
                let next = placement.hosts.len();
                let number = *index.entry(keys[at].clone()).or_insert(next);
                placement
                    .hosts
                    .extend((number == next).then(|| hosts[at].clone()));
                placement.of_pe.push(number);
            }
            placement.sizes.extend(sizes);
        }
        placement.allocation = allocation.map(Hosts::into_list);
        Ok(placement)
    }

    pub fn is_local(&self) -> bool {
        self.hosts.iter().all(Host::is_this_machine)
    }

    /// Runs of PEs with one host, as few as repeat to give them all.
    pub fn pattern(&self) -> Vec<(usize, usize)> {
        let runs = Vec::from_iter(
            self.of_pe
                .chunk_by(|a, b| a == b)
                .map(|run| (run[0], run.len())),
        );
        let round = &runs[..self.hosts.len()];
        let repeated = round
            .iter()
            .cycle()
            .flat_map(|&(host, pes)| std::iter::repeat_n(host, pes));
        match repeated.zip(&self.of_pe).all(|(a, b)| a == *b) {
            true => round.into(),
            false => runs,
        }
    }
}

fn names_hosts(part: &Part) -> bool {
    !part.host.is_empty()
        || !part.hosts.is_empty()
        || part.hostfile.is_some()
        || part.hydra_file.is_some()
}

/// Those that can have PEs. A hostfile chooses among an allocation's, and a list among either's.
fn hosts_of(
    options: &Options,
    part: &Part,
    allocation: Option<&Hosts>,
) -> Result<(Vec<Host>, Order)> {
    let mut hosts = allocation.map(|it| (it.clone(), "the batch system's allocation".to_owned()));
    if let Some(file) = part.hostfile.as_ref().or(part.hydra_file.as_ref()) {
        let chosen = Hosts::from_file(file)?
            .among(hosts)
            .with_context(|| file.display().to_string())?;
        hosts = Some((chosen, file.display().to_string()));
    }
    let lists = [&part.host[..], &part.hosts].concat();
    let hosts = match lists.is_empty() {
        true => hosts.map(|it| it.0),
        false => Some(Hosts::from_lists(&lists)?.among(hosts).context("--host")?),
    };
    let (binding, per_host) = (options.binding(), options.per_host());
    // Other hosts are taken to be like this one.
    let count = |unit| Topology::read(binding, 1).map(|it| it.count(unit));
    let mut hosts = match hosts {
        Some(hosts) => hosts.into_list(),
        None if part.pes.is_some() => vec![Host::this_machine(1)],
        None => vec![Host::this_machine(
            (count(Unit::Core)? / binding.map_by.cores.unwrap_or(1)).max(1),
        )],
    };
    hosts.retain(|host| host.slots > 0);
    ensure!(!hosts.is_empty(), "every host has slots=0");
    let per_unit = binding.map_by.per_unit.map(|each| {
        binding
            .map_by
            .unit
            .map_or(Ok(1), count)
            .map(|units| (each * units, false))
    });
    ensure!(
        per_host.is_none() || per_unit.is_none(),
        "-N and -ppn cannot be combined with --map-by ppr"
    );
    let each = per_host.or(per_unit.transpose()?);
    if let Some((each, repeats)) = each {
        for host in &mut hosts {
            ensure!(
                host.most.is_none_or(|most| each <= most),
                "{each} PEs exceed the max_slots of {}",
                host.name
            );
            (host.slots, host.most) = (each, if repeats { host.most } else { Some(each) });
        }
    }
    let order = match each {
        _ if binding.map_by.by_node => Order::Turns,
        Some((_, true)) => Order::Repeat,
        None if !part.hosts.is_empty() || part.hydra_file.is_some() => Order::Repeat,
        _ => Order::Fill,
    };
    Ok((hosts, order))
}

/// Each PE's host. There is at least one, and each has a slot.
fn place(hosts: &[Host], pes: usize, order: Order) -> Result<Vec<usize>> {
    let room = hosts.iter().try_fold(0, |sum, host| Some(sum + host.most?));
    if let Some(room) = room.filter(|&room| room < pes) {
        anyhow::bail!("{pes} PEs do not fit: max_slots, -N or ppr allow these hosts {room}");
    }
    let (mut placed, mut counts) = (Vec::with_capacity(pes), vec![0; hosts.len()]);
    // Goes round the hosts, giving each `step` at a time, until they have `limit` or all PEs have one.
    let mut deal = |step: fn(&Host) -> usize, limit: fn(&Host) -> usize| {
        let mut open = Vec::from_iter(0..hosts.len());
        while !open.is_empty() {
            open.retain(|&at| {
                let given = step(&hosts[at])
                    .min(limit(&hosts[at]) - counts[at])
                    .min(pes - placed.len());
                placed.extend(std::iter::repeat_n(at, given));
                counts[at] += given;
                given > 0
            });
        }
    };
    let (one, slots, most) = (
        |_: &Host| 1,
        |host: &Host| host.slots,
        |host: &Host| host.most.unwrap_or(usize::MAX),
    );
    match order {
        Order::Repeat => deal(slots, most),
        Order::Turns if pes <= hosts.iter().map(slots).sum() => deal(one, slots),
        Order::Turns => deal(one, most),
        Order::Fill => {
            deal(slots, slots);
            deal(one, most);
            placed.sort();
        }
    }
    Ok(placed)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn placed(hosts: &str, pes: usize, order: Order) -> Result<String> {
        let hosts = Hosts::from_lists(&[hosts.into()])?.into_list();
        Ok(place(&hosts, pes, order)?
            .iter()
            .map(|&at| &*hosts[at].name)
            .collect())
    }

    #[test]
    fn each_order_deals_as_its_launcher_does() {
        for (hosts, pes, order, expected) in [
            ("a:4,b:4", 5, Order::Fill, "aaaab"),
            ("a,b,c", 8, Order::Fill, "aaabbbcc"),
            ("a slots=1 max_slots=2,b", 6, Order::Fill, "aabbbb"),
            ("a:2,b", 5, Order::Repeat, "aabaa"),
            ("a:3,b,c:2", 6, Order::Turns, "abcaca"),
            ("a:3,b,c:2", 7, Order::Turns, "abcabca"),
        ] {
            assert_eq!(placed(hosts, pes, order).unwrap(), expected);
        }
        assert!(placed("a max_slots=2,b max_slots=1", 4, Order::Fill).is_err());
    }
}
