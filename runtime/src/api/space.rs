//! Symmetric heaps: allocating, freeing, and the phases in which an array is a plain slice.

use std::any::type_name;
use std::marker::PhantomData;
use std::ptr::{self, NonNull};
use std::sync::Arc;
use std::{mem, slice};

use bytemuck::Pod;
use oxshmem_framework::Arena as Segment;

use super::array::sealed::Key;
use super::context::complete_all;
use super::council::Council;
use super::{Local, SymArray, SymCell, Symmetric, Team};
use crate::failure::{Op, Routine};
use crate::kinds::{self, Kind, Result, refuse};
use crate::observe::Collective;
use crate::spaces;

/// Tells a space from every other that has arrays alive.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct SpaceId {
    council: Council,
    /// Among its team's spaces, from 1. The job's own heap is 0.
    serial: u64,
}

/// A symmetric heap: [the job's own](crate::Job::heap), or one that
/// [a team has made](Team::create_space) in memory of any [`Kind`].
///
/// Every method but `kind` is collective over the space's team. The members compare the call, its
/// type, its length and its array, and if they differ the job ends with a message that shows both.
pub struct Space<'team> {
    id: SpaceId,
    /// `None` for the job's own heap.
    inner: Option<Arc<spaces::Space>>,
    /// It uses the team's council, so it stays on the team's thread.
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
        self.space_of(kind, |op| {
            kinds::Segment::allocate(kind.clone(), bytes, &*op.world.components.host_kind)
        })
    }

    /// The same in memory that the program already has, aligned to 16 bytes.
    ///
    /// # Safety
    /// It is initialized memory of `kind`. It stays valid, and is used only through the space,
    /// until that is destroyed or the run has ended.
    pub unsafe fn adopt_space(&self, kind: &Kind, memory: *mut [u8]) -> Result<Space<'_>> {
        let address = memory.expose_provenance();
        // SAFETY: as the caller promises.
        self.space_of(kind, |_| unsafe {
            kinds::Segment::adopt(kind.clone(), address, memory.len())
        })
    }

    fn space_of(
        &self,
        kind: &Kind,
        segment: impl FnOnce(Op) -> Result<kinds::Segment>,
    ) -> Result<Space<'_>> {
        let (routine, council) = (routine!("Team::create_space"), self.council);
        council.meet(routine, (), || "making a space");
        let op = routine.begin()?;
        let own = || {
            if !kind.is_current() {
                refuse!(State, "{kind} was opened in an earlier run: open it again");
            }
            segment(op).map(Arc::new)
        };
        let inner = op.create_space(op.world.teams.get(council.0)?, own())?;
        self.spaces.update(|made| made + 1);
        let serial = self.spaces.get();
        Ok(Space {
            id: SpaceId { council, serial },
            inner: Some(inner),
            team: PhantomData,
        })
    }
}

