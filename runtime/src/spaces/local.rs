//! This PE's own addresses, once they may be on a device: their kinds, and copies between them.

use std::cell::Cell;
use std::mem::MaybeUninit;

use oxshmem_framework::Result;

use crate::failure::end_job;
use crate::kinds::{self, Kind, Lanes, Memory};
use crate::world::{self, World};

impl World {
    /// The kind of a local buffer, and whether the transport may be given its address.
    pub(crate) fn kind_of(&self, address: usize) -> Result<(Kind, bool)> {
        // These cannot turn into device memory, so the driver need not be asked.
        if !kinds::has_devices() || self.segments.find(address, 1).is_some() || is_on_stack(address)
        {
            return Ok((Kind::HOST, true));
        }
        let (kind, is_registered) = match self.spaces.find(address) {
            Some(space) => (space.kind().clone(), space.home.is_registered),
            None => (Kind::of(address)?, false),
        };
        let is_reachable = is_registered || kind.gpu().is_none();
        Ok((kind, is_reachable))
    }

    /// A copy within this process, complete on return.
    ///
    /// # Safety
    /// Both ranges are valid, in memory of any kind.
    pub(crate) unsafe fn copy_any_kind(
        &self,
        dest: *mut u8,
        source: *const u8,
        len: usize,
    ) -> Result<()> {
        let (dest, source) = (dest.expose_provenance(), source.expose_provenance());
        let (to, from) = (self.kind_of(dest)?.0, self.kind_of(source)?.0);
        // SAFETY: as the caller promises.
        unsafe { Lanes::default().copy_now(to.memory(dest, len), from.memory(source, len)) }
    }

    /// Checks that variables to wait on are symmetric, and says whether they are on a device.
    #[inline]
    pub(crate) fn locate_watched(&self, address: usize, len: usize) -> Result<bool> {
        match self.spaces.locate(address, len)? {
            Some(space) => Ok(space.kind().gpu().is_some()),
            None => self.segments.locate(address, len).map(|_| false),
        }
    }
}

/// Reads a variable for which [`World::locate_watched`] said true, or ends the job.
///
/// # Safety
/// `T` is an integer of at most 8 bytes.
#[cold]
pub(crate) unsafe fn load_from_device<T>(variable: *const T) -> T {
    let mut value = MaybeUninit::<T>::zeroed();
    let local = Memory::host(value.as_mut_ptr().expose_provenance(), size_of::<T>());
    let load = || {
        let (kind, _) = world::current()?.kind_of(variable.addr())?;
        // SAFETY: the variable is checked, and the copy is complete on return.
        unsafe { Lanes::default().copy_now(local, kind.memory(variable.addr(), local.len)) }
    };
    load().unwrap_or_else(|error| end_job(error.context("cannot read a watched variable")));
    // SAFETY: an integer is valid for any bits.
    unsafe { value.assume_init() }
}

fn is_on_stack(address: usize) -> bool {
    thread_local!(static STACK: Cell<Option<(usize, usize)>> = const { Cell::new(None) });
    let (bottom, top) = STACK.get().unwrap_or_else(own_stack);
    STACK.set(Some((bottom, top)));
    // Only the part in use counts, and none of it on a coroutine's stack.
    let here = (&raw const top).addr();
    bottom <= here && (here..top).contains(&address)
}

fn own_stack() -> (usize, usize) {
    let (mut bottom, mut len) = (std::ptr::null_mut(), 0);
    // SAFETY: the attributes are used only once the first call has filled them.
    unsafe {
        let mut attributes = std::mem::zeroed();
        if libc::pthread_getattr_np(libc::pthread_self(), &raw mut attributes) == 0 {
            libc::pthread_attr_getstack(&raw const attributes, &raw mut bottom, &raw mut len);
            libc::pthread_attr_destroy(&raw mut attributes);
        }
    }
    (bottom.addr(), bottom.addr() + len)
}
