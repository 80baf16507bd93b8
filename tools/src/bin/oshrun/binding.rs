//! Shares out the CPUs that `oshrun` was given among a node's PEs.

use std::{fs, thread};

use anyhow::{Context, Result, ensure};
use oxshmem::mca::Machine;
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};
use serde::{Deserialize, Serialize};

use crate::hosts::OWN_NAME;
use crate::mapping::{MapBy, Unit};
use crate::ranges::ranges;

/// Up to this many PEs, neither collectives nor the default binding need hwloc, which is slow to load.
const FEW: usize = 8;

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Binding {
    pub map_by: MapBy,
    pub bind_to: Option<Unit>,
    pub is_reported: bool,
}

/// A hardware thread's number in the system, and then that of each [`Unit`] that holds it.
type Cpu = [usize; 6];

/// The allowed CPUs, with neighbours adjacent.
pub struct Topology {
    cpus: Vec<Cpu>,
    /// False if they are made up, or not known.
    is_real: bool,
}

impl Topology {
    /// For binding `pes` PEs, or for counting its units.
    pub fn read(binding: Binding, pes: usize) -> Result<Self> {
        let allowed = sched_getaffinity(None);
        let is_asked = binding
            .map_by
            .unit
            .or(binding.bind_to)
            .is_some_and(|it| it != Unit::None)
            || binding.map_by.cores.is_some();
        // Where a sandbox refuses the default binding, the PEs run unbound.
        if is_asked {
            (allowed.and_then(|allowed| sched_setaffinity(None, &allowed)))
                .context("this system refuses to bind processes to CPUs, so leave out --bind-to and --map-by")?;
        }
        let Ok(allowed) = allowed else {
            let cores = thread::available_parallelism().map_or(1, usize::from);
            let cpus = (0..cores).map(|cpu| [cpu, cpu, 0, 0, 0, 0]).collect();
            return Ok(Self {
                cpus,
                is_real: false,
            });
        };
        if let Some(machine) = (is_asked || binding.is_reported || pes > FEW)
            .then(Machine::load)
            .flatten()
        {
            let each = machine.pus.iter().zip(&machine.cores);
            let cpus = each.map(|(&(cpu, [package, numa, cache]), &core)| {
                [
                    cpu,
                    core as usize,
                    cache as usize,
                    numa as usize,
                    package as usize,
                    0,
                ]
            });
            let is_real = machine.is_this_system;
            let cpus = Vec::from_iter(
                cpus.filter(|cpu| !is_real || cpu[0] < CpuSet::MAX_CPU && allowed.is_set(cpu[0])),
            );
            if !cpus.is_empty() {
                return Ok(Self { cpus, is_real });
            }
        }
        let units = [binding.map_by.unit, binding.bind_to];
        ensure!(
            !units.contains(&Some(Unit::Numa)) && !units.contains(&Some(Unit::L3cache)),
            "numa and l3cache need hwloc (Debian: libhwloc15), which cannot be loaded"
        );
        let cpus = (0..CpuSet::MAX_CPU)
            .filter(|cpu| allowed.is_set(*cpu))
            .map(|cpu| {
                let socket = first_number(cpu, "physical_package_id").unwrap_or(0);
                [
                    cpu,
                    first_number(cpu, "thread_siblings_list").unwrap_or(cpu),
                    socket,
                    socket,
                    socket,
                    0,
                ]
            });
        let mut cpus = Vec::from_iter(cpus);
        cpus.sort_by_key(|cpu| (cpu[Unit::Socket as usize], cpu[Unit::Core as usize]));
        Ok(Self {
            cpus,
            is_real: true,
        })
    }

    pub fn count(&self, unit: Unit) -> usize {
        split(&self.cpus, unit).len()
    }

