//! Kinds, and their memory that is not symmetric.

use std::ffi::c_char;

pub use oxshmem_framework::DeviceChoice;

use super::handles::Handle;
use super::with_handles;
use crate::base::{Result, bail};
use crate::memory::{Dest, Kind, Queues, Source};
use crate::routines::library::library;

pub fn device_count(class: &str) -> Result<usize> {
    library()?.memory.kinds.device_count(class)
}

pub fn device_ordinal(class: &str, native_device: usize) -> Result<u32> {
    Ok(library()?
        .memory
        .kinds
        .device_class(class)?
        .ordinal_of(native_device)?)
}

pub fn current_device(class: &str) -> Result<Option<u32>> {
    Ok(library()?.memory.kinds.device_class(class)?.current()?)
}

pub fn finish_current_device(class: &str) -> Result<()> {
    Ok(library()?
        .memory
        .kinds
        .device_class(class)?
        .finish_current()?)
}

pub(crate) fn open(class: &str, choice: DeviceChoice) -> Result<Kind> {
    library()?.memory.kinds.open(class, choice)
}

pub fn create(class: &str, choice: DeviceChoice, flags: u64) -> Result<Handle> {
    if flags != 0 {
        bail!(
            Argument,
            "the flags are {flags:#x}, but are reserved and must be 0"
        );
    }
    let kind = open(class, choice)?;
    with_handles(|handles| Ok(handles.add(|it| &mut it.kinds, kind.into())))
}

pub(super) fn kind(handle: Handle) -> Result<Kind> {
    with_handles(|handles| Ok(handles.kinds.get(handle)?.kind.clone()))
}

pub fn destroy(kind: Handle) -> Result<()> {
    if kind == Handle::HOST {
        bail!(
            Argument,
            "SHMEMX_KIND_HOST is a constant, and cannot be destroyed"
        );
    }
    let removed = with_handles(|handles| {
        let allocations = handles.kinds.get(kind)?.allocations.len();
        let of_spaces = handles
            .spaces
            .of(kind)
            .filter(|space| space.segment.is_none());
        let segments = handles.segments.of(kind).count() + of_spaces.count();
        let mirrors = handles.mirrors.of(kind).count();
        if segments + mirrors + allocations > 0 {
            bail!(
                State,
                "the kind is in use, by {segments} segments, {mirrors} mirrors and {allocations} allocations: destroy them first"
            );
        }
        Ok(handles.kinds.entries.remove(&kind))
    });
    removed.map(drop)
}

/// What a kind can be asked. The strings are the kind's.
pub struct Facts {
    pub class: *const c_char,
    pub description: *const c_char,
    pub device: Option<u32>,
    pub owner: usize,
    pub data: usize,
}

pub fn facts(kind: Handle) -> Result<Facts> {
    with_handles(|handles| {
        let entry = handles.kinds.get(kind)?;
        Ok(Facts {
            class: entry.class.as_ptr(),
            description: entry.description.as_ptr(),
            device: entry.kind.device(),
            owner: handles.owner,
            data: entry.data,
        })
    })
}

pub fn set_data(kind: Handle, data: usize) -> Result<()> {
    with_handles(|handles| handles.kinds.get(kind).map(|entry| entry.data = data))
}

/// 0 if `len` is.
pub fn allocate(handle: Handle, len: usize) -> Result<usize> {
    let allocation = kind(handle)?.allocate(len)?;
    let address = if len == 0 {
        0
    } else {
        allocation.as_ptr().expose_provenance()
    };
    if len > 0 {
        with_handles(|it| {
            Ok(it
                .kinds
                .get(handle)?
                .allocations
                .insert(address, allocation))
        })?;
    }
    Ok(address)
}

pub fn free(kind: Handle, address: usize) -> Result<()> {
    let removed =
        with_handles(|handles| Ok(handles.kinds.get(kind)?.allocations.remove(&address)))?;
    if removed.is_none() && address != 0 {
        bail!(
            Argument,
            "address {address:#x} is not from shmemx_kind_alloc of this kind, or was freed already"
        );
    }
    Ok(())
}

/// Between ranges of one length. It is complete on return.
pub fn copy(dest: Dest<'_, false>, source: Source<'_, false>) -> Result<()> {
    match [dest.range(), source.range()] {
        [(_, 0), _] => Ok(()),
        [(0, _), _] | [_, (0, _)] => bail!(Argument, "the destination or the source is NULL"),
        _ => {
            let memory = &library()?.memory;
            Queues::default().copy(memory.place(dest)?.local(), memory.place(source)?.local())
        }
    }
}