impl Space<'_> {
    pub(super) fn heap(council: Council) -> Self {
        Self {
            id: SpaceId { council, serial: 0 },
            inner: None,
            team: PhantomData,
        }
    }

    /// What this PE's part is made of.
    pub fn kind(&self) -> &Kind {
        static HOST: Kind = Kind::HOST;
        self.inner.as_ref().map_or(&HOST, |inner| inner.kind())
    }

    /// Allocates `len` elements, all zero. It fails on all members or none.
    #[inline]
    pub fn array<T: Pod>(&self, len: usize) -> Result<SymArray<'_, T>> {
        self.allocate(len, 1, true)
    }

    /// The same, at a multiple of `align` bytes, which is a power of two.
    pub fn array_aligned<T: Pod>(&self, len: usize, align: usize) -> Result<SymArray<'_, T>> {
        if !align.is_power_of_two() {
            refuse!(Argument, "the alignment is {align}: give a power of two");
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

    #[inline(always)]
    fn allocate<T: Pod>(&self, len: usize, align: usize, zeroed: bool) -> Result<SymArray<'_, T>> {
        const { assert!(size_of::<T>() > 0, "a symmetric element must have a size") };
        let (routine, council) = (routine!("Space::array"), self.id.council);
        let (element, align) = (type_name::<T>(), align.max(align_of::<T>()));
        // An empty array has an address of its own too, which is its identity.
        let bytes = len.saturating_mul(size_of::<T>()).max(1);
        let key = (self.id.serial, element, len, bytes, align);
        let doing = || format!("[{element}; {len}], aligned to {align}");
        complete_all(routine);
        let start = match &self.inner {
            Some(inner) => {
                council.meet(routine, key, doing);
                ptr::with_exposed_provenance_mut(
                    routine.begin()?.allocate_in(inner, bytes, align, zeroed)?,
                )
            }
            None => routine.observe_result(
                || Collective::Allocate { len: bytes, align }.over_job(),
                |block: &*mut u8| block.addr(),
                #[inline(always)]
                |op| {
                    let place = |block: Option<_>| block.map(|block| op.heap_offset(block));
                    let block = op.allocate_if_room(bytes, align, zeroed);
                    council.agree(op, (key, place(block)), doing)?;
                    if let Some(block) = block {
                        return Ok(block);
                    }
                    // Growing takes collectives of the world team, which a wrong program can upset.
                    let block = op.allocate(bytes, align, zeroed)?;
                    let heap = op.world.segments.len(Segment::HEAP);
                    council.agree(op, (place(block), heap), || {
                        format!("a heap of {heap} bytes")
                    })?;
                    Ok(block.unwrap_or_default())
                },
            ),
        };
        let Some(start) = NonNull::new(start.cast()) else {
            refuse!(Failed, "the symmetric heap has no room for {}", doing());
        };
        Ok(SymArray {
            start,
            len,
            space: self.id,
            borrow: PhantomData,
        })
    }

    /// Frees an array, a cell or a lock, once every member's operations are complete. Panics if it
    /// is another space's.
    #[inline(always)]
    #[track_caller]
    pub fn free(&self, block: impl Symmetric) {
        let (routine, array) = (routine!("Space::free"), block.array(Key(())));
        let start = array.start.as_ptr().cast::<u8>();
        self.check_owns(array);
        complete_all(routine);
        match &self.inner {
            Some(inner) => {
                self.meet_on(routine, array);
                let freed = routine
                    .begin()
                    .and_then(|op| op.free_in(inner, start.addr()));
                routine.guard(|| freed.map_err(oxshmem_framework::Error::failed));
            }
            None => routine.observe(
                || Collective::Free { block: start }.over_job(),
                #[inline(always)]
                |op| {
                    // Nothing can allocate it again before the agreement.
                    op.free(start)?;
                    self.agree_on(op, array)?;
                    op.trim_heap();
                    Ok(())
                },
            ),
        }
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
    ///
    /// The array cannot be a target meanwhile:
    ///
    /// ```compile_fail,E0502
    /// oxshmem::run(|job| {
    ///     let mut keys = job.array::<i32>(3).unwrap();
    ///     job.with_slice(&mut keys, |_| job.store(&keys[0], 1, 0));
    /// });
    /// ```
    ///
    /// And the slice cannot be kept:
    ///
    /// ```compile_fail
    /// oxshmem::run(|job| {
    ///     let mut keys = job.array::<i32>(3).unwrap();
    ///     let kept = job.with_slice(&mut keys, |keys| keys);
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
    ///
    /// ```compile_fail,E0505
    /// oxshmem::run(|job| {
    ///     let space = job.world().create_space(&oxshmem::kinds::Kind::HOST, 4096).unwrap();
    ///     let array = space.array::<u8>(1).unwrap();
    ///     space.destroy().unwrap();
    ///     array[0].set(1);
    /// });
    /// ```
    pub fn destroy(self) -> Result<()> {
        let (routine, SpaceId { council, serial }) = (routine!("Space::destroy"), self.id);
        let inner = self.inner.expect("the job only lends its own heap");
        complete_all(routine);
        council.meet(routine, serial, || format!("the team's space {serial}"));
        let op = routine.begin()?;
        op.destroy_space(op.world.teams.get(council.0)?, inner)
    }

    #[inline(always)]
    #[track_caller]
    fn check_owns<T>(&self, array: &SymArray<'_, T>) {
        assert!(
            array.space == self.id,
            "the array is from another space: call this on the one that allocated it"
        );
    }

    fn meet_on<T>(&self, routine: Routine, array: &SymArray<'_, T>) {
        let what = || Collective::Sync.over(self.id.council.0);
        routine.observe(what, |op| self.agree_on(op, array));
    }

    /// Its place names an array, since all members allocated it alike.
    #[inline(always)]
    fn agree_on<T>(&self, op: Op, array: &SymArray<'_, T>) -> oxshmem_framework::Result<()> {
        let start = array.start.as_ptr().cast::<u8>();
        let offset = match &self.inner {
            Some(inner) => inner.offset_of(start.addr()),
            None => op.heap_offset(start),
        };
        let (element, len) = (type_name::<T>(), array.len);
        let doing = || format!("the [{element}; {len}] at offset {offset}");
        self.id.council.agree(op, (self.id.serial, offset), doing)
    }
}
