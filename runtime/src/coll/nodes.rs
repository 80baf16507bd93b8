//! Which PEs of the job can load from and store to each other.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};

use super::call::{Collective, Operation};
use super::combine::{Or, reduction};
use super::{Common, Group};
use crate::base::{Pes, Result};
use crate::memory::control::{self, FINAL_SYNC};

pub(super) enum Nodes {
    /// The first PE of each. That is all it takes with the usual placement, in which each node's PEs
    /// have consecutive numbers.
    Runs(Pes),
    /// For each PE, the first of its node.
    Table(Box<[u32]>),
}

impl Nodes {
    /// A number that is the same for the PEs of one.
    pub fn of(&self, pe: u32) -> u32 {
        match self {
            Self::Runs(firsts) => firsts.count_up_to(pe),
            Self::Table(firsts) => firsts[pe as usize],
        }
    }

    /// Collective over the job.
    pub fn find(common: &Arc<Common>) -> Result<Self> {
        let (memory, job) = (&common.context.memory, &common.context.memory.job);
        if !job.spans_nodes() {
            return Ok(Self::Runs(Pes::first(if memory.is_direct {
                1
            } else {
                job.n_pes
            })));
        }
        let everyone = Group::on_sync_array(
            common,
            Pes::first(job.n_pes),
            job.pe,
            memory.field(FINAL_SYNC).address(),
        )?;
        let near = if memory.is_direct {
            &job.node.pes[..]
        } else {
            &[job.pe]
        };
        let is_run = (near[near.len() - 1] - near[0]) as usize + 1 == near.len();
        let [are_runs, are_variables_plain] =
            everyone.least([is_run, memory.statics.is_plain()].map(u64::from))?;
        memory.statics.set_plain(are_variables_plain == 1);

        let table = memory.field(control::pe_table(job.params.slots(), job.n_pes));
        let run = |source, operation| {
            everyone.run(
                &Collective {
                    dest: table.address(),
                    source,
                    operation,
                },
                &[],
            )
        };
        if are_runs == 1 {
            let word = |pe: u32| {
                table
                    .own()
                    .part(pe as usize / 64 * 8, 8)
                    .view::<AtomicU64>()
            };
            word(job.pe).store(u64::from(near[0] == job.pe) << (job.pe % 64), Relaxed);
            run(
                table.address(),
                Operation::Reduce(
                    job.n_pes.div_ceil(64) as usize,
                    reduction::<u64, Or>(),
                    None,
                ),
            )?;
            let firsts = (0..job.n_pes).filter(|&pe| word(pe).load(Relaxed) >> (pe % 64) & 1 == 1);
            return Ok(Self::Runs(Pes::from_list(firsts.collect())));
        }
        let entry = |pe: u32| table.own().part(4 * pe as usize, 4);
        entry(job.pe).view::<AtomicU32>().store(near[0], Relaxed);
        run(entry(job.pe).address(), Operation::Fcollect(4))?;
        Ok(Self::Table(
            (0..job.n_pes)
                .map(|pe| entry(pe).view::<AtomicU32>().load(Relaxed))
                .collect(),
        ))
    }
}
