//! Waiting for, and testing, variables of this PE that others update.

use std::cell::{Cell, RefCell};
use std::sync::atomic::Ordering::Acquire;
use std::time::{Duration, Instant};

use bytemuck::{Pod, cast_slice_mut};
use oxshmem_framework::sanitizer::Ignored;

use super::guard::Call;
use super::library::{LIBRARY, Library};
use super::polling;
use crate::base::{Cause, Result, Routine, bail};
use crate::memory::fast::{self, Target};
use crate::memory::{Local, Queues, Word};
use crate::observe::What;
use crate::rma::CtxHandle;
use crate::wait;

/// An integer that can be waited on.
pub trait Watched: Pod + Ord + TryInto<i128> {}
impl<T: Pod + Ord + TryInto<i128>> Watched for T {}

pub const CMP_NE: i32 = 2;
const CMP_GE: i32 = 4;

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
pub enum Operand<'a, T> {
    Same(T),
    Each(&'a [T]),
}

/// The variables of a wait or test.
#[derive(Clone, Copy)]
pub struct Set<'a, T> {
    pub variables: Target<false>,
    pub count: usize,
    /// Empty, or non-zero for each variable to leave out.
    pub status: &'a [i32],
    pub comparison: i32,
    pub operand: Operand<'a, T>,
}

/// A [`Set`] whose arguments are checked.
struct Checked<'a, T> {
    set: Set<'a, T>,
    own: Local<'a>,
    comparison: Comparison,
    library: &'a Library,
    routine: Routine,
    /// On a device: all the variables from one copy, or none if it is time for another.
    snapshot: RefCell<Vec<T>>,
}

impl<T: Watched> Set<'_, T> {
    fn one(variables: Target<false>, comparison: i32, operand: T) -> Self {
        Self {
            variables,
            count: 1,
            status: &[],
            comparison,
            operand: Operand::Same(operand),
        }
    }

    #[inline]
    fn run<R>(self, routine: Routine, body: impl FnOnce(&Checked<'_, T>) -> Result<R>) -> R {
        let Self {
            count, comparison, ..
        } = self;
        let (variables, size) = (self.variables.address(), size_of::<T>());
        let what = || {
            let operand = match self.operand {
                Operand::Same(operand) => operand.try_into().ok(),
                Operand::Each(_) => None,
            };
            What::Watch {
                variables,
                count,
                size,
                comparison,
                operand,
            }
        };
        routine.observe(what, move |library| {
            let Some(comparison) = Comparison::new(comparison) else {
                bail!("cmp is {comparison}, which is none of the SHMEM_CMP constants");
            };
            let own = match count {
                0 => [][..].into(),
                _ => library
                    .memory
                    .dest(variables, count.saturating_mul(size))?
                    .own(),
            };
            if count > 0 && !variables.is_multiple_of(size) {
                bail!("address {variables:#x} is misaligned for its type");
            }
            body(&Checked {
                set: self,
                own,
                comparison,
                library,
                routine,
                snapshot: RefCell::default(),
            })
        })
    }
}

impl<T: Watched> Checked<'_, T> {
    /// The indices in the set, from `start` on and round again.
    #[inline]
    fn indices(&self, start: usize) -> impl Iterator<Item = usize> {
        let is_in = |&index: &usize| self.set.status.get(index).is_none_or(|&it| it == 0);
        (start..self.set.count).chain(0..start).filter(is_in)
    }

    /// The variable's value, if it satisfies the condition or cannot be read.
    #[inline]
    fn satisfied(&self, index: usize) -> Option<Result<T>> {
        let operand = match self.set.operand {
            Operand::Same(operand) => operand,
            Operand::Each(operands) => operands[index],
        };
        let value = match self.own.gpu() {
            None => Ok(Word::of(self.own, index)?.load(Acquire)),
            Some(_) => self.load_from_device(index),
        };
        value
            .as_ref()
            .map_or(true, |&it| self.comparison.holds(it, operand))
            .then_some(value)
    }

    #[cold]
    fn load_from_device(&self, index: usize) -> Result<T> {
        let mut all = self.snapshot.borrow_mut();
        if all.is_empty() {
            all.resize(self.set.count, T::zeroed());
            let copied = Queues::default().copy(cast_slice_mut(&mut all).into(), self.own);
            copied.map_err(|error| error.context("cannot read a watched variable"))?;
        }
        Ok(all[index])
    }

    /// Waits until `look` finds something. Each look after the first is at the variables anew.
    #[inline]
    fn until<R>(&self, mut look: impl FnMut() -> Option<Result<R>>) -> Result<R> {
        self.library.waits.until(None, || {
            look().or_else(|| {
                self.snapshot.borrow_mut().clear();
                None
            })
        })
    }

    fn wait_for(&self, index: usize) -> Result<T> {
        self.until(|| self.satisfied(index))
    }

    /// Waits until `look` finds something, if it `waits` and the set is not empty.
    fn find<R>(
        &self,
        waits: bool,
        nothing: R,
        mut look: impl FnMut() -> Option<Result<R>>,
    ) -> Result<R> {
        if waits && self.indices(0).next().is_some() {
            return self.until(look);
        }
        let Some(found) = look() else {
            return self.library.waits.idle().map(|()| nothing);
        };
        // A program may also poll until a test fails.
        note_read(self.routine, self.set.variables, 0);
        found
    }
}

