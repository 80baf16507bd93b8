//! Segments and spaces.

use super::handles::{Handle, Handles, OfKind, SpaceEntry};
use super::{last_error_text, with_handles};
use crate::base::{Result, Routine, Unused, bail};
use crate::coll::Group;
use crate::memory::{Arena, Contribution, Kind, Lent, Segment};
use crate::observe::Together;
use crate::routines::guard::usable_library;
use crate::routines::kernels::{self, live};
use crate::routines::library::{Library, library};
use crate::team::{self, TeamHandle, Wanted};

/// The kind, address and length of a segment, or of this PE's part of a space.
pub type Extent = (Handle, usize, usize);

/// Where the memory of a segment comes from.
#[derive(Clone, Copy)]
pub enum Size {
    /// So many bytes, or the default for 0.
    Fixed(usize),
    /// Up to so many, or as many as the kind allows for 0.
    Growing(usize),
    Lent(Lent),
}

impl Size {
    fn segment(self, library: &Library, kind: &Kind) -> Result<Segment> {
        match self {
            Self::Fixed(len) => library.memory.new_segment(kind, len),
            Self::Lent(memory) => library.memory.adopt_segment(kind, memory),
            Self::Growing(_) => bail!(Argument, "only a space's own segment can grow"),
        }
    }

    pub(in crate::routines) fn contribution(
        self,
        library: &Library,
        group: &Group,
        kind: &Kind,
    ) -> Result<Contribution> {
        match self {
            Self::Growing(limit) => {
                library
                    .memory
                    .growing_segment(kind, limit, team::is_far(group))
            }
            _ => self.segment(library, kind).map(Into::into),
        }
    }
}

pub fn create_segment(kind: Handle, size: Size) -> Result<Handle> {
    let object = size.segment(usable_library()?, &super::kinds::kind(kind)?)?;
    with_handles(|it| Ok(it.add(|it| &mut it.segments, OfKind { object, kind })))
}

pub fn destroy_segment(segment: Handle) -> Result<()> {
    let removed = with_handles(|handles| {
        handles.segments.get(segment)?;
        if handles
            .spaces
            .entries
            .values()
            .any(|it| it.object.segment == Some(segment))
        {
            bail!(State, "the segment is in a space: destroy that first");
        }
        Ok(handles.segments.entries.remove(&segment))
    });
    removed.map(drop)
}

pub fn segment_extent(segment: Handle) -> Result<Extent> {
    with_handles(|it| {
        it.segments
            .get(segment)
            .map(|it| (it.kind, it.object.address(), it.object.len()))
    })
}

/// What a member brings to a new space.
#[derive(Clone, Copy)]
pub enum Share {
    New(Handle, Size),
    Segment(Handle),
}

/// Collective over `team`. Returns the arena's number.
pub(in crate::routines) fn create_arena(
    routine: Routine,
    team: TeamHandle,
    own: impl FnOnce(&Library, &Group) -> Result<Contribution>,
) -> Result<u64> {
    let group = &usable_library()?.teams.get(team)?.group;
    routine.attempt(
        Together::CreateSpace.over(team),
        |_| 0,
        |library| team::create_space(group, own(library, group)),
    )
}

/// A member whose `share` is an error still takes part, so that the others hear of it.
pub fn create(routine: Routine, team: TeamHandle, share: Result<Share>) -> Result<Handle> {
    let (mut kind, mut segment) = (Handle::INVALID, None);
    let arena = create_arena(routine, team, |library, group| match share? {
        Share::New(of, size) => {
            kind = of;
            size.contribution(library, group, &super::kinds::kind(of)?)
        }
        Share::Segment(Handle::INVALID) => bail!(
            Argument,
            "the segment is SHMEMX_SEGMENT_INVALID (last error: {})",
            last_error_text()
        ),
        Share::Segment(given) => with_handles(|handles| {
            let entry = handles.segments.get(given)?;
            (kind, segment) = (entry.kind, Some(given));
            Ok(entry.object.clone().into())
        }),
    })?;
    let object = SpaceEntry {
        arena,
        team,
        segment,
    };
    with_handles(|it| Ok(it.add(|it| &mut it.spaces, OfKind { object, kind })))
}

