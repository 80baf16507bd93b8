//! Atomic memory operations, on types of 4 or 8 bytes.

use bytemuck::{Pod, bytes_of};
use oxshmem_framework::Amo;
pub use oxshmem_framework::AmoKind;

use super::guard::Call;
use super::polling;
use crate::memory::fast::{self, Gate, Target};
use crate::memory::{Access, Dest, Word, amo, from_bits, to_bits};
use crate::observe::{Atomic, Fetched, What};

#[inline(always)]
fn comparing<T: Pod>(kind: AmoKind, operand: T, compare: T) -> Amo {
    Amo {
        compare: to_bits(compare),
        ..amo(kind, to_bits(operand))
    }
}

/// Whether `amo` left a word that held `old` as it was, like each failed try at a spin lock.
#[inline]
fn changes_nothing(amo: Amo, old: u64) -> bool {
    match amo.kind {
        AmoKind::Fetch => true,
        AmoKind::Swap => amo.operand == old,
        AmoKind::CompareSwap => amo.compare != old || amo.operand == old,
        AmoKind::Add | AmoKind::Xor => amo.operand == 0,
        AmoKind::And => amo.operand & old == old,
        AmoKind::Or => amo.operand | old == old,
    }
}

/// The kind and the PE in one argument, so that a slow path's all fit in registers.
#[derive(Clone, Copy)]
#[repr(C)]
struct Order(AmoKind, i32);

impl Call {
    /// The fast path's look, or its look `AGAIN`: the element at `target` of the context's `pe`.
    #[inline(always)]
    pub(super) fn word<T: Pod, const B: bool, const AGAIN: bool>(
        self,
        target: Target<B>,
        access: Access,
        gate: Gate,
        pe: i32,
    ) -> Option<Word<'static, T>> {
        target.word::<T, AGAIN>(access, gate, self.ctx.world_pe(pe)?)
    }

    /// For a word that has no fast path. Returns the old value if it is `Fetched::Returned`.
    #[inline(always)]
    fn atomic(
        self,
        (target, width): (Target<false>, usize),
        amo: Amo,
        pe: i32,
        fetched: Fetched,
        result: Option<Dest<'_, true>>,
    ) -> u64 {
        let (ctx, target) = (self.ctx, target.address());
        let what = || {
            What::Atomic(Atomic {
                ctx,
                pe,
                target,
                width,
                amo,
                fetched,
            })
        };
        self.issue(
            pe,
            what,
            #[inline(always)]
            move |library, context, pe| {
                let word = context.word(target, width, amo)?;
                let result = result
                    .map(|result| library.memory.place(result))
                    .transpose()?;
                match result.as_ref().map(|result| result.local()) {
                    result if library.observers.take_over(word, result)? => {}
                    Some(result) => context.fetch_into(result, word, amo, pe)?,
                    None if fetched == Fetched::Returned => return context.fetch(word, amo, pe),
                    None => context.post(word, amo, pe)?,
                }
                Ok(0)
            },
        )
    }
}

/// Performs the operation and returns the old value.
#[inline(always)]
pub fn fetch<T: Pod, const B: bool>(
    call: Call,
    kind: AmoKind,
    target: Target<B>,
    operand: T,
    compare: T,
    pe: i32,
) -> T {
    #[cold]
    #[inline(never)]
    extern "C" fn again<T: Pod>(
        call: Call,
        target: Target<false>,
        operand: T,
        compare: T,
        Order(kind, pe): Order,
    ) -> T {
        let amo = comparing(kind, operand, compare);
        let old = match call.word::<T, false, true>(target, Access::Amo, Gate::Word, pe) {
            Some(word) if fast::are_reads_open() => return word.fetch(amo),
            Some(word) => to_bits(word.fetch(amo)),
            None => call.atomic((target, size_of::<T>()), amo, pe, Fetched::Returned, None),
        };
        if changes_nothing(amo, old) {
            polling::note(call, target.address(), pe, old);
        }
        from_bits(old)
    }
    match call.word::<T, B, false>(target, Access::Amo, Gate::WordRead, pe) {
        Some(word) => word.fetch(comparing(kind, operand, compare)),
        None => again(call, target.unchecked(), operand, compare, Order(kind, pe)),
    }
}

/// Performs the operation by the next quiet.
#[inline(always)]
pub fn post<T: Pod, const B: bool>(
    call: Call,
    kind: AmoKind,
    target: Target<B>,
    operand: T,
    pe: i32,
) {
    #[cold]
    #[inline(never)]
    extern "C" fn again<T: Pod>(
        call: Call,
        target: Target<false>,
        operand: T,
        Order(kind, pe): Order,
    ) {
        match call.word::<T, false, true>(target, Access::Amo, Gate::Word, pe) {
            Some(word) => word.post(kind, operand),
            None => drop(call.atomic(
                (target, size_of::<T>()),
                amo(kind, to_bits(operand)),
                pe,
                Fetched::Dropped,
                None,
            )),
        }
    }
    match call.word::<T, B, false>(target, Access::Amo, Gate::Word, pe) {
        Some(word) => word.post(kind, operand),
        None => again(call, target.unchecked(), operand, Order(kind, pe)),
    }
}

/// Performs the operation, and stores the old value in `result`, by the next quiet.
#[inline(always)]
pub fn fetch_nbi<T: Pod>(
    call: Call,
    kind: AmoKind,
    result: Dest<'_, true>,
    target: Target<false>,
    operand: T,
    compare: T,
    pe: i32,
) {
    #[cold]
    #[inline(never)]
    extern "C" fn again<T: Pod>(
        call: Call,
        result: Dest<'_, true>,
        target: Target<false>,
        amo: Amo,
        pe: i32,
    ) {
        let word = call.word::<T, false, true>(target, Access::Amo, Gate::Word, pe);
        let polled = match word.zip(fast::on_host(result)) {
            Some((word, result)) => {
                let old = word.fetch(amo);
                result.span_mut().copy_from(bytes_of(&old).into());
                Some(to_bits(old))
                    .filter(|&old| !fast::are_reads_open() && changes_nothing(amo, old))
            }
            None => {
                call.atomic(
                    (target, size_of::<T>()),
                    amo,
                    pe,
                    Fetched::Stored(result.range().0),
                    Some(result),
                );
                // The old value is yet to come.
                (!matches!(amo.kind, AmoKind::Add | AmoKind::Xor) || amo.operand == 0).then_some(0)
            }
        };
        polled.inspect(|&value| polling::note(call, target.address(), pe, value));
    }
    let amo = comparing(kind, operand, compare);
    match call
        .word::<T, false, false>(target, Access::Amo, Gate::WordRead, pe)
        .zip(fast::without_devices(result))
    {
        Some((word, result)) => result
            .span_mut()
            .copy_from(bytes_of(&word.fetch(amo)).into()),
        None => again::<T>(call, result, target, amo, pe),
    }
}