#[inline(always)]
fn note_read(routine: Routine, variable: Target<false>, value: u64) {
    const OWN: i32 = -1;
    if !fast::are_reads_open() {
        polling::note(
            Call {
                routine,
                ctx: CtxHandle::DEFAULT,
            },
            variable.address(),
            OWN,
            value,
        );
    }
}

/// If the arguments are plainly right, a test that gives the value once it satisfies the condition.
#[inline(always)]
fn plain_test<T: Watched>(
    variable: Target<false>,
    comparison: i32,
    operand: T,
) -> Option<impl Fn() -> Option<T>> {
    let comparison = Comparison::new(comparison)?;
    let word = Word::<T>::of(fast::own(variable.address(), size_of::<T>())?.into(), 0)?;
    Some(move || Some(word.load(Acquire)).filter(|&value| comparison.holds(value, operand)))
}

/// Returns the value that ended the wait.
#[inline(never)]
pub fn wait_until<T: Watched>(
    routine: Routine,
    variable: Target<false>,
    comparison: i32,
    operand: T,
) -> T {
    if let Some(test) = plain_test(variable, comparison, operand)
        && let Some(value) = test().or_else(|| LIBRARY.get()?.waits.poll(&test))
    {
        return value;
    }
    Set::one(variable, comparison, operand).run(routine, |set| set.wait_for(0))
}

/// The same, or `None` once it has waited for `limit`.
pub(crate) fn wait_at_most<T: Watched>(
    routine: Routine,
    variable: Target<false>,
    comparison: i32,
    operand: T,
    limit: Duration,
) -> Option<T> {
    let start = Instant::now();
    let is_over = move || start.elapsed() >= limit;
    Set::one(variable, comparison, operand).run(routine, |set| {
        match wait::cancellable(is_over, || set.wait_for(0)) {
            Err(error) if error.cause() == Cause::Cancelled && is_over() => Ok(None),
            outcome => outcome.map(Some),
        }
    })
}

#[inline(never)]
pub fn test<T: Watched>(
    routine: Routine,
    variable: Target<false>,
    comparison: i32,
    operand: T,
) -> bool {
    let test = plain_test(variable, comparison, operand).filter(|_| fast::are_reads_open());
    test.is_some_and(|test| test().is_some())
        || test_all(routine, Set::one(variable, comparison, operand))
}

/// `shmem_signal_fetch`.
pub fn fetch_signal(routine: Routine, signal: Target<false>) -> u64 {
    if !CtxHandle::DEFAULT.is_idle() {
        let _ignored = Ignored::begin();
        routine.run(|library| library.waits.progress());
    }
    let value = wait_until(routine, signal, CMP_GE, 0);
    note_read(routine, signal, value);
    value
}

#[inline(never)]
pub fn wait_all<T: Watched>(routine: Routine, set: Set<'_, T>) {
    set.run(routine, |set| {
        set.indices(0)
            .try_for_each(|index| set.wait_for(index).map(drop))
    });
}

#[inline(never)]
pub fn test_all<T: Watched>(routine: Routine, set: Set<'_, T>) -> bool {
    set.run(routine, |set| {
        let all = |all: Result<bool>, index| set.satisfied(index).map(|own| own.and(all));
        set.find(false, false, || set.indices(0).try_fold(Ok(true), all))
    })
}

/// The index of a satisfied variable; `usize::MAX` if the set is empty or, in a test, none is.
#[inline(never)]
pub fn any<T: Watched>(routine: Routine, set: Set<'_, T>, waits: bool) -> usize {
    // It starts anywhere, so that a series of calls finds each satisfied variable in the end.
    thread_local!(static SEED: Cell<u64> = const { Cell::new(1) });
    set.run(routine, |set| {
        set.find(waits, usize::MAX, || {
            SEED.set(
                SEED.get()
                    .wrapping_mul(6_364_136_223_846_793_005)
                    .wrapping_add(1),
            );
            let start = ((u128::from(SEED.get()) * set.set.count as u128) >> 64) as usize;
            set.indices(start)
                .find_map(|index| Some(set.satisfied(index)?.map(|_| index)))
        })
    })
}

/// Gives `found` the place and the index of each satisfied variable, and returns their number.
#[inline(never)]
pub fn some<T: Watched>(
    routine: Routine,
    set: Set<'_, T>,
    waits: bool,
    found: &mut dyn FnMut(usize, usize),
) -> usize {
    set.run(routine, |set| {
        set.find(waits, 0, || {
            let mut satisfied = set
                .indices(0)
                .filter_map(|index| Some(set.satisfied(index)?.map(|_| index)));
            let count = satisfied.try_fold(0, |count, index| {
                index.map(|index| found(count, index)).map(|()| count + 1)
            });
            (!matches!(count, Ok(0))).then_some(count)
        })
    })
}
