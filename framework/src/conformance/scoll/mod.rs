//! The checks of a maker of collectives.
//!
//! Each is a list of calls. Whichever it is, members have to take or decline a call alike, and all
//! bytes in and around the operands have to be as the reference leaves them.

mod case;
mod group;
mod reductions;
mod reference;
mod run;

use std::sync::Arc;

use self::case::Case;
use self::group::Team;
use self::reductions::{CUSTOM, EVERY, FLOAT_SUMS, SUM};
use self::run::Opened;
use super::host::Launcher;
use super::job::in_parallel;
use super::{Check, Kit, checks};
use crate::{Operation, Reduction, Residence, Result, SHORT_BYTES, Scoll};

pub const CHECKS: &[Check<dyn Scoll>] = checks! {
    on_each_group:
        barrier_holds_members_back, broadcasts_arrive, gathers_arrive, exchanges_arrive,
        reductions_combine, scans_add_up, each_type_and_operator_combines, members_get_the_same_bits,
        operands_are_touched_only_in_the_call, unknown_calls_are_declined;
    on_a_transient_group: transient_counters_end_as_zeros;
    on_all_groups_at_once: groups_work_at_once;
};

/// By PE.
const NODES: [u32; 8] = [0, 0, 0, 0, 0, 1, 1, 2];

/// Each group's PEs, and whether it is transient.
const GROUPS: [(&[u32], bool); 7] = [
    (&[7], false),
    (&[6, 5], false),
    (&[4, 3, 2, 1, 0], false),
    // Uneven nodes, round-robin ones, and one member on each.
    (&[0, 1, 2, 5, 6, 7], false),
    (&[1, 5, 2, 6, 3], false),
    (&[7, 5, 0], false),
    (&[0, 1, 5], true),
];

/// Of a block, in bytes: around what is short, and beyond a ring buffer.
const LENGTHS: [usize; 6] = [1, 8, SHORT_BYTES, SHORT_BYTES + 1, 1003, 40_001];
/// Enough for a component to cut into pieces.
const LONG: usize = 300_007;

type Cases = fn() -> Vec<Case>;

/// Gives `run` the groups, and skips the check unless that says that a call has been checked.
fn in_a_job(
    kit: &Kit<dyn Scoll>,
    run: impl FnOnce(&[Arc<Team>], &[Arc<dyn Scoll>]) -> Result<Vec<bool>>,
) -> Result<()> {
    let launcher = Launcher::on_nodes(kit, NODES.into(), true);
    let scolls: [_; NODES.len()] = launcher.start(kit, |scoll| scoll.start())?;
    let teams = GROUPS.map(|(pes, is_transient)| Team::new(&launcher, pes, is_transient));
    launcher.needs(run(&teams, &scolls)?.contains(&true), "these calls")
}

fn on_each_group(kit: &Kit<dyn Scoll>, cases: Cases) -> Result<()> {
    in_a_job(kit, |teams, scolls| {
        let run = |team| Opened::new(team, scolls)?.run(&cases());
        teams.iter().map(run).collect()
    })
}

fn on_a_transient_group(kit: &Kit<dyn Scoll>, cases: Cases) -> Result<()> {
    in_a_job(kit, |teams, scolls| {
        let run = |team| Opened::new(team, scolls)?.run(&cases());
        teams.iter().filter(|it| it.is_transient).map(run).collect()
    })
}

fn on_all_groups_at_once(kit: &Kit<dyn Scoll>, cases: Cases) -> Result<()> {
    in_a_job(kit, |teams, scolls| {
        let count = teams.len() as u32;
        let opened = in_parallel(count, |n| Opened::new(&teams[n as usize], scolls))?;
        in_parallel(count, |n| opened[n as usize].run(&cases()))
    })
}

/// Each of `cases` as it is, and as `change` makes it.
fn and(cases: Vec<Case>, change: impl Fn(&mut Case)) -> Vec<Case> {
    let pair = |case: Case| [case, case.with(&change)];
    cases.into_iter().flat_map(pair).collect()
}

/// At each length, and in each sort of host memory that the operation can have.
fn of_each_length(operation: Operation, reduction: Reduction) -> Vec<Case> {
    let case = |len| Case::new(Some(operation), len, reduction);
    let mut cases = Vec::from(LENGTHS.map(case));
    cases.extend([8, 1003].map(|len| case(len).with(|it| it.residence = Residence::UNMAPPED)));
    if reference::may_be_private(operation) {
        cases.extend(
            [1, SHORT_BYTES].map(|len| case(len).with(|it| it.residence = Residence::PRIVATE)),
        );
        cases.push(case(LONG));
    }
    cases
}

