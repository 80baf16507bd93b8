//! Kinds, and their memory that is not symmetric.

use std::ffi::c_char;
use std::ptr;

pub use oxshmem_framework::DeviceChoice;

use super::handles::{Handle, Handles};
use crate::kinds::{Owner, Result, refuse};
use crate::world;

pub fn device_ordinal(class: &str, native_device: usize) -> Result<u32> {
    Ok(Owner::current()?.class(class)?.ordinal_of(native_device)?)
}

pub fn create(class: &str, choice: DeviceChoice, flags: u64) -> Result<Handle> {
    if flags != 0 {
        refuse!(
            Argument,
            "the flags are {flags:#x}, but are reserved and must be 0"
        );
    }
    let kind = Owner::current()?.create_kind(class, choice)?;
    Handles::add(|handles| &mut handles.kinds, kind.into())
}

pub fn destroy(kind: Handle) -> Result<()> {
    if kind == Handle::HOST {
        refuse!(
            Argument,
            "SHMEMX_KIND_HOST is a constant, and cannot be destroyed"
        );
    }
    let removed = Handles::with(|handles| {
        let allocations = handles.kinds.get(kind)?.allocations.len();
        let own_segments = handles.spaces.entries.values().filter(|space| {
            let is_its =
                |segment: &super::handles::OfKind<_>| space.object.is_made_of(&segment.object);
            space.kind == kind && !handles.segments.entries.values().any(is_its)
        });
        let segments = handles.segments.count_of(kind) + own_segments.count();
        let mirrors = handles.mirrors.count_of(kind);
        if segments + mirrors + allocations > 0 {
            refuse!(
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
    Handles::with(|handles| {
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
    Handles::with(|handles| handles.kinds.get(kind).map(|entry| entry.data = data))
}

pub fn allocate(kind: Handle, len: usize) -> Result<*mut u8> {
    let allocation = Handles::kind(kind)?.allocate(len)?;
    if allocation.is_empty() {
        return Ok(ptr::null_mut());
    }
    Handles::with(|handles| {
        let memory = allocation.as_ptr();
        handles
            .kinds
            .get(kind)?
            .allocations
            .insert(memory.addr(), allocation);
        Ok(memory)
    })
}

pub fn free(kind: Handle, memory: *mut u8) -> Result<()> {
    let removed =
        Handles::with(|handles| Ok(handles.kinds.get(kind)?.allocations.remove(&memory.addr())))?;
    if removed.is_none() && !memory.is_null() {
        refuse!(
            Argument,
            "address {memory:p} is not from shmemx_kind_alloc of this kind, or was freed already"
        );
    }
    Ok(())
}

pub unsafe fn copy(dest: *mut u8, source: *const u8, len: usize) -> Result<()> {
    if len == 0 {
        return Ok(());
    }
    if dest.is_null() || source.is_null() {
        refuse!(Argument, "the destination or the source is NULL");
    }
    // SAFETY: the caller vouches for both ranges.
    Ok(unsafe { world::current()?.copy_any_kind(dest, source, len) }?)
}
