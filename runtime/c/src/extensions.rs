//! The routines of `shmemx.h`: they check pointers, and return a status.

use std::ffi::{CStr, c_char, c_int, c_uint, c_ulong};

use runtime::routines::extensions::kinds::{self, DeviceChoice};
use runtime::routines::extensions::spaces::{self, Extent, Share, Size};
use runtime::routines::extensions::{Handle, bad_argument, last_error, mirrors, status};

use runtime::routines::{Dest, Lent, Result, Routine, Source, TeamHandle, Unused, teams};

use crate::arguments::{array, pointer};

/// `shmemx_kind_args_t`.
#[repr(C)]
struct KindArgs {
    device: c_int,
    memory_ordinal: c_uint,
    native_device: usize,
    native_context: usize,
}

fn choice(args: Option<&KindArgs>) -> Result<DeviceChoice> {
    let args = args.ok_or_else(|| bad_argument("the arguments are NULL"))?;
    let device = if args.native_device == 0 {
        args.device
    } else {
        0
    };
    let negative = |_| bad_argument(format_args!("the device is {device}, which is negative"));
    Ok(DeviceChoice {
        ordinal: device.try_into().map_err(negative)?,
        memory_ordinal: args.memory_ordinal,
        native_device: args.native_device,
        native_context: args.native_context,
    })
}

/// # Safety
/// `class` is null or a C string.
unsafe fn name(class: *const c_char) -> Result<String> {
    // SAFETY: as the caller promises.
    let text = (!class.is_null()).then(|| unsafe { CStr::from_ptr(class) }.to_string_lossy());
    text.map(Into::into)
        .ok_or_else(|| bad_argument("the class is NULL"))
}

pub fn has_place<T>(result: &Out<'_, T>) -> Result<()> {
    let missing = || bad_argument("the place for the result is NULL");
    result.as_ref().map(drop).ok_or_else(missing)
}

/// A pointer to where a result goes.
pub type Out<'a, T> = Option<&'a mut std::mem::MaybeUninit<T>>;

pub fn give_if_wanted<T>(result: Out<'_, T>, value: T) {
    if let Some(result) = result {
        result.write(value);
    }
}

pub fn give<T>(result: Out<'_, T>, value: impl FnOnce() -> Result<T>) -> Result<()> {
    has_place(&result)?;
    value().map(|value| give_if_wanted(result, value))
}

/// A handle that cannot be made is invalid.
fn give_handle(
    result: Out<'_, Handle>,
    make: impl FnOnce(Result<()>) -> Result<Handle>,
) -> Result<()> {
    let made = make(has_place(&result));
    give_if_wanted(result, *made.as_ref().unwrap_or(&Handle::INVALID));
    made.map(drop)
}

fn give_extent(extent: Extent, kind: Out<'_, Handle>, start: Out<'_, usize>, len: Out<'_, usize>) {
    give_if_wanted(kind, extent.0);
    give_if_wanted(start, extent.1);
    give_if_wanted(len, extent.2);
}

