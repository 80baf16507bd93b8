//! Waiting for, and testing, variables of this PE that others update.

use std::cell::Cell;
use std::sync::atomic::Ordering::Acquire;
use std::sync::atomic::{
    AtomicI16, AtomicI32, AtomicI64, AtomicIsize, AtomicU16, AtomicU32, AtomicU64, AtomicUsize,
};

use oxshmem_framework::Result;
use oxshmem_framework::sanitizer::Ignored;

use super::{Call, CtxHandle, Routine};
use crate::failure::{Op, bail};
use crate::observe::What;
use crate::{direct, polling, wait, world};

/// A type that can be waited on.
pub trait Watched: Copy + Ord + TryInto<i128> {
    /// `address` is valid and aligned.
    unsafe fn load(address: *const Self) -> Self;
}

macro_rules! watched {
    ($($type:ty: $atomic:ty),*) => {$(
        impl Watched for $type {
            #[inline(always)]
            unsafe fn load(address: *const Self) -> Self {
                // SAFETY: as the caller promises.
                unsafe { <$atomic>::from_ptr(address.cast_mut()) }.load(Acquire)
            }
        }
    )*};
}

watched!(i16: AtomicI16, i32: AtomicI32, i64: AtomicI64, u16: AtomicU16, u32: AtomicU32, u64: AtomicU64);
watched!(isize: AtomicIsize, usize: AtomicUsize);

pub const CMP_NE: i32 = 2;

/// A `SHMEM_CMP_*` constant, as the orderings that satisfy it: less, equal and greater from bit 0.
#[derive(Clone, Copy)]
struct Comparison(u8);

impl Comparison {
    #[inline(always)]
    fn new(constant: i32) -> Option<Self> {
        // EQ, NE, GT, GE, LT, LE.
        let orderings = [0b010, 0b101, 0b100, 0b110, 0b001, 0b011];
        orderings
            .get((constant as usize).wrapping_sub(1))
            .copied()
            .map(Self)
    }

    #[inline(always)]
    fn holds<T: Ord>(self, value: T, operand: T) -> bool {
        self.0 >> (value.cmp(&operand) as i8 + 1) & 1 == 1
    }
}

/// What the variables are compared with.
#[derive(Clone, Copy)]
pub enum Operand<T> {
    Same(T),
    Each(*const T),
}

/// The variables of a wait or test.
#[derive(Clone, Copy)]
pub struct Set<T> {
    pub variables: *const T,
    pub count: usize,
    /// Null, or non-zero for each variable to leave out.
    pub status: *const i32,
    pub comparison: i32,
    pub operand: Operand<T>,
}

/// A [`Set`] whose arguments are checked.
#[derive(Clone, Copy)]
struct Checked<T> {
    set: Set<T>,
    comparison: Comparison,
    is_on_device: bool,
}

impl<T: Watched> Set<T> {
    fn one(variable: *const T, comparison: i32, operand: T) -> Self {
        Self {
            variables: variable,
            count: 1,
            status: std::ptr::null(),
            comparison,
            operand: Operand::Same(operand),
        }
    }

    /// The caller vouches for `status` and the operands.
    #[inline]
    unsafe fn run<R>(self, routine: Routine, body: impl FnOnce(Op, Checked<T>) -> Result<R>) -> R {
        let what = || What::Watch {
            variables: self.variables.cast(),
            count: self.count,
            size: size_of::<T>(),
            comparison: self.comparison,
            operand: match self.operand {
                Operand::Same(operand) => operand.try_into().ok(),
                Operand::Each(_) => None,
            },
        };
        routine.observe(what, move |op| {
            let Some(comparison) = Comparison::new(self.comparison) else {
                bail!(
                    "cmp is {}, which is none of the SHMEM_CMP constants",
                    self.comparison
                );
            };
            let mut is_on_device = false;
            if self.count > 0 {
                is_on_device = op.world.locate_watched(
                    self.variables.addr(),
                    self.count.saturating_mul(size_of::<T>()),
                )?;
                if !self.variables.is_aligned() {
                    bail!("address {:p} is misaligned for its type", self.variables);
                }
            }
            let checked = Checked {
                set: self,
                comparison,
                is_on_device,
            };
            body(op, checked)
        })
    }
}

impl<T: Watched> Checked<T> {
    /// The indices in the set, from `start` on and round again.
    #[inline]
    fn indices(self, start: usize) -> impl Iterator<Item = usize> {
        let Set { count, status, .. } = self.set;
        // SAFETY: `status` is null or has `count` elements.
        let is_in =
            move |&index: &usize| status.is_null() || unsafe { status.add(index).read() } == 0;
        (start..count).chain(0..start).filter(is_in)
    }

    fn is_empty(self) -> bool {
        self.indices(0).next().is_none()
    }

    /// The variable's value, if it satisfies the condition.
    #[inline]
    fn satisfied(self, index: usize) -> Option<T> {
        // SAFETY: the variables are checked, and there are as many operands.
        let (value, operand) = unsafe {
            let operand = match self.set.operand {
                Operand::Same(operand) => operand,
                Operand::Each(operands) => operands.add(index).read(),
            };
            let variable = self.set.variables.wrapping_add(index);
            match self.is_on_device {
                true => (crate::spaces::load_from_device(variable), operand),
                false => (T::load(variable), operand),
            }
        };
        self.comparison.holds(value, operand).then_some(value)
    }

