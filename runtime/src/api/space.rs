//! Symmetric heaps: allocating, freeing, and the phases in which an array is a plain slice.

use std::any::type_name;
use std::marker::PhantomData;
use std::ptr::{self, NonNull};
use std::{mem, slice};

use bytemuck::Pod;

use super::array::sealed::Key;
use super::context::complete_all;
use super::{Local, Lock, SymArray, SymCell, Symmetric, Team, unused};
use crate::routines::alike::{Home, Twin, Wanted};
use crate::routines::extensions::kinds::{self, DeviceChoice};
use crate::routines::extensions::spaces::Size;
use crate::routines::{Kind, Lent, Result, Routine, bail};

impl Kind {
    /// Opens a device of a class such as `"cuda"`, or with `ordinal` 0 a plugin's class of host memory.
    /// The runtime must be initialized.
    pub fn open(class: &str, ordinal: u32) -> Result<Self> {
        kinds::open(
            class,
            DeviceChoice {
                ordinal,
                ..DeviceChoice::default()
            },
        )
    }

    /// How many devices of a class such as `"cuda"` this PE can open, within a [`run`](crate::run).
    pub fn device_count(class: &str) -> Result<usize> {
        kinds::device_count(class)
    }
}

/// A symmetric heap: [the job's own](crate::Job::heap), or one that
/// [a team has made](Team::create_space) in memory of any [`Kind`].
///
/// Every method but `kind` is collective over the space's team. The members compare the call, its
/// type, its length and its array, and if they differ the job ends with a message that shows both.
pub struct Space<'team> {
    home: Home,
    kind: Kind,
    /// It uses the team's twin, so it stays on the team's thread.
    team: PhantomData<&'team Team<'team>>,
}

impl Team<'_> {
    /// Makes a space of `bytes` of `kind` on each member, or of `SHMEM_DEVICE_SYMMETRIC_SIZE` for 0.
    /// It is collective, and fails on all members or none. They may give different kinds, each
    /// opened in this run.
    ///
    /// ```
    /// use oxshmem::{Local, kinds::Kind};
    ///
    /// oxshmem::run(|job| {
    ///     let kind = Kind::open("cuda", 0).unwrap_or(Kind::HOST);
    ///     let space = job.world().create_space(&kind, 1 << 20)?;
    ///     let array = space.array::<f32>(2)?;
    ///     job.put(&array, &[1.0, 2.0], (job.pe() + 1) % job.n_pes());
    ///     job.barrier();
    ///     assert_eq!(array.read_vec(), [1.0, 2.0]);
    ///     space.destroy()
    /// });
    /// ```
    pub fn create_space(&self, kind: &Kind, bytes: usize) -> Result<Space<'_>> {
        self.space_of(kind, Size::Fixed(bytes))
    }

    /// The same for a space that grows as the heap does, at fixed addresses, up to `limit` bytes on
    /// each member. For 0 that is its share of the node's memory, or on a device 512 GiB.
    pub fn create_growing_space(&self, kind: &Kind, limit: usize) -> Result<Space<'_>> {
        self.space_of(kind, Size::Growing(limit))
    }

    /// A space of fixed size in memory that the program already has, aligned to 16 bytes.
    ///
    /// # Safety
    /// It is initialized memory of `kind`. It stays valid, and is used only through the space,
    /// until that is destroyed or the run has ended.
    pub unsafe fn adopt_space(&self, kind: &Kind, memory: *mut [u8]) -> Result<Space<'_>> {
        // SAFETY: as the caller promises.
        self.space_of(
            kind,
            Size::Lent(unsafe { Lent::new(memory.cast::<u8>(), memory.len()) }),
        )
    }

    fn space_of(&self, kind: &Kind, size: Size) -> Result<Space<'_>> {
        let home = self
            .twin
            .create_space(routine!("Team::create_space"), kind, size)?;
        Ok(Space {
            home,
            kind: kind.clone(),
            team: PhantomData,
        })
    }
}

