//! Blocks of the heap and of spaces, and the growth that they need. Each call is collective over the
//! arena's members, and leaves a closing barrier to its caller.
//!
//! Each returns a result within a result. The inner error is a refusal, which all members give alike.

use std::sync::Once;

use bytemuck::cast_slice;

use super::agree::{meet, try_agree};
use crate::base::{Cause, Error, Result, bail};
use crate::coll::Group;
use crate::job::headroom::{self, Cgroup, Neighbours};
use crate::memory::control::{CGROUPS, MOST_CGROUPS};
use crate::memory::{Arena, Growth, Queues, Request, Symmetric};

#[derive(Clone, Copy)]
pub(crate) struct Wanted {
    /// Not zero.
    pub len: usize,
    pub align: usize,
    pub zeroed: bool,
}

/// Returns the block's address. After each attempt, `check` may compare the members' offsets, which
/// are `None` if the arena has to grow.
#[inline(always)]
pub(crate) fn allocate(
    group: &Group,
    arena: &Arena,
    Wanted { len, align, zeroed }: Wanted,
    check: impl Fn(Result<Option<usize>>) -> Result<()>,
) -> Result<Result<usize>> {
    let is_aligned = align.is_power_of_two() && align <= arena.align;
    let request = is_aligned.then(|| Request::new(len, align)).flatten();
    for is_first in [true, false] {
        let own = request.map_or(Ok(None), |it| {
            group.memory().allocate(arena, it, len, zeroed)
        });
        let offset = own.as_ref().ok().copied().flatten();
        check(own).inspect_err(|_| _ = offset.map(|offset| arena.blocks.free(offset)))?;
        if let Some(offset) = offset {
            return Ok(Ok(arena.base() + offset));
        }
        if let Some((request, growth)) = request.zip(arena.growth).filter(|_| is_first)
            && let Err(refusal) = grow(group, arena, &growth, arena.blocks.needed_for(request))?
        {
            return Ok(Err(refusal));
        }
    }
    let (most, whole, kind) = (arena.align, arena.len(), arena.segment.kind());
    Ok(Err(match is_aligned {
        true => Error::failed(format_args!(
            "{len} bytes do not fit in what is free of a space of {whole} bytes of {kind}"
        )),
        false => Error::new(
            Cause::Argument,
            format_args!("the alignment is {align}: give a power of two up to {most}"),
        ),
    }))
}

/// Gives the block at `address` a new length, in place if it can. Nothing is on its way to it.
pub(crate) fn reallocate(
    group: &Group,
    arena: &Arena,
    address: usize,
    len: usize,
) -> Result<Option<usize>> {
    let (memory, offset) = (group.memory(), address.wrapping_sub(arena.base()));
    let (old_len, Some(request)) = (memory.block_len(arena, address)?, Request::new(len, 1)) else {
        return Ok(None);
    };
    let needed = arena
        .blocks
        .needed_to_resize(offset, request)
        .filter(|&it| it > arena.len());
    if let Some((needed, growth)) = needed.zip(arena.growth) {
        // After a refusal there may still be room elsewhere.
        let _ = grow(group, arena, &growth, needed)?;
    }
    if arena.blocks.resize(offset, request, len) {
        return Ok(Some(address));
    }
    let wanted = Wanted {
        len,
        align: 1,
        zeroed: false,
    };
    let Ok(moved) = allocate(group, arena, wanted, |own| own.map(drop))? else {
        return Ok(None);
    };
    Queues::default().copy(
        memory.dest(moved, old_len)?.own(),
        memory.source(address, old_len)?.own(),
    )?;
    arena.blocks.free(offset);
    Ok(Some(moved))
}

/// Makes the arena at least `needed` bytes long, if every member can back that.
#[inline(never)]
fn grow(group: &Group, arena: &Arena, growth: &Growth, needed: usize) -> Result<Result<()>> {
    let (memory, near) = (
        group.memory(),
        Vec::from_iter(arena.neighbours().map(|it| it.0)),
    );
    let what = if arena.is_space() {
        "space"
    } else {
        "symmetric heap"
    };
    // Programs seldom test what the heap gives for NULL, so it explains its refusals.
    let warn = |error: &Error| {
        if !arena.is_space() && group.rank() == 0 {
            memory.job.launcher.link.warn(&error.to_string());
        }
    };
    let most_beside = |neighbours| {
        let own = growth.most(&arena.segment, &neighbours).unwrap_or(0);
        group.least([own as u64]).map(|[most]| most as usize)
    };
    let mut most = most_beside(Neighbours::in_unknown_cgroups(near.len() - 1))?;
    if needed > most {
        most = most_beside(find_neighbours(group, &near)?)?;
    }
    if needed > most {
        static FIRST: Once = Once::new();
        let (most, cause) = match needed > growth.limit {
            true => (growth.limit, growth.limited_by),
            false => (most, "the memory that is free on a node or in its cgroup"),
        };
        let refusal = Error::failed(format_args!(
            "an allocation fails: it needs a {what} of {needed} bytes, and a PE is held to {most} by {cause}"
        ));
        if !arena.is_space() {
            FIRST.call_once(|| warn(&refusal));
        }
        return Ok(Err(refusal));
    }

    let mut outcome = Ok(());
    for new in growth.steps(arena.len(), needed, most, arena.is_on_host) {
        let piece = arena.len()..new;
        let mut own = arena.commit(piece.clone());
        if !arena.is_on_host {
            own = own.and(meet(group, &near, |meeting| {
                arena.share_piece(meeting, piece.clone())
            }));
        }
        let own = own.and_then(|()| arena.register(piece.clone()));
        let doing = format_args!("the {what} cannot grow to {new} bytes");
        match try_agree(group, own.map_err(|error| error.context(doing)), [])? {
            Ok((region, [])) => {
                memory.add(arena, region);
                return Ok(Ok(()));
            }
            Err(refusal) => outcome = Err(refusal),
        }
        arena.withdraw(piece.start);
    }
    Ok(outcome.inspect_err(warn))
}

/// Learns which cgroups the `near` members are under. Only a refusal is worth the trouble.
fn find_neighbours(group: &Group, near: &[u32]) -> Result<Neighbours> {
    let (memory, mut own) = (group.memory(), headroom::own_cgroups());
    let (field, mut neighbours) = (memory.field(CGROUPS), Neighbours::default());
    own.resize(MOST_CGROUPS, Cgroup::default());
    field
        .own()
        .span_mut()
        .copy_from(cast_slice::<_, u8>(&own).into());
    group.sync()?;
    for &pe in near.iter().filter(|&&pe| pe != memory.job.pe) {
        let Some(theirs) = memory
            .control
            .neighbour(pe)
            .and_then(|it| Symmetric::mapped(field, it))
        else {
            bail!("the control memory of PE {pe} is not mapped");
        };
        oxshmem_framework::SpanMut::from(bytemuck::cast_slice_mut(&mut own))
            .copy_from(theirs.span());
        neighbours.add(&own);
    }
    Ok(neighbours)
}
