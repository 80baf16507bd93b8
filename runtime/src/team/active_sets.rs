//! Each active set gets a team of its own on first use, and so a team's algorithms.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use super::slots::{Placement, SlotTable};
use crate::base::params::ACTIVE_SETS;
use crate::base::{Pes, Result, lock};
use crate::coll::{Common, Group};
use crate::job::ThreadLevel;

/// The first member, the stride and the size. Where threads may use one set at once, then its `pSync`.
type Key = ([u32; 3], usize);

pub(super) struct ActiveSets {
    slots: SlotTable,
    /// `None` for a set of which a member had no slot left. They last until finalization, since the
    /// members could not agree on when to end one.
    groups: Mutex<BTreeMap<Key, Option<Arc<Group>>>>,
}

impl ActiveSets {
    pub fn new(first_slot: usize) -> Self {
        Self {
            slots: SlotTable::new(first_slot..first_slot + ACTIVE_SETS),
            groups: Mutex::default(),
        }
    }

    /// Collective, the first time.
    pub fn group(
        &self,
        common: &Arc<Common>,
        members: Pes,
        rank: u32,
        sync: usize,
    ) -> Result<Arc<Group>> {
        let has_threads = common.context.memory.job.thread_level == ThreadLevel::Multiple;
        let ends = [
            members.at(0),
            members.at(members.size() - 1),
            members.size(),
        ];
        let key = (ends, if has_threads { sync } else { 0 });
        let known = lock(&self.groups).get(&key).cloned();
        if let Some(Some(group)) = known {
            return Ok(group);
        }
        let on_array = Group::on_sync_array(common, members.clone(), rank, sync)?;
        let own = match known
            .is_none()
            .then(|| self.slots.place(&on_array, &members))
            .transpose()?
        {
            Some(Placement::Placed(_, slots)) => {
                Some(Arc::new(Group::of_team(common, members, rank, slots)?))
            }
            _ => None,
        };
        lock(&self.groups).insert(key, own.clone());
        Ok(own.unwrap_or_else(|| Arc::new(on_array)))
    }
}
