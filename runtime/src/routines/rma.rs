//! Put and get. A call whose local buffer is writable is a get.

use std::sync::atomic::Ordering::{Relaxed, Release};
use std::sync::atomic::fence;

use bytemuck::{Pod, bytes_of, bytes_of_mut};
use oxshmem_framework::{AmoKind, SpanMut, Strided};

use super::guard::Call;
use super::library::Library;
use super::polling;
use crate::base::{Result, Shape, acquiring, bail};
pub(crate) use crate::memory::Word;
pub(crate) use crate::memory::fast::is_on_host;
use crate::memory::fast::{self, Gate, Target};
use crate::memory::{Access, Direction, Local, Source, Symmetric, UserBuffer, amo};
use crate::observe::{Transfer, What};

pub const SIGNAL_SET: i32 = 0;
pub const SIGNAL_ADD: i32 = 1;

const fn direction(is_get: bool) -> Direction {
    if is_get {
        Direction::Get
    } else {
        Direction::Put
    }
}

impl Call {
    /// The fast path's look, or its look `AGAIN`: `len` bytes at `target` of the context's `pe`, and
    /// `local`. A get that `may_be_polling` does not get them where polls have to be noticed.
    #[inline(always)]
    fn ends<'a, const B: bool, const GET: bool, const NBI: bool, const AGAIN: bool>(
        self,
        (target, len): (Target<B>, usize),
        local: UserBuffer<'a, GET, NBI>,
        may_be_polling: bool,
        pe: i32,
    ) -> Option<(SpanMut<'static>, Local<'a>)> {
        target.ends::<GET, NBI, AGAIN>((len, local), may_be_polling, self.ctx.world_pe(pe)?)
    }

    /// For observers. `first` has the addresses of the first blocks, at the target and locally.
    fn transfer<const GET: bool, const NBI: bool>(
        self,
        first: (usize, usize),
        shape: Strided,
        pe: i32,
    ) -> Transfer {
        let (ctx, (dest, source)) = (self.ctx, direction(GET).order(first.1, first.0));
        Transfer {
            ctx,
            pe,
            dest,
            source,
            shape,
            is_nbi: NBI,
            signal: None,
        }
    }
}

fn what<const GET: bool>(transfer: Transfer) -> What {
    if GET {
        What::Get(transfer)
    } else {
        What::Put(transfer)
    }
}

#[inline(always)]
fn locate<const GET: bool>(
    library: &Library,
    (address, len): (usize, usize),
) -> Result<Symmetric<'_>> {
    if GET {
        library.memory.source(address, len)
    } else {
        library.memory.dest(address, len)
    }
}

#[inline(always)]
fn copy<const GET: bool>((mapped, local): (SpanMut<'_>, Local<'_>)) {
    match GET {
        // There loads keep their order, and even an empty fence would cost the tail call.
        true if cfg!(target_arch = "x86_64") => local.span_mut().copy_from(mapped.read_only()),
        true => acquiring(|| local.span_mut().copy_from(mapped.read_only())),
        false => mapped.copy_from(local.span()),
    }
}

/// Between `local` and as many bytes at `target` of `pe`.
#[inline(always)]
pub fn transfer<const B: bool, const GET: bool, const NBI: bool>(
    call: Call,
    target: Target<B>,
    local: UserBuffer<'_, GET, NBI>,
    pe: i32,
) {
    match call.ends::<B, GET, NBI, false>((target, local.range().1), local, GET, pe) {
        Some(ends) => copy::<GET>(ends),
        None => again(call, target.unchecked(), local, pe),
    }
}

#[cold]
#[inline(never)]
extern "C" fn again<const GET: bool, const NBI: bool>(
    call: Call,
    target: Target<false>,
    local: UserBuffer<'_, GET, NBI>,
    pe: i32,
) {
    match call.ends::<false, GET, NBI, true>((target, local.range().1), local, GET, pe) {
        Some(ends) => copy::<GET>(ends),
        None => by_channel(call, target, local, pe),
    }
}

/// The start of what a get has brought, by which a poll is noticed.
#[inline(always)]
fn first_word(got: Local<'_>) -> u64 {
    let (mut word, len) = (0, got.len().min(8));
    SpanMut::from(&mut bytes_of_mut(&mut word)[..len]).copy_from(got.part(0, len).span());
    word
}

