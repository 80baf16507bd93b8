//! Mirrors for Rust: borrows do at compile time what the C API checks at run time.

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::sync::Mutex;
use std::{ptr, slice};

use crate::routines::{
    Allocation, Content, Kind, Lent, MirrorState, Result, Which, bail, lock_mutex as lock,
};

mod sealed {
    pub trait Side {
        const WHICH: super::Which;
    }
}

/// [`OnHost`] or [`OnDevice`].
pub trait Side: sealed::Side {}

/// A mirror's side in host memory. Its guards are slices.
#[derive(Clone, Copy, Debug)]
pub struct OnHost;

/// A mirror's side in memory of its kind. Its guards give only a pointer.
#[derive(Clone, Copy, Debug)]
pub struct OnDevice;

impl Side for OnHost {}
impl Side for OnDevice {}

impl sealed::Side for OnHost {
    const WHICH: Which = Which::Host;
}

impl sealed::Side for OnDevice {
    const WHICH: Which = Which::Device;
}

/// One buffer of fixed size with a host side and a device side, copied only when one is stale.
///
/// It may borrow host memory for `'a`. No copy outlasts the call that began it, so forgetting a
/// mirror or a guard does no harm.
///
/// ```
/// use oxshmem::kinds::{Kind, Mirror, OnDevice, OnHost};
///
/// let mut mirror = Mirror::new(&Kind::HOST, 3);
/// mirror.set_copy(OnHost, &[1, 2, 3])?;
/// mirror.write(OnHost)?[0] = 7;
/// let (host, device) = (mirror.read(OnHost)?, mirror.read(OnDevice)?);
/// assert_eq!(*host, [7, 2, 3]);
/// assert_ne!(device.as_ptr(), host.as_ptr());
/// assert_eq!(mirror.syncs(), 1);
/// # Ok::<(), oxshmem::kinds::Error>(())
/// ```
///
/// There is no access while a write is outstanding, and no write while a read is.
pub struct Mirror<'a> {
    state: Mutex<MirrorState>,
    lent: PhantomData<&'a mut [u8]>,
}

impl<'a> Mirror<'a> {
    /// A mirror of `len` bytes whose device side is of `kind`. Neither side is valid.
    pub fn new(kind: &Kind, len: usize) -> Self {
        Self {
            state: Mutex::new(MirrorState::new(kind.clone(), len)),
            lent: PhantomData,
        }
    }

    /// Makes this side alone valid, with a copy of `data`.
    pub fn set_copy<S: Side>(&mut self, _side: S, data: &[u8]) -> Result<()> {
        self.check_len(data)?;
        lock(&self.state).set(S::WHICH, Content::Copy(data.into()))
    }

    /// Makes this side alone valid, in memory of that side's kind.
    pub fn set_owned<S: Side>(&mut self, _side: S, memory: Allocation) -> Result<()> {
        lock(&self.state).set(S::WHICH, Content::Own(&mut Some(memory)))
    }

    /// Makes the host side alone valid, in `buffer`.
    pub fn lend(&mut self, buffer: &'a mut [u8]) -> Result<()> {
        self.check_len(buffer)?;
        // SAFETY: it is the mirror's for as long as that can be used.
        let buffer = unsafe { Lent::new(buffer.as_mut_ptr(), buffer.len()) };
        lock(&self.state).set(Which::Host, Content::Borrow(buffer))
    }

    /// Makes the device side alone valid, in `buffer`.
    ///
    /// # Safety
    /// It is initialized memory of the mirror's kind and length. It stays valid, and is used only
    /// through the mirror, until it is taken back or replaced.
    pub unsafe fn lend_device(&mut self, buffer: *mut u8) -> Result<()> {
        let mut state = lock(&self.state);
        // SAFETY: as the caller promises.
        let buffer = unsafe { Lent::new(buffer, state.len()) };
        state.set(Which::Device, Content::Borrow(buffer))
    }

