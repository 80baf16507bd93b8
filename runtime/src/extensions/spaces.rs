//! Segments and spaces.

use std::ptr;
use std::sync::Arc;

use super::handles::{Handle, Handles, OfKind};
use super::{bad_argument, last_error};
use crate::failure::{Op, Routine};
use crate::kinds::{Memory, Result, Segment, refuse};
use crate::spaces::Space;
use crate::team::TeamHandle;

/// Where a segment, or this PE's part of a space, is.
pub struct Extent {
    pub kind: Handle,
    pub start: *mut u8,
    pub len: usize,
}

impl Extent {
    fn new(kind: Handle, memory: Memory<'_>) -> Self {
        let (start, len) = (memory.as_ptr(), memory.len);
        Self { kind, start, len }
    }
}

unsafe fn new_segment(
    op: Op,
    kind: Handle,
    memory: *mut u8,
    len: usize,
) -> Result<OfKind<Segment>> {
    let of = Handles::kind(kind)?;
    let segment = match memory.expose_provenance() {
        0 => Segment::allocate(of, len, &*op.world.components.host_kind),
        // SAFETY: the caller keeps the memory.
        address => unsafe { Segment::adopt(of, address, len) },
    };
    let object = Arc::new(segment?);
    Ok(OfKind { object, kind })
}

pub unsafe fn create_segment(
    routine: Routine,
    kind: Handle,
    memory: *mut u8,
    len: usize,
) -> Result<Handle> {
    // SAFETY: the caller's promise is the same.
    let segment = unsafe { new_segment(routine.begin()?, kind, memory, len) }?;
    Handles::add(|handles| &mut handles.segments, segment)
}

pub fn destroy_segment(segment: Handle) -> Result<()> {
    let removed = Handles::with(|handles| {
        if Arc::strong_count(&handles.segments.get(segment)?.object) > 1 {
            refuse!(State, "the segment is in a space: destroy that first");
        }
        Ok(handles.segments.entries.remove(&segment))
    });
    removed.map(drop)
}

pub fn segment_extent(segment: Handle) -> Result<Extent> {
    Handles::with(|handles| {
        let entry = handles.segments.get(segment)?;
        Ok(Extent::new(entry.kind, entry.object.memory()))
    })
}

/// What a member brings to a new space.
#[derive(Clone, Copy)]
pub enum Share {
    New { kind: Handle, len: usize },
    Segment(Handle),
}

impl Share {
    fn segment(self, op: Op) -> Result<OfKind<Segment>> {
        match self {
            // SAFETY: no memory is given.
            Self::New { kind, len } => unsafe { new_segment(op, kind, ptr::null_mut(), len) },
            Self::Segment(Handle::INVALID) => {
                // SAFETY: it is a C string that lasts until this thread's next error.
                let why = unsafe { std::ffi::CStr::from_ptr(last_error()) }.to_string_lossy();
                refuse!(
                    Argument,
                    "the segment is SHMEMX_SEGMENT_INVALID (last error: {why})"
                )
            }
            Self::Segment(segment) => Handles::with(|handles| {
                let entry = handles.segments.get(segment)?;
                let (object, kind) = (entry.object.clone(), entry.kind);
                Ok(OfKind { object, kind })
            }),
        }
    }
}

/// A member whose `share` is an error still takes part, so that the others hear of it.
pub fn create(routine: Routine, team: TeamHandle, share: Result<Share>) -> Result<Handle> {
    let op = routine.begin()?;
    let team = op.world.teams.get(team).map_err(bad_argument)?;
    let segment = share.and_then(|share| share.segment(op));
    let kind = segment
        .as_ref()
        .map_or(Handle::INVALID, |segment| segment.kind);
    let object = op.create_space(team, segment.map(|segment| segment.object))?;
    Handles::add(|handles| &mut handles.spaces, OfKind { object, kind })
}

pub(crate) fn space(handle: Handle) -> Result<Arc<Space>> {
    Handles::with(|handles| Ok(handles.spaces.get(handle)?.object.clone()))
}

pub fn destroy(routine: Routine, handle: Handle) -> Result<()> {
    let (op, space) = (routine.begin()?, space(handle)?);
    let team = op.team_of(&space)?;
    Handles::with(|handles| Ok(handles.spaces.entries.remove(&handle)))?;
    let ended = op.end_device_contexts(Some(&space));
    op.destroy_space(team, space).and(ended)
}

pub fn extent(space: Handle) -> Result<Extent> {
    Handles::with(|handles| {
        let entry = handles.spaces.get(space)?;
        Ok(Extent::new(entry.kind, entry.object.memory()))
    })
}

/// Null, with no barrier, if `len` is 0.
pub fn allocate(
    routine: Routine,
    handle: Handle,
    len: usize,
    align: usize,
    zeroed: bool,
) -> Result<*mut u8> {
    let (op, space) = (routine.begin()?, space(handle)?);
    match len {
        0 => Ok(ptr::null_mut()),
        _ => op
            .allocate_in(&space, len, align, zeroed)
            .map(ptr::with_exposed_provenance_mut),
    }
}

pub fn free(routine: Routine, handle: Handle, block: *mut u8) -> Result<()> {
    let (op, space) = (routine.begin()?, space(handle)?);
    match block.addr() {
        0 => Ok(()),
        address => op.free_in(&space, address),
    }
}