/// Where the route is known to be a channel.
#[inline(never)]
extern "C" fn by_channel<const GET: bool, const NBI: bool>(
    call: Call,
    target: Target<false>,
    local: UserBuffer<'_, GET, NBI>,
    pe: i32,
) {
    if fast::is_open()
        && let Some(host) = fast::on_host(local).filter(|it| it.len() > 0)
        && let Some(world_pe) = call.ctx.world_pe(pe).and_then(|pe| pe.try_into().ok())
        && call.routine.guard(
            #[inline(always)]
            || {
                call.ctx
                    .context()?
                    .transfer_again(direction(GET), target.address(), host, world_pe)
            },
        )
    {
        if GET {
            let seen = if NBI { 0 } else { first_word(host) };
            acquiring(|| polling::note(call, target.address(), pe, seen));
        }
        return;
    }
    slowly(call, target, local, pe);
}

#[inline(never)]
extern "C" fn slowly<const GET: bool, const NBI: bool>(
    call: Call,
    target: Target<false>,
    local: UserBuffer<'_, GET, NBI>,
    pe: i32,
) {
    let ((address, len), mut seen) = (local.range(), 0u64);
    if GET && let Some(ends) = call.ends::<false, GET, NBI, true>((target, len), local, false, pe) {
        copy::<GET>(ends);
        seen = first_word(ends.1);
    } else {
        let what = || {
            what::<GET>(call.transfer::<GET, NBI>(
                (target.address(), address),
                Strided::contiguous(len),
                pe,
            ))
        };
        call.issue(
            pe,
            what,
            #[inline(always)]
            |library, context, pe| {
                if len > 0 {
                    let (target, placed) = (
                        locate::<GET>(library, (target.address(), len))?,
                        library.memory.place(local)?,
                    );
                    if !library.observers.take_over(target, Some(placed.local()))? {
                        context.transfer(direction(GET), target, placed.local(), pe)?;
                    }
                    if GET && !NBI && placed.local().gpu().is_none() {
                        seen = first_word(placed.local());
                    }
                }
                Ok(())
            },
        );
    }
    if GET {
        acquiring(|| polling::note(call, target.address(), pe, seen));
    }
}

/// `shmem_p`.
#[inline(always)]
pub fn store<T: Pod, const B: bool>(call: Call, dest: Target<B>, value: T, pe: i32) {
    #[cold]
    #[inline(never)]
    extern "C" fn again<T: Pod>(call: Call, dest: Target<false>, value: T, pe: i32) {
        match call.word::<T, false, true>(dest, Access::Rma, Gate::Word, pe) {
            Some(word) => word.store(value),
            None => by_channel(call, dest, Source::from(bytes_of(&value)), pe),
        }
    }
    match call.word::<T, B, false>(dest, Access::Rma, Gate::Word, pe) {
        Some(word) => word.store(value),
        None => again(call, dest.unchecked(), value, pe),
    }
}

/// `shmem_g`.
#[inline(always)]
pub fn load<T: Pod, const B: bool>(call: Call, source: Target<B>, pe: i32) -> T {
    #[cold]
    #[inline(never)]
    extern "C" fn again<T: Pod>(call: Call, source: Target<false>, pe: i32) -> T {
        if let Some(word) = call.word::<T, false, true>(source, Access::Rma, Gate::WordRead, pe) {
            return acquiring(|| word.load(Relaxed));
        }
        let mut value = T::zeroed();
        by_channel::<true, false>(call, source, bytes_of_mut(&mut value).into(), pe);
        value
    }
    match call.word::<T, B, false>(source, Access::Rma, Gate::WordRead, pe) {
        Some(word) => acquiring(|| word.load(Relaxed)),
        None => again(call, source.unchecked(), pe),
    }
}

