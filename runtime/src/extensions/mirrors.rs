//! Mirrors.

use std::ptr;
use std::sync::{Arc, Mutex};

use super::handles::{Handle, Handles, OfKind};
use crate::kinds::{Content, MirrorState, Result, Which, refuse};
use crate::{lock, world};

const SET_COPY: i32 = 0;
const SET_OWN: i32 = 1;
const SET_BORROW: i32 = 2;

fn which(side: i32) -> Result<Which> {
    match side {
        0 => Ok(Which::Host),
        1 => Ok(Which::Device),
        _ => refuse!(
            Argument,
            "the side is {side}, not SHMEMX_SIDE_HOST or SHMEMX_SIDE_DEVICE"
        ),
    }
}

/// Gives `work` the mirror's state and its kind.
fn with<T>(mirror: Handle, work: impl FnOnce(&mut MirrorState, Handle) -> Result<T>) -> Result<T> {
    let (state, kind) = Handles::with(|handles| {
        let entry = handles.mirrors.get(mirror)?;
        Ok((entry.object.clone(), entry.kind))
    })?;
    work(&mut lock(&state), kind)
}

fn on_side<T>(
    mirror: Handle,
    side: i32,
    work: impl FnOnce(&mut MirrorState, Which) -> Result<T>,
) -> Result<T> {
    with(mirror, |state, _| work(state, which(side)?))
}

pub fn create(kind: Handle, len: usize) -> Result<Handle> {
    let object = Arc::new(Mutex::new(MirrorState::new(Handles::kind(kind)?, len)));
    Handles::add(|handles| &mut handles.mirrors, OfKind { object, kind })
}

pub fn destroy(mirror: Handle) -> Result<()> {
    with(mirror, |state, _| {
        state.check_idle()?;
        Handles::with(|handles| Ok(handles.mirrors.entries.remove(&mirror))).map(drop)
    })
}

pub unsafe fn set(mirror: Handle, side: i32, mode: i32, data: *mut u8) -> Result<()> {
    with(mirror, |state, kind| {
        let (side, address, len) = (which(side)?, data.expose_provenance(), state.len());
        if data.is_null() && len > 0 {
            refuse!(Argument, "the data is NULL");
        }
        let (actual, _) = world::current()?.kind_of(address)?;
        let content = match mode {
            SET_COPY => Content::Copy(actual.memory(address, len)),
            SET_OWN if state.owns(side, address) => Content::Keep,
            SET_OWN if data.is_null() => Content::Copy(actual.memory(address, 0)),
            SET_OWN if side == Which::Host => return own(state, side, Handle::HOST, address),
            SET_OWN => return own(state, side, kind, address),
            SET_BORROW if len > 0 && actual.class() != state.kind(side).class() => {
                refuse!(
                    Argument,
                    "address {data:p} is {actual}, but that side is {}",
                    state.kind(side)
                )
            }
            SET_BORROW => Content::Borrow(address),
            _ => refuse!(
                Argument,
                "the mode is {mode}, which is none of the SHMEMX_SET constants"
            ),
        };
        // SAFETY: the caller vouches for the data.
        unsafe { state.set(side, content) }
    })
}

/// Moves an allocation from its kind to the mirror, or leaves it where it was.
fn own(state: &mut MirrorState, side: Which, kind: Handle, address: usize) -> Result<()> {
    let mut offered =
        Handles::with(|handles| Ok(handles.kinds.get(kind)?.allocations.remove(&address)))?;
    // SAFETY: nothing is copied or borrowed.
    let outcome = unsafe { state.set(side, Content::Own(&mut offered)) };
    if let Some(refused) = offered {
        Handles::with(|handles| {
            Ok(handles
                .kinds
                .get(kind)?
                .allocations
                .insert(address, refused))
        })?;
    }
    outcome
}

pub fn read(mirror: Handle, side: i32) -> Result<*mut u8> {
    on_side(mirror, side, MirrorState::read).map(ptr::with_exposed_provenance_mut)
}

pub fn write(mirror: Handle, side: i32) -> Result<*mut u8> {
    on_side(mirror, side, MirrorState::write).map(ptr::with_exposed_provenance_mut)
}

pub fn take(mirror: Handle, side: i32) -> Result<*mut u8> {
    on_side(mirror, side, MirrorState::take).map(ptr::with_exposed_provenance_mut)
}

pub fn release(mirror: Handle, side: i32) -> Result<()> {
    on_side(mirror, side, MirrorState::release)
}

pub fn has_valid(mirror: Handle) -> Result<bool> {
    with(mirror, |state, _| Ok(state.has_valid()))
}

pub fn has_borrowed(mirror: Handle, side: i32) -> Result<bool> {
    on_side(mirror, side, |state, side| Ok(state.has_borrowed(side)))
}

pub fn needs_sync(mirror: Handle, side: i32) -> Result<bool> {
    on_side(mirror, side, |state, side| Ok(state.needs_sync(side)))
}

pub fn syncs(mirror: Handle) -> Result<usize> {
    with(mirror, |state, _| Ok(state.syncs()))
}