    /// Brings the lent host buffer up to date and returns it. That side becomes stale.
    pub fn take(&mut self) -> Result<&'a mut [u8]> {
        let mut state = lock(&self.state);
        let buffer = ptr::with_exposed_provenance_mut(state.take(Which::Host)?);
        // SAFETY: it is the slice that `lend` was given, which the mirror has now forgotten.
        Ok(unsafe { slice::from_raw_parts_mut(buffer, state.len()) })
    }

    /// The same for the lent device buffer.
    pub fn take_device(&mut self) -> Result<*mut u8> {
        let address = lock(&self.state).take(Which::Device)?;
        Ok(ptr::with_exposed_provenance_mut(address))
    }

    /// Brings this side up to date. It is an error if neither is valid.
    pub fn read<S: Side>(&self, _side: S) -> Result<Reading<'_, S>> {
        Access::begin(&self.state, MirrorState::read).map(Reading)
    }

    /// The same, and the other side becomes stale.
    pub fn write<S: Side>(&mut self, _side: S) -> Result<Writing<'_, S>> {
        Access::begin(&self.state, MirrorState::write).map(Writing)
    }

    /// Whether either side is valid.
    pub fn has_valid(&self) -> bool {
        lock(&self.state).has_valid()
    }

    /// Whether this side is in a buffer that was lent.
    pub fn has_borrowed<S: Side>(&self, _side: S) -> bool {
        lock(&self.state).has_borrowed(S::WHICH)
    }

    /// Whether reading this side would copy.
    pub fn needs_sync<S: Side>(&self, _side: S) -> bool {
        lock(&self.state).needs_sync(S::WHICH)
    }

    /// How often it has copied from one side to the other.
    pub fn syncs(&self) -> usize {
        lock(&self.state).syncs()
    }

    fn check_len(&self, data: &[u8]) -> Result<()> {
        let (given, len) = (data.len(), lock(&self.state).len());
        if given != len {
            bail!(Argument, "the data has {given} bytes, and the mirror {len}");
        }
        Ok(())
    }
}

struct Access<'m, S: Side> {
    state: &'m Mutex<MirrorState>,
    bytes: *mut [u8],
    side: PhantomData<S>,
}

impl<'m, S: Side> Access<'m, S> {
    fn begin(
        state: &'m Mutex<MirrorState>,
        how: fn(&mut MirrorState, Which) -> Result<usize>,
    ) -> Result<Self> {
        let mut locked = lock(state);
        let start = ptr::with_exposed_provenance_mut(how(&mut locked, S::WHICH)?);
        Ok(Self {
            state,
            bytes: ptr::slice_from_raw_parts_mut(start, locked.len()),
            side: PhantomData,
        })
    }
}

impl<S: Side> Drop for Access<'_, S> {
    fn drop(&mut self) {
        // It fails only with no access outstanding, and this is one.
        let _ = lock(self.state).release(S::WHICH);
    }
}

/// A read of one side of a [`Mirror`], which ends when this is dropped.
pub struct Reading<'m, S: Side>(Access<'m, S>);

/// A write of one side of a [`Mirror`], which ends when this is dropped.
pub struct Writing<'m, S: Side>(Access<'m, S>);

impl Reading<'_, OnDevice> {
    /// For a kernel, which must be complete before the guard is dropped.
    pub fn as_ptr(&self) -> *const u8 {
        self.0.bytes.cast()
    }
}

impl Writing<'_, OnDevice> {
    /// For a kernel, which must be complete before the guard is dropped.
    pub fn as_mut_ptr(&mut self) -> *mut u8 {
        self.0.bytes.cast()
    }
}

impl Deref for Reading<'_, OnHost> {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        // SAFETY: the side is valid, and nothing changes a valid side while it has a reader.
        unsafe { &*self.0.bytes }
    }
}

impl Deref for Writing<'_, OnHost> {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        // SAFETY: the side is valid, and the guard has the only borrow of the mirror.
        unsafe { &*self.0.bytes }
    }
}

impl DerefMut for Writing<'_, OnHost> {
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: as for `deref`.
        unsafe { &mut *self.0.bytes }
    }
}