/// Blocks of `shape`, of which the lowest starts `local`. `first` is the first block of the symmetric side.
#[inline(never)]
pub fn transfer_strided<const GET: bool>(
    call: Call,
    first: Target<false>,
    local: UserBuffer<'_, GET, false>,
    shape: Strided,
    pe: i32,
) {
    let stride = if GET {
        shape.source_stride
    } else {
        shape.dest_stride
    };
    let (lowest, len) = shape.range(first.address(), stride);
    let local = local.first(
        shape
            .range(
                0,
                if GET {
                    shape.dest_stride
                } else {
                    shape.source_stride
                },
            )
            .1,
    );
    let target = Target::new(std::ptr::without_provenance::<u8>(lowest));
    match call
        .ends::<false, GET, false, true>((target, len), local, false, pe)
        .filter(|_| len > 0)
    {
        Some((mapped, local)) if GET => local.span_mut().copy_strided(mapped.read_only(), shape),
        Some((mapped, local)) => mapped.copy_strided(local.span(), shape),
        None => {
            let what = || {
                let into = shape
                    .offsets()
                    .next()
                    .map_or(0, |(dest, source)| if GET { dest } else { source });
                what::<GET>(call.transfer::<GET, false>(
                    (first.address(), local.range().0.wrapping_add(into)),
                    shape,
                    pe,
                ))
            };
            call.issue(pe, what, |library, context, pe| {
                if len > 0 {
                    let (target, placed) = (
                        locate::<GET>(library, (lowest, len))?,
                        library.memory.place(local)?,
                    );
                    if !library.observers.take_over(target, Some(placed.local()))? {
                        context.transfer_strided(
                            direction(GET),
                            target,
                            placed.local(),
                            shape,
                            pe,
                        )?;
                    }
                }
                Ok(())
            });
        }
    }
    if GET && !acquiring(fast::are_reads_open) {
        polling::note(call, first.address(), pe, 0);
    }
}

/// The update that follows a put-with-signal.
#[derive(Clone, Copy)]
pub struct Signal {
    pub word: Target<false>,
    pub value: u64,
    /// [`SIGNAL_SET`] or [`SIGNAL_ADD`].
    pub operation: i32,
}

#[inline(never)]
pub fn put_signal<const NBI: bool>(
    call: Call,
    dest: Target<false>,
    source: Source<'_, NBI>,
    signal: Signal,
    pe: i32,
) {
    let (
        Signal {
            word,
            value,
            operation,
        },
        (address, len),
    ) = (signal, source.range());
    let kind = if operation == SIGNAL_SET {
        AmoKind::Swap
    } else {
        AmoKind::Add
    };
    let is_known = matches!(operation, SIGNAL_SET | SIGNAL_ADD);
    if let Some(ends) = call.ends::<false, false, NBI, true>((dest, len), source, false, pe)
        && let Some(word) = call
            .word::<u64, false, true>(word, Access::Amo, Gate::Word, pe)
            .filter(|_| is_known)
    {
        copy::<false>(ends);
        fence(Release);
        return word.post(kind, value);
    }
    let what = || {
        let put =
            call.transfer::<false, NBI>((dest.address(), address), Strided::contiguous(len), pe);
        What::Put(Transfer {
            signal: Some((word.address(), amo(kind, value))),
            ..put
        })
    };
    call.issue(pe, what, move |library, context, pe| {
        if !is_known {
            bail!("sig_op is {operation}, not SHMEM_SIGNAL_SET or SHMEM_SIGNAL_ADD");
        }
        let locate = || {
            Ok::<_, crate::base::Error>((
                library.memory.dest(dest.address(), len)?,
                library.memory.place(source)?,
            ))
        };
        let put = (len > 0).then(locate).transpose()?;
        let (put, amo) = (
            put.as_ref().map(|(dest, source)| (*dest, source.local())),
            amo(kind, value),
        );
        let word = context.word(word.address(), 8, amo)?;
        // An observer holds back nothing that touches a device.
        let target = put
            .map(|put| put.0)
            .filter(|dest| !dest.arena().is_on_host)
            .unwrap_or(word);
        match library.observers.take_over(target, put.map(|put| put.1))? {
            true => Ok(()),
            false => context.put_signal(put, word, amo, pe),
        }
    });
}

/// A copy within this PE, between memory of any kinds. It is complete on return.
#[inline(always)]
pub(crate) fn copy_locally(dest: UserBuffer<'_, true, false>, source: Source<'_, false>) {
    #[cold]
    fn slowly(dest: UserBuffer<'_, true, false>, source: Source<'_, false>) {
        crate::base::Routine::new("a copy within the PE\0")
            .guard(|| super::extensions::kinds::copy(dest, source));
    }
    match fast::on_host(dest).zip(fast::on_host(source)) {
        Some((dest, source)) => dest.span_mut().copy_from(source.span()),
        None => slowly(dest, source),
    }
}
