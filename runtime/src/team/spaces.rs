//! Makes and destroys a space. After each step that can fail the members agree, so that all go on
//! or all stop with the same error.

use std::hash::{BuildHasher, RandomState};

use super::agree::{agree, meet};
use crate::base::{Result, Unused, bail};
use crate::coll::Group;
use crate::memory::{Arena, CHUNK_ALIGN, Contribution, Terms};

/// The members that share this node and are not reached through a network, this one included.
fn near(group: &Group) -> Vec<u32> {
    let job = &group.memory().job;
    let is_near = |&pe: &u32| {
        (job.components.serve_node() || pe == job.pe) && group.members().rank_of(pe).is_some()
    };
    job.node.pes.iter().copied().filter(is_near).collect()
}

/// Whether there are others. All members answer alike.
pub(crate) fn is_far(group: &Group) -> bool {
    near(group).len() < group.members().size() as usize
}

/// Collective, even for a member that has nothing to contribute. Returns the arena's number.
pub(crate) fn create_space(group: &Group, own: Result<Contribution>) -> Result<u64> {
    let (memory, page) = (group.memory(), rustix::param::page_size());
    let chunk = (memory.job.params.space_chunk.get() as usize)
        .clamp(page, 1 << 30)
        .next_multiple_of(page);
    let mut values = [u64::MAX; 9];
    let own = own.and_then(|own| {
        let (segment, grows) = (&own.segment, own.growth.is_some());
        memory.check_unclaimed(segment)?;
        values = [
            segment.len() as u64,
            1 << segment.address().trailing_zeros(),
            !(segment.granularity()?.max(CHUNK_ALIGN) as u64),
            segment.kind().gpu().is_none().into(),
            grows.into(),
            (!grows).into(),
            chunk as u64,
            RandomState::new().hash_one(memory.job.pe),
            (segment.kind().gpu())
                .is_none_or(|gpu| !is_far(group) || gpu.needs_flush() != Some(true))
                .into(),
        ];
        Ok(own)
    });
    let (
        own,
        [
            len,
            align,
            not_granularity,
            is_on_host,
            all_grow,
            none_grows,
            chunk,
            name,
            none_needs_flush,
        ],
    ) = agree(group, own, values)?;
    if all_grow == none_grows {
        bail!(Argument, "only some members asked for a space that grows");
    }
    let terms = Terms {
        name,
        members: group.members().clone(),
        len: len as usize,
        align: align as usize,
        granularity: !not_granularity as usize,
        is_on_host: is_on_host == 1,
        is_far: is_far(group),
        needs_flush: none_needs_flush == 0,
    };
    let doing = format!(
        "cannot share {} bytes of {}",
        own.segment.len(),
        own.segment.kind()
    );
    let agree = |own: Result<_>, value: bool| {
        let (own, [least]) = agree(
            group,
            own.map_err(|error| error.context(&doing)),
            [value.into()],
        )?;
        Ok((own, least == 1))
    };

    let (mut space, mut region, near) = (None, None, near(group));
    agree(
        memory
            .draft_space(own, &terms)
            .map(|draft| space = Some(draft)),
        true,
    )?;
    let mut space: Arena = space.expect("every member has made its draft");
    let mut share = || {
        let shared = meet(group, &near, |meeting| {
            memory.share_space(&mut space, meeting)
        });
        let ((), are_all_mapped) = agree(shared, space.maps_all())?;
        space.set_plain(terms.is_on_host && are_all_mapped);
        let mut own = Ok(());
        if space.has_own_atomics && (terms.is_far || !are_all_mapped) {
            own = meet(group, &near, |meeting| {
                memory.stage_space(&mut space, meeting, chunk as usize)
            });
        }
        let first = space.growth.map_or(terms.len, |growth| growth.granularity);
        agree(
            own.and_then(|()| space.register(0..first))
                .map(|it| region = Some(it)),
            true,
        )
    };
    match (share(), region) {
        (Ok(_), Some(region)) => Ok(memory.add_space(space, region)),
        (outcome, _region) => {
            // Peers' memory is unmapped before anyone frees it.
            space.leave();
            group.sync()?;
            outcome.map(|_: ((), bool)| space.id)
        }
    }
}

/// Collective. `completed` is how this member's operations ended.
pub(crate) fn destroy_space(
    group: &Group,
    id: u64,
    completed: Result<()>,
    unused: Unused,
) -> Result<()> {
    let _own_part = group.memory().remove_spaces(Some(id), unused);
    agree(group, completed, []).map(drop)
}
