//! Put and get.
//!
//! The slow paths are `extern "C"` so that they cannot unwind: a fast path can then jump to one,
//! and needs no stack frame.

use std::mem::MaybeUninit;
use std::sync::atomic::{Ordering, fence};

use oxshmem_framework::{Amo, AmoKind, Result};

use super::{Call, amo};
use crate::copy::{self, Blocks};
use crate::direct::{self, Access, Purpose, acquiring};
use crate::failure::bail;
use crate::kinds::has_devices;
use crate::observe::{Transfer, What};
use crate::polling;
use crate::transfer::Completion;

/// The directions of [`transfer_slowly`].
pub(crate) const PUT: bool = true;
const GET: bool = false;

const fn completion(is_nbi: bool) -> Completion {
    if is_nbi {
        Completion::AtQuiet
    } else {
        Completion::OnReturn
    }
}

impl Call {
    /// For observers.
    fn transfer(
        self,
        dest: *mut u8,
        source: *const u8,
        blocks: Blocks,
        pe: i32,
        is_nbi: bool,
    ) -> Transfer {
        Transfer {
            ctx: self.ctx,
            pe,
            dest,
            source,
            blocks,
            completion: completion(is_nbi),
            signal: None,
        }
    }
}

#[inline(always)]
fn bytes_of<T>(count: usize) -> usize {
    count.saturating_mul(size_of::<T>())
}

#[inline(always)]
pub unsafe fn put<T, const NBI: bool>(
    call: Call,
    dest: *mut T,
    source: *const T,
    count: usize,
    pe: i32,
) {
    let (dest, source, len) = (dest.cast(), source.cast(), bytes_of::<T>(count));
    // SAFETY: the destination is mapped, and the caller vouches for the source.
    unsafe {
        match call.direct(Access::Rma, Purpose::Other, dest, len, pe) {
            Some(mapped) => copy::bytes(mapped.as_ptr(), source, len),
            None => transfer_slowly::<PUT, NBI>(call, dest, source, len, pe),
        }
    }
}

#[inline(always)]
pub unsafe fn get<T, const NBI: bool>(
    call: Call,
    dest: *mut T,
    source: *const T,
    count: usize,
    pe: i32,
) {
    let (dest, source, len) = (dest.cast(), source.cast(), bytes_of::<T>(count));
    // SAFETY: the source is mapped, and the caller vouches for the destination.
    unsafe {
        match call.direct(Access::Rma, Purpose::Read, source, len, pe) {
            // There loads keep their order, and even an empty fence would cost the tail call.
            Some(mapped) if cfg!(target_arch = "x86_64") => copy::bytes(dest, mapped.as_ptr(), len),
            Some(mapped) => acquiring(|| copy::bytes(dest, mapped.as_ptr(), len)),
            None => get_slowly::<NBI>(call, dest, source, len, pe),
        }
    }
}

/// A get that has no grant, or may be a poll.
#[cold]
#[inline(never)]
pub(crate) unsafe extern "C" fn get_slowly<const NBI: bool>(
    call: Call,
    dest: *mut u8,
    source: *const u8,
    len: usize,
    pe: i32,
) {
    let mapped = call.direct(Access::Rma, Purpose::Other, source, len, pe);
    let mut first = [0; 8];
    // SAFETY: the source is mapped or checked, and the caller vouches for the destination, which is
    // read back only if it is complete and in host memory.
    unsafe {
        acquiring(|| match mapped {
            Some(mapped) => copy::bytes(dest, mapped.as_ptr(), len),
            None => transfer_slowly::<GET, NBI>(call, dest, source, len, pe),
        });
        if mapped.is_some() || !(NBI || has_devices()) {
            copy::bytes(first.as_mut_ptr(), dest, len.min(first.len()));
        }
    }
    polling::note(call, source.addr(), pe, u64::from_ne_bytes(first));
}

/// A put or a get that has no grant.
#[cold]
#[inline(never)]
pub(crate) unsafe extern "C" fn transfer_slowly<const IS_PUT: bool, const NBI: bool>(
    call: Call,
    dest: *mut u8,
    source: *const u8,
    len: usize,
    pe: i32,
) {
    let what = || {
        let transfer = call.transfer(dest, source, Blocks::contiguous(len), pe, NBI);
        match IS_PUT {
            true => What::Put(transfer),
            false => What::Get(transfer),
        }
    };
    // SAFETY: the caller vouches for the local buffer.
    call.issue(pe, what, move |issuer, pe| unsafe {
        match IS_PUT {
            true => issuer.put(dest, source, len, pe, completion(NBI)),
            false => issuer.get(dest, source, len, pe, completion(NBI)),
        }
    });
}

/// `shmem_p`.
#[inline(always)]
pub unsafe fn store<T>(call: Call, dest: *mut T, value: T, pe: i32) {
    #[cold]
    #[inline(never)]
    unsafe extern "C" fn slowly<T>(call: Call, dest: *mut T, value: T, pe: i32) {
        // SAFETY: the source is a local.
        unsafe {
            transfer_slowly::<PUT, false>(
                call,
                dest.cast(),
                (&raw const value).cast(),
                size_of::<T>(),
                pe,
            )
        }
    }
    // SAFETY: the destination is mapped.
    unsafe {
        match call.direct(Access::Rma, Purpose::Other, dest.cast(), size_of::<T>(), pe) {
            Some(mapped) => mapped.cast::<T>().write_unaligned(value),
            None => slowly(call, dest, value, pe),
        }
    }
}

