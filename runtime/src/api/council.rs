//! How the members of a team make sure that they are all doing the same thing.
//!
//! Each team has a twin with the same members, which the program cannot reach. Only agreements, and
//! collectives that one has just announced, run on it. So no mistake in the order of the program's
//! own collectives can pass for an agreement.

use std::fmt::Display;
use std::hash::{BuildHasher, Hash};

use oxshmem_framework::Result;
use rustc_hash::FxBuildHasher;

use crate::collectives::Group;
use crate::failure::{Op, Routine, bail};
use crate::observe::Collective;
use crate::team::TeamHandle;

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Council(pub TeamHandle);

impl Council {
    /// A barrier that fails unless all members give the same routine and `key`. Then it shows what
    /// two of them were `doing`.
    #[inline(always)]
    pub fn agree<D: Display>(
        self,
        op: Op,
        key: impl Hash,
        doing: impl FnOnce() -> D,
    ) -> Result<()> {
        let own = FxBuildHasher.hash_one((op.routine.name(), key));
        let team = op.world.teams.get(self.0)?;
        match team.all_give(op, own)? {
            true => Ok(()),
            false => disagree(
                op,
                &team.group(op),
                own,
                format!("{}: {}", op.routine, doing()),
            ),
        }
    }

    /// The same as a routine of its own, which ends the job if they differ.
    #[inline(always)]
    pub fn meet<D: Display>(self, routine: Routine, key: impl Hash, doing: impl FnOnce() -> D) {
        let what = || Collective::Sync.over(self.0);
        routine.observe(what, |op| self.agree(op, key, doing));
    }
}

/// Every member comes here, and the first reports.
#[cold]
fn disagree(op: Op, group: &Group<'_>, own: u64, doing: String) -> Result<()> {
    let pe = u64::from(op.world.pe);
    let only_if = |holds: bool, value: u64| if holds { value } else { u64::MAX };
    let [first] = group.least([pe])?;
    let [of_first] = group.least([only_if(pe == first, own)])?;
    let [other] = group.least([only_if(own != of_first, pe)])?;
    let of_other = group.share_text((pe == other).then(|| doing.clone()))?;
    if pe != first {
        return op.wait_until(None, || None);
    }
    bail!(
        "the PEs must make this call alike, and in the same order\
         \n  PE {first}: {doing}\n  PE {other}: {of_other}"
    )
}