fn entry(handles: &mut Handles, space: Handle) -> Result<(&'static Arena, &OfKind<SpaceEntry>)> {
    let entry = handles.spaces.get(space)?;
    Ok((
        library()?
            .memory
            .arena(entry.object.arena)
            .expect("a handle's space lives"),
        entry,
    ))
}

/// For a collective over the space's team.
pub(in crate::routines) fn space(space: Handle) -> Result<(&'static Arena, TeamHandle)> {
    usable_library()?;
    let (arena, team) =
        with_handles(|it| entry(it, space).map(|(arena, it)| (arena, it.object.team)))?;
    group_of(team).map(|_| (arena, team))
}

pub(in crate::routines) fn group_of(team: TeamHandle) -> Result<&'static Group> {
    match library()?.teams.find(team) {
        Some(team) => Ok(&team.group),
        None => bail!(
            State,
            "the space's team has been destroyed, so only shmem_finalize can end the space"
        ),
    }
}

pub(in crate::routines) fn destroy_arena(
    routine: Routine,
    team: TeamHandle,
    id: u64,
    unused: Unused,
) -> Result<()> {
    let range = library()?.memory.arena(id).map(|it| (it.base(), it.len()));
    let (base, len) = range.unwrap_or_default();
    routine.attempt(
        Together::DestroySpace(base, len).over(team),
        |()| 0,
        |library| {
            let (group, contexts) = (group_of(team)?, live::take(library, Some(id)));
            let ended = contexts
                .into_iter()
                .map(|it| kernels::end(group, it, unused));
            let completed = ended
                .fold(Ok(()), Result::and)
                .and(library.complete_default());
            team::destroy_space(group, id, completed, unused)
        },
    )
}

pub fn destroy(routine: Routine, handle: Handle, unused: Unused) -> Result<()> {
    let (id, team) = space(handle).map(|(arena, team)| (arena.id, team))?;
    with_handles(|handles| Ok(handles.spaces.entries.remove(&handle)))?;
    destroy_arena(routine, team, id, unused)
}

pub fn extent(space: Handle) -> Result<Extent> {
    with_handles(|it| entry(it, space).map(|(arena, it)| (it.kind, arena.base(), arena.len())))
}

/// 0, with no barrier, if `len` is 0.
pub fn allocate(
    routine: Routine,
    handle: Handle,
    len: usize,
    align: usize,
    zeroed: bool,
) -> Result<usize> {
    let (arena, team) = space(handle)?;
    if len == 0 {
        return Ok(0);
    }
    routine.attempt(
        Together::Allocate { len, align }.over(team),
        |&block| block,
        |library| {
            let (group, wanted) = (group_of(team)?, Wanted { len, align, zeroed });
            team::allocate(group, arena, wanted, |own| {
                let offset = own.as_ref().map_or(0, |it| it.unwrap_or(usize::MAX));
                agree_on_block(library, group, own.map(drop), [len, align, offset])
            })?
        },
    )
}

pub fn free(routine: Routine, handle: Handle, block: usize) -> Result<()> {
    let (arena, team) = space(handle)?;
    if block == 0 {
        return Ok(());
    }
    routine.attempt(
        Together::Free {
            arena: arena.id,
            block,
        }
        .over(team),
        |()| 0,
        |library| {
            let own = library.memory.block_len(arena, block).map(drop);
            agree_on_block(
                library,
                group_of(team)?,
                own,
                [0, 0, block.wrapping_sub(arena.base())],
            )?;
            library.memory.free(arena, block)?;
            library.memory.trim(arena);
            Ok(())
        },
    )
}

/// A barrier that completes the default context, and checks that all mean the same block.
fn agree_on_block(
    library: &Library,
    group: &Group,
    own: Result<()>,
    block: [usize; 3],
) -> Result<()> {
    let [a, b, c] = block.map(|value| value as u64);
    let ((), [a, b, c, not_a, not_b, not_c]) = team::agree(
        group,
        library.complete_default().and(own),
        [a, b, c, !a, !b, !c],
    )?;
    if [a, b, c] != [!not_a, !not_b, !not_c] {
        bail!(
            Argument,
            "the members of the space gave different sizes, alignments or blocks"
        );
    }
    Ok(())
}
