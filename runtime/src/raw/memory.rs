//! The symmetric heap, and the addresses of other PEs' memory.

use std::ptr;

use oxshmem_framework::{Arena as Segment, Result};

use super::{Routine, TeamHandle};
use crate::direct::{self, Access, Purpose};
use crate::failure::Op;
use crate::observe::{Collective, What};
use crate::{exit, world};

/// Null on every PE if `len` is 0, `align` is no power of two, or the memory cannot be had.
pub fn allocate(routine: Routine, len: usize, align: usize, zeroed: bool) -> *mut u8 {
    if len == 0 || !align.is_power_of_two() {
        return ptr::null_mut();
    }
    let what = || Collective::Allocate { len, align }.over_job();
    routine.observe_result(what, address, |op| {
        finish(op, op.allocate(len, align, zeroed)?)
    })
}

fn address(block: &*mut u8) -> usize {
    block.addr()
}

#[inline(always)]
fn finish(op: Op, block: Option<*mut u8>) -> Result<*mut u8> {
    op.barrier_all()?;
    op.trim_heap();
    Ok(block.unwrap_or_default())
}

pub unsafe fn free(routine: Routine, block: *mut u8) {
    // Destructors of statics free their blocks after the heap has gone, or in a forked child.
    if block.is_null() || world::get().is_none() || !exit::takes_part() {
        return;
    }
    let what = || Collective::Free { block }.over_job();
    routine.observe(what, |op| {
        op.free(block)?;
        finish(op, None).map(drop)
    });
}

pub unsafe fn reallocate(routine: Routine, block: *mut u8, len: usize) -> *mut u8 {
    if block.is_null() {
        return allocate(routine, len, 1, false);
    }
    if len == 0 {
        // SAFETY: the caller gives up the block.
        unsafe { free(routine, block) };
        return ptr::null_mut();
    }
    let what = || Collective::Reallocate { block, len }.over_job();
    routine.observe_result(what, address, |op| {
        op.find_block(block)?;
        op.barrier_all()?;
        finish(op, op.reallocate(block, len)?)
    })
}

/// Null unless `address` is symmetric and this PE may load from and store to that copy of it.
#[inline]
pub fn pointer(routine: Routine, team: TeamHandle, address: *const u8, pe: i32) -> *mut u8 {
    let mapped = (team == TeamHandle::WORLD).then(|| {
        direct::translate(
            Access::Rma,
            Purpose::Other,
            address.addr(),
            1,
            pe as u32 as usize,
        )
    });
    let what = || What::Pointer { address, pe };
    match mapped.flatten() {
        Some(mapped) => mapped.as_ptr(),
        None if team == TeamHandle::INVALID => ptr::null_mut(),
        None => routine.observe(what, |op| {
            let segments = &op.world.segments;
            let Some(pe) = op.world.teams.get(team)?.members.get(pe) else {
                return Ok(ptr::null_mut());
            };
            if let Some(space) = op.world.spaces.find(address.addr()) {
                let copy = |mapped: crate::kinds::Memory<'_>| {
                    mapped
                        .as_ptr()
                        .wrapping_add(space.offset_of(address.addr()))
                };
                return Ok(space.mapped(pe).map(copy).unwrap_or_default());
            }
            Ok(match segments.locate_source(address.addr(), 1) {
                Ok(Some(place)) if pe != op.world.pe => {
                    segments.granted(Access::Rma, place, pe).unwrap_or_default()
                }
                Ok(None) if !op.world.runs_this_executable(pe)? => ptr::null_mut(),
                Ok(_) => address.cast_mut(),
                Err(_) => ptr::null_mut(),
            })
        }),
    }
}

/// Whether `pe` exists and, if given, `address` is symmetric.
pub fn is_accessible(routine: Routine, address: Option<*const u8>, pe: i32) -> bool {
    routine.run(|op| {
        if let Some(space) = address.and_then(|address| op.world.spaces.find(address.addr())) {
            return Ok(space.members.index_of(pe as u32).is_some());
        }
        if pe as u32 >= op.world.n_pes {
            return Ok(false);
        }
        match address.map(|address| op.world.segments.locate_source(address.addr(), 1)) {
            None => Ok(true),
            Some(Ok(Some(place))) if place.segment != Segment::STATICS => Ok(true),
            Some(Ok(_)) => op.world.runs_this_executable(pe as u32),
            Some(Err(_)) => Ok(false),
        }
    })
}