impl Space<'_> {
    pub(super) fn heap(twin: Twin) -> Self {
        Self {
            home: twin.heap(),
            kind: Kind::HOST,
            team: PhantomData,
        }
    }

    /// What this PE's part is made of.
    pub fn kind(&self) -> &Kind {
        &self.kind
    }

    /// Allocates `len` elements, all zero. It fails on all members or none.
    #[inline]
    pub fn array<T: Pod>(&self, len: usize) -> Result<SymArray<'_, T>> {
        self.allocate(len, 1, true)
    }

    /// The same, at a multiple of `align` bytes, which is a power of two.
    pub fn array_aligned<T: Pod>(&self, len: usize, align: usize) -> Result<SymArray<'_, T>> {
        if !align.is_power_of_two() {
            bail!(Argument, "the alignment is {align}: give a power of two");
        }
        self.allocate(len, align, true)
    }

    /// The same, but its elements hold whatever the memory held before.
    #[inline]
    pub fn array_unzeroed<T: Pod>(&self, len: usize) -> Result<SymArray<'_, T>> {
        self.allocate(len, 1, false)
    }

    /// Allocates one element. Each PE's copy has that PE's `value` before any returns.
    pub fn cell<T: Pod>(&self, value: T) -> Result<SymCell<'_, T>> {
        let cell = SymCell(self.array_unzeroed(1)?);
        cell.set(value);
        self.meet_on(routine!("Space::cell"), &cell.0);
        Ok(cell)
    }

    /// A new lock of the space's team, which nobody holds.
    pub fn create_lock(&self) -> Result<Lock<'_>> {
        self.array(1).map(SymCell).map(Lock)
    }

    #[inline(always)]
    fn allocate<T: Pod>(&self, len: usize, align: usize, zeroed: bool) -> Result<SymArray<'_, T>> {
        const { assert!(size_of::<T>() > 0, "a symmetric element must have a size") };
        let (routine, element, align) = (
            routine!("Space::array"),
            type_name::<T>(),
            align.max(align_of::<T>()),
        );
        // An empty array has an address of its own too, which is its identity.
        let wanted = Wanted {
            len: len.saturating_mul(size_of::<T>()).max(1),
            align,
            zeroed,
        };
        let doing = || format!("[{element}; {len}], aligned to {align}");
        complete_all(routine);
        let address = self.home.allocate(routine, wanted, (element, len), doing)?;
        let start =
            NonNull::new(ptr::with_exposed_provenance_mut(address)).expect("a block is not at 0");
        Ok(SymArray {
            start,
            len,
            home: self.home,
            borrow: PhantomData,
        })
    }

    /// Frees an array, a cell or a lock, once every member's operations are complete. Panics if it
    /// is another space's.
    #[inline(always)]
    #[track_caller]
    pub fn free(&self, block: impl Symmetric) {
        let (routine, array) = (routine!("Space::free"), block.array(Key(())));
        self.check_owns(array);
        complete_all(routine);
        self.home
            .free(routine, array.start.addr().get(), || shown(array));
    }

    /// Gives `array` a new length, keeping its elements and adding zeros. After an error it is as
    /// it was. Panics if it is another space's.
    #[track_caller]
    pub fn resize<'a, T: Pod>(&'a self, array: &mut SymArray<'a, T>, len: usize) -> Result<()> {
        self.check_owns(array);
        let (new, kept) = (self.array(len)?, len.min(array.len));
        new[..kept].write(&array[..kept]);
        self.free(mem::replace(array, new));
        Ok(())
    }

    /// Runs `body` with this PE's copy of `array` as a plain slice. Panics if it is another space's,
    /// or on a device.
    ///
    /// All members enter and leave together, and each gives up the array meanwhile, so nothing can
    /// write to it from outside. Every operation issued before is complete.
    ///
    /// ```
    /// oxshmem::run(|job| {
    ///     let mut keys = job.array::<i32>(3)?;
    ///     job.put(&keys, &[3, 1, 2], (job.pe() + 1) % job.n_pes());
    ///     job.with_slice(&mut keys, |keys| keys.sort());
    ///     assert_eq!(job.load(&keys[0], 0), 1);
    ///     oxshmem::Result::Ok(())
    /// });
    /// ```
    #[track_caller]
    pub fn with_slice<T: Pod, R>(
        &self,
        array: &mut SymArray<'_, T>,
        body: impl FnOnce(&mut [T]) -> R,
    ) -> R {
        /// Also when `body` unwinds: a PE that left early could write to those still inside.
        struct Leave<'a, T: Pod>(&'a Space<'a>, &'a SymArray<'a, T>);

        impl<T: Pod> Drop for Leave<'_, T> {
            fn drop(&mut self) {
                let routine = routine!("the end of Space::with_slice");
                self.0.meet_on(routine, self.1);
            }
        }

        let (routine, kind) = (routine!("Space::with_slice"), self.kind());
        self.check_owns(array);
        assert!(
            kind.device().is_none(),
            "the array is on {kind}, where the CPU cannot reach it: copy it with Local::read"
        );
        complete_all(routine);
        self.meet_on(routine, array);
        let _leave = Leave(self, array);
        // SAFETY: every member has lent its array mutably, with nothing in flight, until all leave.
        body(unsafe { slice::from_raw_parts_mut(array.start.as_ptr(), array.len) })
    }

    /// Destroys the space, and any arrays that are left in it. A space that is only dropped stays
    /// until the end of the run.
    pub fn destroy(mut self) -> Result<()> {
        let routine = routine!("Space::destroy");
        complete_all(routine);
        self.home.destroy(routine, unused(&mut self))
    }

    #[inline(always)]
    #[track_caller]
    fn check_owns<T>(&self, array: &SymArray<'_, T>) {
        assert!(
            array.home == self.home,
            "the array is from another space: call this on the one that allocated it"
        );
    }

    fn meet_on<T>(&self, routine: Routine, array: &SymArray<'_, T>) {
        self.home
            .meet_on(routine, array.start.addr().get(), || shown(array));
    }
}

fn shown<T>(array: &SymArray<'_, T>) -> String {
    format!("[{}; {}]", type_name::<T>(), array.len)
}
