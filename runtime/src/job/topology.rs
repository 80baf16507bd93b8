//! Which of a node's PEs share a package, a NUMA domain or a last-level cache.

mod hwloc;
mod sys;

use std::env;

pub use self::hwloc::Machine;

/// A PE's package, NUMA domain and last-level cache. PEs with equal numbers at a level share it.
pub(crate) type Domains = [u32; 3];
/// For a PE whose CPUs are not all in one domain at this level, or at a wider one.
pub(crate) const SEVERAL: u32 = u32::MAX;

/// Runs of CPUs by the system's numbers, as (first, count).
pub(super) type Cpus = Vec<(usize, usize)>;

/// Up to this many PEs, a tree gains nothing from knowing where they are.
const FEW: usize = 8;

/// Whether this process's environment gives hwloc a topology.
pub(super) fn is_named() -> bool {
    let is_set = |name| env::var_os(name).is_some_and(|value| !value.is_empty());
    is_set("HWLOC_SYNTHETIC") || is_set("HWLOC_XMLFILE")
}

/// Loading a topology takes milliseconds. `all` is how many CPUs the PEs have between them.
pub(super) fn can_matter(pes: &[Cpus], all: usize) -> bool {
    let is_bound = |cpus: &&Cpus| cpus.iter().map(|run| run.1).sum::<usize>() < all;
    pes.iter().filter(is_bound).count() > FEW
}

/// For PEs that may run on these CPUs. `None` without hwloc.
pub(super) fn find(pes: &[Cpus]) -> Option<Vec<Domains>> {
    Machine::load().map(|machine| place(&machine, pes))
}

fn place(machine: &Machine, pes: &[Cpus]) -> Vec<Domains> {
    let place = |(rank, cpus): (usize, &Cpus)| {
        if !machine.is_this_system {
            return machine.pus[rank * machine.pus.len() / pes.len()].1;
        }
        let has = |cpu| {
            cpus.iter()
                .any(|&(first, n)| (first..first + n).contains(cpu))
        };
        let pus = machine.pus.iter().filter(|(cpu, _)| has(cpu));
        pus.map(|pu| pu.1).reduce(common).unwrap_or([SEVERAL; 3])
    };
    pes.iter().enumerate().map(place).collect()
}

fn common(mut a: Domains, b: Domains) -> Domains {
    let shared = a.iter().zip(b).take_while(|&(&a, b)| a == b).count();
    a[shared..].fill(SEVERAL);
    a
}

/// What `SHMEM_DEBUG` says of a PE's domains.
pub(super) fn describe(domains: Domains) -> String {
    let [package, numa, cache] = domains.map(|id| match id {
        SEVERAL => "several".into(),
        id => id.to_string(),
    });
    format!("package {package}, NUMA domain {numa}, cache {cache}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pe_has_the_domains_that_hold_all_its_cpus() {
        // Each NUMA domain is half of its package's cache, and CPU numbers alternate by package.
        let pus = (0..8).map(|pu| (pu % 4 * 2 + pu / 4, [pu / 4, pu / 2, pu / 4]));
        let machine = Machine {
            pus: pus.map(|(cpu, it)| (cpu, it.map(|id| id as u32))).collect(),
            cores: Vec::new(),
            is_this_system: true,
        };
        let cases = [
            (vec![(5, 1)], [1, 3, 1]),
            (vec![(0, 1), (2, 1)], [0, 0, 0]),
            (vec![(1, 1), (7, 1)], [1, SEVERAL, SEVERAL]),
            (vec![(0, 2)], [SEVERAL; 3]),
            (vec![(8, 1)], [SEVERAL; 3]),
        ];
        let (pes, expected): (Vec<_>, Vec<_>) = cases.into_iter().unzip();
        assert_eq!(place(&machine, &pes), expected);
    }

    #[test]
    fn it_matters_only_to_many_pes_that_are_bound() {
        let bound = |pes| Vec::from_iter((0..pes).map(|cpu| vec![(cpu, 1)]));
        assert!(!can_matter(&bound(8), 8));
        assert!(can_matter(&bound(9), 9));
        assert!(!can_matter(&vec![vec![(0, 64)]; 64], 64));
    }
}