    /// Starts anywhere, so that a series of calls finds each satisfied variable in the end.
    fn any(self) -> Option<usize> {
        thread_local!(static SEED: Cell<u64> = const { Cell::new(1) });
        SEED.set(
            SEED.get()
                .wrapping_mul(6_364_136_223_846_793_005)
                .wrapping_add(1),
        );
        let start = ((u128::from(SEED.get()) * self.set.count as u128) >> 64) as usize;
        self.indices(start)
            .find(|&index| self.satisfied(index).is_some())
    }

    /// `found` has room for all the indices.
    unsafe fn some(self, found: *mut usize) -> Option<usize> {
        let satisfied = self
            .indices(0)
            .filter(|&index| self.satisfied(index).is_some());
        // SAFETY: as the caller promises.
        let written = satisfied
            .enumerate()
            .map(|(at, index)| unsafe { found.add(at).write(index) });
        Some(written.count()).filter(|&count| count > 0)
    }
}

/// If the arguments are plainly right, a test that gives the value once it satisfies the condition.
#[inline(always)]
fn plain_test<T: Watched>(
    variable: *const T,
    comparison: i32,
    operand: T,
) -> Option<impl Fn() -> Option<T>> {
    let comparison = Comparison::new(comparison)?;
    let is_right = variable.is_aligned() && direct::is_symmetric(variable.addr(), size_of::<T>());
    is_right.then_some(move || {
        // SAFETY: it is symmetric and aligned.
        let value = unsafe { T::load(variable) };
        comparison.holds(value, operand).then_some(value)
    })
}

/// Returns the value that ended the wait.
#[inline(never)]
pub fn wait_until<T: Watched>(
    routine: Routine,
    variable: *const T,
    comparison: i32,
    operand: T,
) -> T {
    if let Some(test) = plain_test(variable, comparison, operand)
        && let Some(value) = world::get().and_then(|world| wait::glance(world, test))
    {
        return value;
    }
    let set = Set::one(variable, comparison, operand);
    // SAFETY: the set has no arrays of the caller's.
    unsafe { set.run(routine, |op, set| op.wait_until(None, || set.satisfied(0))) }
}

#[inline(never)]
pub fn test<T: Watched>(routine: Routine, variable: *const T, comparison: i32, operand: T) -> bool {
    let test = plain_test(variable, comparison, operand).filter(|_| direct::are_reads_open());
    // SAFETY: the set has no arrays of the caller's.
    test.is_some_and(|test| test().is_some())
        || unsafe { test_all(routine, Set::one(variable, comparison, operand)) }
}

/// `shmem_signal_fetch`.
pub fn fetch_signal(routine: Routine, signal: *const u64) -> u64 {
    const CMP_GE: i32 = 4;
    if !CtxHandle::DEFAULT.is_bare() {
        let _ignored = Ignored::begin();
        routine.run(|op| op.world.progress());
    }
    let value = wait_until(routine, signal, CMP_GE, 0);
    if !direct::are_reads_open() {
        note_read(routine, signal, value);
    }
    value
}

#[inline(never)]
pub unsafe fn wait_all<T: Watched>(routine: Routine, set: Set<T>) {
    let wait = |op: Op, set: Checked<T>| {
        set.indices(0)
            .try_for_each(|index| op.wait_until(None, || set.satisfied(index)).map(drop))
    };
    // SAFETY: the caller vouches for the set.
    unsafe { set.run(routine, wait) }
}

#[inline(never)]
pub unsafe fn test_all<T: Watched>(routine: Routine, set: Set<T>) -> bool {
    let all = |set: Checked<T>| {
        set.indices(0)
            .all(|index| set.satisfied(index).is_some())
            .then_some(true)
    };
    // SAFETY: the caller vouches for the set.
    unsafe { set.run(routine, |op, set| set.or_idle(op, all(set), false)) }
}

/// The index of a satisfied variable; `usize::MAX` if the set is empty or, in a test, none is.
#[inline(never)]
pub unsafe fn any<T: Watched>(routine: Routine, set: Set<T>, waits: bool) -> usize {
    // SAFETY: the caller vouches for the set.
    unsafe {
        set.run(routine, |op, set| {
            set.find(op, waits, usize::MAX, || set.any())
        })
    }
}

/// Writes the indices of the satisfied variables to `found`, and returns their number.
#[inline(never)]
pub unsafe fn some<T: Watched>(
    routine: Routine,
    set: Set<T>,
    found: *mut usize,
    waits: bool,
) -> usize {
    // SAFETY: the caller vouches for the set and `found`.
    unsafe {
        set.run(routine, |op, set| {
            set.find(op, waits, 0, || set.some(found))
        })
    }
}

impl<T: Watched> Checked<T> {
    fn find(
        self,
        op: Op,
        waits: bool,
        nothing: usize,
        look: impl Fn() -> Option<usize>,
    ) -> Result<usize> {
        if waits && !self.is_empty() {
            op.wait_until(None, look)
        } else {
            self.or_idle(op, look(), nothing)
        }
    }

    fn or_idle<R>(self, op: Op, found: Option<R>, nothing: R) -> Result<R> {
        let Some(found) = found else {
            return op.world.idle().map(|()| nothing);
        };
        // A program may also poll until a test fails.
        if !direct::are_reads_open() {
            note_read(op.routine, self.set.variables, 0);
        }
        Ok(found)
    }
}

fn note_read<T>(routine: Routine, variable: *const T, value: u64) {
    const OWN: i32 = -1;
    let ctx = CtxHandle::DEFAULT;
    polling::note(Call { routine, ctx }, variable.addr(), OWN, value);
}