/// A barrier and each operation, short and long.
fn one_of_each() -> Vec<Case> {
    let operations = (0..=Operation::EXCLUSIVE_SCAN.0).map(|it| Some(Operation(it)));
    let cases = operations.chain([None]).map(|it| Case::new(it, 8, SUM));
    and(cases.collect(), |it| it.count = 5003)
}

fn with_each_member_late(cases: Vec<Case>) -> Vec<Case> {
    let ranks = GROUPS.iter().map(|it| it.0.len() as u32).max();
    let late =
        |case: Case| (0..ranks.unwrap_or(0)).map(move |rank| case.with(|it| it.late = Some(rank)));
    cases.into_iter().flat_map(late).collect()
}

fn barrier_holds_members_back() -> Vec<Case> {
    let barrier = Case::new(None, 0, Reduction::NONE);
    [with_each_member_late(vec![barrier]), vec![barrier; 20]].concat()
}

fn broadcasts_arrive() -> Vec<Case> {
    let cases = of_each_length(Operation::BROADCAST, Reduction::NONE);
    // More in a row than the ring buffer holds.
    let in_a_row = vec![Case::new(Some(Operation::BROADCAST), 1003, Reduction::NONE); 10];
    let cases = and(cases, |it| it.is_in_place = true);
    [and(cases, |it| it.skips_root = true), in_a_row].concat()
}

fn gathers_arrive() -> Vec<Case> {
    let [gathers, collects] =
        [Operation::GATHER, Operation::COLLECT].map(|it| of_each_length(it, Reduction::NONE));
    let gathers = and(and(gathers, |it| it.is_uneven = true), |it| {
        it.is_in_place = true
    });
    let nothing = collects[0].with(|it| it.count = 0);
    [gathers, collects, vec![nothing]].concat()
}

fn exchanges_arrive() -> Vec<Case> {
    let [mut cases, uneven] =
        [Operation::ALLTOALL, Operation::ALLTOALLV].map(|it| of_each_length(it, Reduction::NONE));
    for strides in [[1, 1], [2, 3], [1, 2], [-1, 1], [2, -3]] {
        for (count, blocks) in [(4, 3), (3, 700)] {
            cases.push(
                cases[0].with(|it| (it.count, it.blocks, it.strides) = (count, blocks, strides)),
            );
        }
    }
    [cases, uneven].concat()
}

fn reductions_combine() -> Vec<Case> {
    let scatters = and(of_each_length(Operation::REDUCE_SCATTER, SUM), |it| {
        it.is_uneven = true
    });
    let cases = [of_each_length(Operation::REDUCE, SUM), scatters].concat();
    and(cases, |it| it.is_in_place = true)
}

fn scans_add_up() -> Vec<Case> {
    let scans = [Operation::INCLUSIVE_SCAN, Operation::EXCLUSIVE_SCAN];
    and(scans.map(|it| of_each_length(it, SUM)).concat(), |it| {
        it.is_in_place = true
    })
}

fn each_type_and_operator_combines() -> Vec<Case> {
    let reductions = EVERY.concat().into_iter().chain([CUSTOM]);
    let cases = reductions.map(|it| Case::new(Some(Operation::REDUCE), 200, it));
    and(cases.collect(), |it| {
        it.operation = Some(Operation::REDUCE_SCATTER)
    })
}

fn members_get_the_same_bits() -> Vec<Case> {
    let cases = FLOAT_SUMS.map(|it| of_each_length(Operation::REDUCE, it));
    Vec::from_iter(
        cases
            .concat()
            .iter()
            .map(|it| it.with(|it| it.is_inexact = true)),
    )
}

fn operands_are_touched_only_in_the_call() -> Vec<Case> {
    with_each_member_late(one_of_each())
}

fn unknown_calls_are_declined() -> Vec<Case> {
    let cases = one_of_each()
        .into_iter()
        .filter(|it| it.operation.is_some());
    let streams = cases.map(|it| it.with(|it| it.has_stream = true));
    let unknown = Case::new(Some(Operation(u8::MAX)), 8, SUM);
    streams.chain([unknown]).collect()
}

fn transient_counters_end_as_zeros() -> Vec<Case> {
    let private =
        Case::new(Some(Operation::REDUCE), 8, SUM).with(|it| it.residence = Residence::PRIVATE);
    let cases = one_of_each().into_iter().chain([private]);
    Vec::from_iter(cases.map(|it| it.with(|it| it.checks_counters = true)))
}

fn groups_work_at_once() -> Vec<Case> {
    one_of_each()
}
