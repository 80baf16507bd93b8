//! Mirrors.

use std::sync::{Arc, Mutex};

use super::handles::{Handle, OfKind};
use super::{kinds, with_handles};
use crate::base::{Result, bail, lock};
use crate::memory::{Content, Lent, MirrorState, Which};
use crate::routines::library::library;

const SET_COPY: i32 = 0;
const SET_OWN: i32 = 1;
const SET_BORROW: i32 = 2;

fn which(side: i32) -> Result<Which> {
    match side {
        0 => Ok(Which::Host),
        1 => Ok(Which::Device),
        _ => bail!(
            Argument,
            "the side is {side}, not SHMEMX_SIDE_HOST or SHMEMX_SIDE_DEVICE"
        ),
    }
}

/// Gives `work` the mirror's state and its kind.
fn with<T>(mirror: Handle, work: impl FnOnce(&mut MirrorState, Handle) -> Result<T>) -> Result<T> {
    let (state, kind) = with_handles(|handles| {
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
    let object = Arc::new(Mutex::new(MirrorState::new(kinds::kind(kind)?, len)));
    with_handles(|it| Ok(it.add(|it| &mut it.mirrors, OfKind { object, kind })))
}

pub fn destroy(mirror: Handle) -> Result<()> {
    with(mirror, |state, _| {
        state.check_idle()?;
        with_handles(|handles| Ok(handles.mirrors.entries.remove(&mirror))).map(drop)
    })
}

/// `data` gives the program's buffer, from the mirror's length.
pub fn set(mirror: Handle, side: i32, mode: i32, data: impl FnOnce(usize) -> Lent) -> Result<()> {
    with(mirror, |state, kind| {
        let (side, data) = (which(side)?, data(state.len()));
        let ((address, len), placed) = (data.range(), library()?.memory.place(data)?);
        let (local, wanted) = (placed.local().blocking(), state.kind(side));
        let content = match mode {
            _ if address == 0 && len > 0 => bail!(Argument, "the data is NULL"),
            SET_OWN if state.owns(side, address) => Content::Keep,
            SET_OWN if address != 0 => {
                return own(
                    state,
                    side,
                    if side == Which::Host {
                        Handle::HOST
                    } else {
                        kind
                    },
                    address,
                );
            }
            SET_COPY | SET_OWN => Content::Copy(local),
            SET_BORROW
                if len > 0
                    && local.gpu().map(|it| &it.class) != wanted.gpu().map(|it| &it.class) =>
            {
                let actual = local.gpu().map_or("host memory", |gpu| &gpu.description);
                bail!(
                    Argument,
                    "address {address:#x} is {actual}, but that side is {wanted}"
                )
            }
            SET_BORROW => Content::Borrow(data),
            _ => bail!(
                Argument,
                "the mode is {mode}, which is none of the SHMEMX_SET constants"
            ),
        };
        state.set(side, content)
    })
}

/// Moves an allocation from its kind to the mirror, or leaves it where it was.
fn own(state: &mut MirrorState, side: Which, kind: Handle, address: usize) -> Result<()> {
    let mut offered =
        with_handles(|handles| Ok(handles.kinds.get(kind)?.allocations.remove(&address)))?;
    let outcome = state.set(side, Content::Own(&mut offered));
    if let Some(refused) = offered {
        with_handles(|handles| {
            Ok(handles
                .kinds
                .get(kind)?
                .allocations
                .insert(address, refused))
        })?;
    }
    outcome
}

pub fn read(mirror: Handle, side: i32) -> Result<usize> {
    on_side(mirror, side, MirrorState::read)
}

pub fn write(mirror: Handle, side: i32) -> Result<usize> {
    on_side(mirror, side, MirrorState::write)
}

pub fn take(mirror: Handle, side: i32) -> Result<usize> {
    on_side(mirror, side, MirrorState::take)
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