/// `shmem_g`.
#[inline(always)]
pub unsafe fn load<T>(call: Call, source: *const T, pe: i32) -> T {
    #[cold]
    #[inline(never)]
    unsafe extern "C" fn slowly<T>(call: Call, source: *const T, pe: i32) -> T {
        let mut value = MaybeUninit::<T>::uninit();
        // SAFETY: the get fills the local, and an element is valid for any bits.
        unsafe {
            get_slowly::<false>(
                call,
                value.as_mut_ptr().cast(),
                source.cast(),
                size_of::<T>(),
                pe,
            );
            value.assume_init()
        }
    }
    // SAFETY: the source is mapped.
    unsafe {
        match call.direct(
            Access::Rma,
            Purpose::Read,
            source.cast(),
            size_of::<T>(),
            pe,
        ) {
            Some(mapped) => acquiring(|| mapped.cast::<T>().read_unaligned()),
            None => slowly(call, source, pe),
        }
    }
}

/// A strided transfer as the standard's routines give it, in elements of `size` bytes.
#[derive(Clone, Copy)]
pub struct Strided {
    pub size: usize,
    pub dest_stride: isize,
    pub source_stride: isize,
    pub block: usize,
    pub blocks: usize,
}

impl Strided {
    #[inline(always)]
    pub(super) fn is_one_word(&self) -> bool {
        (self.dest_stride, self.source_stride, self.block) == (1, 1, 1)
            && self.blocks.saturating_mul(self.size) == 8
    }

    #[inline]
    pub(super) fn in_bytes(self) -> Blocks {
        Blocks::new(
            self.size,
            self.block,
            self.blocks,
            self.dest_stride,
            self.source_stride,
        )
    }
}

/// Where the first block of the symmetric side is mapped, if all of them are.
#[inline]
fn direct_blocks(
    call: Call,
    first: *const u8,
    blocks: Blocks,
    stride: isize,
    pe: i32,
) -> Option<*mut u8> {
    let (lowest, len) = (!blocks.is_empty()).then(|| blocks.extent(first.addr(), stride))?;
    let mapped = call.direct(
        Access::Rma,
        Purpose::Other,
        first.with_addr(lowest),
        len,
        pe,
    )?;
    Some(mapped.as_ptr().wrapping_add(first.addr() - lowest))
}

#[inline(never)]
pub unsafe fn put_strided(call: Call, dest: *mut u8, source: *const u8, shape: Strided, pe: i32) {
    let blocks = shape.in_bytes();
    let what = || What::Put(call.transfer(dest, source, blocks, pe, false));
    // SAFETY: the destination is mapped or checked, and the caller vouches for the source.
    unsafe {
        match direct_blocks(call, dest, blocks, blocks.dest_stride, pe) {
            Some(mapped) => blocks.copy(mapped, source),
            None => call.issue(pe, what, move |issuer, pe| {
                issuer.put_blocks(dest, source, blocks, pe, Completion::OnReturn)
            }),
        }
    }
}

#[inline(never)]
pub unsafe fn get_strided(call: Call, dest: *mut u8, source: *const u8, shape: Strided, pe: i32) {
    let blocks = shape.in_bytes();
    let what = || What::Get(call.transfer(dest, source, blocks, pe, false));
    // SAFETY: the source is mapped or checked, and the caller vouches for the destination.
    acquiring(|| unsafe {
        match direct_blocks(call, source, blocks, blocks.source_stride, pe) {
            Some(mapped) => blocks.copy(dest, mapped),
            None => call.issue(pe, what, move |issuer, pe| {
                issuer.get_blocks(dest, source, blocks, pe)
            }),
        }
    });
    if !direct::are_reads_open() {
        polling::note(call, source.addr(), pe, 0);
    }
}

/// The update that follows a put-with-signal.
#[derive(Clone, Copy)]
pub struct Signal {
    pub address: *mut u64,
    pub value: u64,
    /// `SHMEM_SIGNAL_SET` or `SHMEM_SIGNAL_ADD`.
    pub operation: i32,
}

pub(crate) const SIGNAL_SET: i32 = 0;
pub(crate) const SIGNAL_ADD: i32 = 1;

impl Signal {
    pub(crate) fn amo(self) -> Result<Amo> {
        let kind = match self.operation {
            SIGNAL_SET => AmoKind::Swap,
            SIGNAL_ADD => AmoKind::Add,
            other => bail!("sig_op is {other}, not SHMEM_SIGNAL_SET or SHMEM_SIGNAL_ADD"),
        };
        Ok(amo::amo(kind, self.value, 0))
    }
}

#[inline(never)]
pub unsafe fn put_signal<const NBI: bool>(
    call: Call,
    dest: *mut u8,
    source: *const u8,
    len: usize,
    signal: Signal,
    pe: i32,
) {
    let Signal {
        address,
        value,
        operation,
    } = signal;
    if let Some(mapped) = call.direct(Access::Rma, Purpose::Other, dest, len, pe)
        && let Some(word) = amo::direct_word(call, Purpose::Other, address, pe)
        && matches!(operation, SIGNAL_SET | SIGNAL_ADD)
    {
        // SAFETY: both targets are mapped, and the caller vouches for the source.
        unsafe { copy::bytes(mapped.as_ptr(), source, len) };
        fence(Ordering::Release);
        return match operation {
            SIGNAL_SET => word.set(value),
            _ => word.post(AmoKind::Add, value),
        };
    }
    let what = || {
        What::Put(Transfer {
            signal: Some(Signal {
                address,
                value,
                operation,
            }),
            ..call.transfer(dest, source, Blocks::contiguous(len), pe, NBI)
        })
    };
    call.issue(pe, what, move |issuer, pe| {
        let amo = Signal {
            address,
            value,
            operation,
        }
        .amo()?;
        // SAFETY: the caller vouches for the source.
        unsafe { issuer.put(dest, source, len, pe, completion(NBI)) }?;
        issuer.fence()?;
        issuer.post(address.cast(), 8, amo, pe)
    });
}
