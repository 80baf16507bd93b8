//! Shares out the CPUs that `oshrun` was given.

use std::collections::BTreeMap;
use std::{fs, thread};

use anyhow::{Context, Result};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

/// The unit that each PE is bound to.
#[derive(Clone, Copy, clap::ValueEnum)]
pub enum BindTo {
    Core,
    Hwthread,
    #[value(alias = "package")]
    Socket,
    None,
}

/// Only a binding that was asked for has to work. Where a sandbox refuses the default one, the PEs
/// run unbound.
pub fn ensure_possible(unit: Option<BindTo>) -> Result<()> {
    if matches!(unit, None | Some(BindTo::None)) {
        return Ok(());
    }
    sched_getaffinity(None)
        .and_then(|allowed| sched_setaffinity(None, &allowed))
        .context("this system refuses to bind processes to CPUs, so leave out --bind-to")
}

/// The allowed CPUs by socket, then by core.
pub struct Topology(Vec<Vec<Vec<usize>>>);

impl Topology {
    pub fn read() -> Self {
        let Ok(allowed) = sched_getaffinity(None) else {
            // So many cores, of which no CPU is known.
            let cores = thread::available_parallelism().map_or(1, usize::from);
            return Self(vec![vec![Vec::new(); cores]]);
        };
        let mut sockets = BTreeMap::<usize, BTreeMap<usize, Vec<usize>>>::new();
        for cpu in (0..CpuSet::MAX_CPU).filter(|cpu| allowed.is_set(*cpu)) {
            let socket = first_number(cpu, "physical_package_id").unwrap_or(0);
            let core = first_number(cpu, "thread_siblings_list").unwrap_or(cpu);
            sockets
                .entry(socket)
                .or_default()
                .entry(core)
                .or_default()
                .push(cpu);
        }
        let sockets = sockets
            .into_values()
            .map(|cores| cores.into_values().collect());
        Self(sockets.collect())
    }

    pub fn cores(&self) -> Vec<Vec<usize>> {
        self.0.concat()
    }

    /// Sets of CPUs that the PEs take in turn. With none, the PEs are not bound.
    pub fn places(&self, unit: Option<BindTo>, pes: usize) -> Vec<Vec<usize>> {
        let cores = self.cores();
        match unit {
            _ if cores.iter().all(Vec::is_empty) => Vec::new(),
            Some(BindTo::None) => Vec::new(),
            Some(BindTo::Socket) => self.0.iter().map(|cores| cores.concat()).collect(),
            Some(BindTo::Core) => cores,
            None if pes <= cores.len() => {
                let start = |pe| pe * cores.len() / pes;
                (0..pes)
                    .map(|pe| cores[start(pe)..start(pe + 1)].concat())
                    .collect()
            }
            // Every core gets one PE before any gets a second.
            Some(BindTo::Hwthread) | None => {
                let threads = cores.iter().map(Vec::len).max().unwrap_or(0);
                (0..threads)
                    .flat_map(|nth| cores.iter().filter_map(move |core| core.get(nth)))
                    .map(|cpu| vec![*cpu])
                    .collect()
            }
        }
    }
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

    fn two_sockets_of_two_cores_of_two_threads() -> Topology {
        Topology(vec![
            vec![vec![0, 4], vec![2, 6]],
            vec![vec![1, 5], vec![3, 7]],
        ])
    }

    #[test]
    fn few_pes_share_out_whole_cores() {
        let machine = two_sockets_of_two_cores_of_two_threads();
        assert_eq!(machine.places(None, 2), [[0, 4, 2, 6], [1, 5, 3, 7]]);
        assert_eq!(
            machine.places(None, 3),
            [&[0, 4][..], &[2, 6], &[1, 5, 3, 7]]
        );
    }

    #[test]
    fn many_pes_fill_the_cores_before_their_second_threads() {
        let places = two_sockets_of_two_cores_of_two_threads().places(None, 5);
        assert_eq!(places, [[0], [2], [1], [3], [4], [6], [5], [7]]);
    }

    #[test]
    fn a_named_unit_is_used_whatever_the_number_of_pes() {
        let machine = two_sockets_of_two_cores_of_two_threads();
        assert_eq!(machine.places(Some(BindTo::Core), 1)[0], [0, 4]);
        assert_eq!(machine.places(Some(BindTo::Hwthread), 1)[0], [0]);
        assert_eq!(machine.places(Some(BindTo::Socket), 8)[1], [1, 5, 3, 7]);
        assert!(machine.places(Some(BindTo::None), 8).is_empty());
    }
}