    /// The CPUs of the PE of this rank among the node's `pes`.
    fn place(
        &self,
        Binding {
            map_by, bind_to, ..
        }: Binding,
        rank: usize,
        pes: usize,
    ) -> Result<Vec<Cpu>> {
        let all = &self.cpus[..];
        // With cores for each PE, `core` says only that they follow each other.
        let unit = map_by
            .unit
            .filter(|&it| map_by.cores.is_none() || it > Unit::Core);
        let units = split(all, unit.unwrap_or(Unit::None));
        let (home, nth) = match map_by.per_unit.filter(|_| unit.is_some()) {
            Some(each) => (units[rank / each % units.len()], rank % each),
            None => (units[rank % units.len()], rank / units.len()),
        };
        if let Some(each) = map_by.cores.filter(|_| bind_to != Some(Unit::None)) {
            let threads = [map_by.unit, bind_to].contains(&Some(Unit::Hwthread));
            let cores = split(home, if threads { Unit::Hwthread } else { Unit::Core });
            let own = cores.get(nth * each..(nth + 1) * each).with_context(|| {
                format!(
                    "PE={each} needs more cores than the node can give {pes} PEs: it has {}",
                    self.count(Unit::Core)
                )
            })?;
            return Ok(own.concat());
        }
        let cores = split(all, Unit::Core);
        Ok(match (unit, bind_to.or(unit)) {
            (Some(unit), Some(wider)) if wider >= unit => {
                let holds = |cpu: &&Cpu| cpu[wider as usize] == home[0][wider as usize];
                all.iter().filter(holds).copied().collect()
            }
            (None, None) if pes <= cores.len() => {
                cores[rank * cores.len() / pes..(rank + 1) * cores.len() / pes].concat()
            }
            // Every core gets one PE before any gets a second.
            (None, None | Some(Unit::Hwthread)) => {
                let most = cores.iter().map(|core| core.len()).max().unwrap_or(0);
                let threads =
                    (0..most).flat_map(|nth| cores.iter().filter_map(move |core| core.get(nth)));
                Vec::from_iter(threads.copied().nth(rank % all.len()))
            }
            (_, narrower) => {
                let parts = split(home, narrower.unwrap_or(Unit::None));
                parts[nth % parts.len()].to_vec()
            }
        })
    }

    /// What to bind PE `pe` to, which has this rank among the node's `pes`.
    pub fn cpus_of(
        &self,
        binding: Binding,
        pe: usize,
        (rank, pes): (usize, usize),
    ) -> Result<Option<CpuSet>> {
        let (place, mut set) = (self.place(binding, rank, pes)?, CpuSet::new());
        if binding.is_reported {
            let [cpus, cores, _, numa, sockets, _] =
                std::array::from_fn(|level| ranges(place.iter().map(|cpu: &Cpu| cpu[level])));
            let host = &*OWN_NAME;
            crate::say(&format!(
                "oshrun: PE {pe} on {host} has CPUs {cpus} (cores {cores}; NUMA domains {numa}; sockets {sockets})"
            ));
        }
        place
            .iter()
            .filter(|_| self.is_real)
            .for_each(|cpu| set.set(cpu[0]));
        Ok((self.is_real && place.len() < self.cpus.len()).then_some(set))
    }
}

fn split(cpus: &[Cpu], unit: Unit) -> Vec<&[Cpu]> {
    cpus.chunk_by(|a, b| a[unit as usize] == b[unit as usize])
        .collect()
}

/// The number that one of a CPU's topology files starts with. Containers may hide these files.
fn first_number(cpu: usize, file: &str) -> Option<usize> {
    let text = fs::read_to_string(format!("/sys/devices/system/cpu/cpu{cpu}/topology/{file}"));
    text.ok()?
        .split(|c: char| !c.is_ascii_digit())
        .next()?
        .parse()
        .ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// On two sockets of two cores of two threads.
    fn places(bind_to: Option<Unit>, pes: usize) -> Vec<Vec<usize>> {
        let cpus = [0, 4, 2, 6, 1, 5, 3, 7].map(|cpu| [cpu, cpu % 4, cpu % 2, cpu % 2, cpu % 2, 0]);
        let (machine, binding) = (
            Topology {
                cpus: cpus.into(),
                is_real: true,
            },
            Binding {
                bind_to,
                ..Binding::default()
            },
        );
        let place = |rank| {
            Vec::from_iter(
                machine
                    .place(binding, rank, pes)
                    .unwrap()
                    .iter()
                    .map(|cpu| cpu[0]),
            )
        };
        (0..pes).map(place).collect()
    }

    #[test]
    fn few_pes_share_out_whole_cores() {
        assert_eq!(places(None, 2), [[0, 4, 2, 6], [1, 5, 3, 7]]);
        assert_eq!(places(None, 3), [&[0, 4][..], &[2, 6], &[1, 5, 3, 7]]);
    }

    #[test]
    fn many_pes_fill_the_cores_before_their_second_threads() {
        assert_eq!(
            places(None, 9),
            [[0], [2], [1], [3], [4], [6], [5], [7], [0]]
        );
    }

    #[test]
    fn a_named_unit_is_used_whatever_the_number_of_pes() {
        assert_eq!(places(Some(Unit::Core), 1)[0], [0, 4]);
        assert_eq!(places(Some(Unit::Hwthread), 1)[0], [0]);
        assert_eq!(places(Some(Unit::Socket), 8)[1], [1, 5, 3, 7]);
        assert_eq!(places(Some(Unit::None), 8)[1].len(), 8);
    }
}
