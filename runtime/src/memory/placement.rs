//! Has a heap's pages come from its owner's NUMA domain, whoever touches them first.
//!
//! A policy on a mapping of a memory file belongs to the file, and so holds for every process.

use std::ffi::{c_int, c_uint, c_ulong};
use std::{fs, ptr};

use rustix::thread::{CpuSet, sched_getaffinity};

use super::segment::Segment;

/// A bit for each domain that a kernel can have.
type Mask = [c_ulong; 16];
/// The system calls take one more than the number of bits.
const MAX_NODE: c_ulong = 8 * size_of::<Mask>() as c_ulong + 1;
const MPOL_F_MEMS_ALLOWED: c_ulong = 4;

/// Gives `heap` the policy that the user gave this thread. With none, it prefers the domain that has
/// all the thread's CPUs, if one does. A refusal costs only speed.
pub(super) fn place(heap: &Segment) {
    let policy = own_policy(0).and_then(|(mode, mask)| match mode {
        libc::MPOL_DEFAULT => Some((libc::MPOL_PREFERRED, own_domain()?)),
        _ => Some((mode, mask)),
    });
    if let Some((mode, mask)) = policy {
        let (start, len, mask) = (heap.address(), heap.len(), mask.as_ptr());
        // SAFETY: it reads one mask, and without flags it moves no page.
        unsafe { libc::syscall(libc::SYS_mbind, start, len, mode, mask, MAX_NODE, 0) };
    }
}

fn own_policy(flags: c_ulong) -> Option<(c_int, Mask)> {
    let (mut mode, mut mask) = (0, Mask::default());
    let (call, bits, anywhere) = (libc::SYS_get_mempolicy, mask.as_mut_ptr(), 0usize);
    // SAFETY: it stores one `int` and one mask.
    let status = unsafe { libc::syscall(call, &raw mut mode, bits, MAX_NODE, anywhere, flags) };
    (status == 0).then_some((mode, mask))
}

fn own_domain() -> Option<Mask> {
    let (_, allowed) = own_policy(MPOL_F_MEMS_ALLOWED)?;
    if allowed.iter().map(|word| word.count_ones()).sum::<u32>() == 1 {
        return Some(allowed);
    }
    let (mut domain, unwanted): (c_uint, _) = (0, ptr::null_mut::<c_uint>());
    // SAFETY: it stores one `unsigned`.
    unsafe { libc::syscall(libc::SYS_getcpu, unwanted, &raw mut domain, unwanted) };
    let list = fs::read_to_string(format!("/sys/devices/system/node/node{domain}/cpulist")).ok()?;
    let mut mask = Mask::default();
    *mask.get_mut((domain / c_ulong::BITS) as usize)? = 1 << (domain % c_ulong::BITS);
    has_all(&list, &sched_getaffinity(None).ok()?).then_some(mask)
}

/// `list` is like `0-3,8`.
fn has_all(list: &str, cpus: &CpuSet) -> bool {
    let runs = Vec::from_iter(list.trim().split(',').filter_map(|run| {
        let (first, last) = run.split_once('-').unwrap_or((run, run));
        Some(first.parse().ok()?..=last.parse().ok()?)
    }));
    let mut cpus = (0..CpuSet::MAX_CPU).filter(|&cpu| cpus.is_set(cpu));
    cpus.all(|cpu| runs.iter().any(|run| run.contains(&cpu)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_domain_is_a_pes_own_only_if_it_has_all_its_cpus() {
        let has = |list, cpus: &[usize]| {
            let mut set = CpuSet::new();
            cpus.iter().for_each(|&cpu| set.set(cpu));
            has_all(list, &set)
        };
        assert!(has("0-15,64-79,90\n", &[0, 15, 64, 90]));
        assert!(!has("0-15,64-79,90\n", &[15, 16]));
        assert!(!has("\n", &[0]));
    }
}