extensions! {
    fn device_count(_, class: *const c_char, count: Out<'_, c_int>) {
        give(count, || Ok(kinds::device_count(&name(class)?)? as c_int))
    }
    fn device_ordinal(_, class: *const c_char, native: usize, ordinal: Out<'_, c_int>) {
        give(ordinal, || Ok(kinds::device_ordinal(&name(class)?, native)? as c_int))
    }
    fn device_current(_, class: *const c_char, ordinal: Out<'_, c_int>) {
        give(ordinal, || Ok(kinds::current_device(&name(class)?)?.map_or(-1, |it| it as c_int)))
    }
    fn kind_create(_, class: *const c_char, args: Option<&KindArgs>, flags: c_ulong, kind: Out<'_, Handle>) {
        give_handle(kind, |place| place.and_then(|()| kinds::create(&name(class)?, choice(args)?, flags)))
    }
    fn kind_destroy(_, kind: Handle) {
        kinds::destroy(kind)
    }
    fn kind_get_class(_, kind: Handle, class: Out<'_, *const c_char>) {
        give(class, || Ok(kinds::facts(kind)?.class))
    }
    fn kind_get_description(_, kind: Handle, description: Out<'_, *const c_char>) {
        give(description, || Ok(kinds::facts(kind)?.description))
    }
    fn kind_get_device(_, kind: Handle, ordinal: Out<'_, c_int>) {
        give(ordinal, || Ok(kinds::facts(kind)?.device.map_or(-1, |device| device as c_int)))
    }
    fn kind_get_flags(_, kind: Handle, flags: Out<'_, c_ulong>) {
        // No kind is made with any other.
        give(flags, || kinds::facts(kind).map(|_| 0))
    }
    fn kind_get_owner(_, kind: Handle, owner: Out<'_, c_ulong>) {
        give(owner, || Ok(kinds::facts(kind)?.owner as c_ulong))
    }
    fn kind_set_data(_, kind: Handle, data: usize) {
        kinds::set_data(kind, data)
    }
    fn kind_get_data(_, kind: Handle, data: Out<'_, usize>) {
        give(data, || Ok(kinds::facts(kind)?.data))
    }
    fn kind_alloc(_, kind: Handle, size: usize, memory: Out<'_, usize>) {
        give(memory, || kinds::allocate(kind, size))
    }
    fn kind_free(_, kind: Handle, memory: usize) {
        kinds::free(kind, memory)
    }
    fn memcpy(_, dest: *mut u8, source: *const u8, size: usize) {
        kinds::copy(Dest::new(dest, size), Source::new(source, size))
    }

    fn segment_create(_, kind: Handle, memory: *mut u8, size: usize, segment: Out<'_, Handle>) {
        let size = if memory.is_null() { Size::Fixed(size) } else { Size::Lent(Lent::new(memory, size)) };
        give_handle(segment, |place| place.and_then(|()| spaces::create_segment(kind, size)))
    }
    fn segment_destroy(_, segment: Handle) {
        spaces::destroy_segment(segment)
    }
    fn segment_query(_, segment: Handle, kind: Out<'_, Handle>, memory: Out<'_, usize>, size: Out<'_, usize>) {
        spaces::segment_extent(segment).map(|extent| give_extent(extent, kind, memory, size))
    }

    fn space_create(routine, team: TeamHandle, kind: Handle, len: usize, space: Out<'_, Handle>) {
        give_handle(space, |place| spaces::create(routine, team, place.map(|()| Share::New(kind, Size::Fixed(len)))))
    }

    fn space_create_growing(routine, team: TeamHandle, kind: Handle, limit: usize, space: Out<'_, Handle>) {
        give_handle(space, |place| spaces::create(routine, team, place.map(|()| Share::New(kind, Size::Growing(limit)))))
    }

    fn team_create(routine, pes: *const c_int, count: c_int, tag: u64, team: Out<'_, TeamHandle>) {
        let made = has_place(&team).and_then(|()| teams::create(routine, array(pes, count.max(0) as usize), tag));
        give_if_wanted(team, made.as_ref().map_or(TeamHandle::INVALID, |&[team]| team));
        made.map(drop)
    }
    fn space_create_from(routine, team: TeamHandle, segment: Handle, space: Out<'_, Handle>) {
        give_handle(space, |place| spaces::create(routine, team, place.map(|()| Share::Segment(segment))))
    }
    fn space_destroy(routine, space: Handle) {
        spaces::destroy(routine, space, Unused::vouch())
    }
    fn space_query(_, space: Handle, kind: Out<'_, Handle>, base: Out<'_, usize>, size: Out<'_, usize>) {
        spaces::extent(space).map(|extent| give_extent(extent, kind, base, size))
    }
    fn space_free(routine, space: Handle, block: usize) {
        spaces::free(routine, space, block)
    }

    fn mirror_create(_, kind: Handle, size: usize, mirror: Out<'_, Handle>) {
        give_handle(mirror, |place| place.and_then(|()| mirrors::create(kind, size)))
    }
    fn mirror_destroy(_, mirror: Handle) {
        mirrors::destroy(mirror)
    }
    fn mirror_set(_, mirror: Handle, side: c_int, mode: c_int, data: *mut u8) {
        mirrors::set(mirror, side, mode, |len| Lent::new(data, len))
    }
    fn mirror_read(_, mirror: Handle, side: c_int, data: Out<'_, usize>) {
        give(data, || mirrors::read(mirror, side))
    }
    fn mirror_write(_, mirror: Handle, side: c_int, data: Out<'_, usize>) {
        give(data, || mirrors::write(mirror, side))
    }
    fn mirror_release(_, mirror: Handle, side: c_int) {
        mirrors::release(mirror, side)
    }
    fn mirror_take(_, mirror: Handle, side: c_int, data: Out<'_, usize>) {
        give(data, || mirrors::take(mirror, side))
    }
    fn mirror_has_valid(_, mirror: Handle, answer: Out<'_, c_int>) {
        give(answer, || mirrors::has_valid(mirror).map(c_int::from))
    }
    fn mirror_has_borrowed(_, mirror: Handle, side: c_int, answer: Out<'_, c_int>) {
        give(answer, || mirrors::has_borrowed(mirror, side).map(c_int::from))
    }
    fn mirror_needs_sync(_, mirror: Handle, side: c_int, answer: Out<'_, c_int>) {
        give(answer, || mirrors::needs_sync(mirror, side).map(c_int::from))
    }
    fn mirror_get_syncs(_, mirror: Handle, count: Out<'_, usize>) {
        give(count, || mirrors::syncs(mirror))
    }
}

fn allocate(routine: Routine, space: Handle, len: usize, align: usize, zeroed: bool) -> *mut u8 {
    let mut block = 0;
    status(routine, || {
        spaces::allocate(routine, space, len, align, zeroed).map(|made| block = made)
    });
    pointer(block)
}

#[unsafe(no_mangle)]
extern "C" fn shmemx_space_malloc(space: Handle, size: usize) -> *mut u8 {
    allocate(routine!("shmemx_space_malloc"), space, size, 1, false)
}

#[unsafe(no_mangle)]
extern "C" fn shmemx_space_calloc(space: Handle, count: usize, size: usize) -> *mut u8 {
    allocate(
        routine!("shmemx_space_calloc"),
        space,
        count.saturating_mul(size),
        1,
        true,
    )
}

#[unsafe(no_mangle)]
extern "C" fn shmemx_space_align(space: Handle, alignment: usize, size: usize) -> *mut u8 {
    allocate(
        routine!("shmemx_space_align"),
        space,
        size,
        alignment,
        false,
    )
}

#[unsafe(no_mangle)]
extern "C" fn shmemx_last_error() -> *const c_char {
    last_error()
}
