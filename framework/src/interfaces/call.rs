//! The descriptor of a collective call, and its parts.

use std::hint::black_box;
use std::marker::PhantomData;
use std::mem::offset_of;
use std::ops::{Deref, Range};
use std::ptr;

use oxshmem_abi::{
    Combiner, Element, Operation, Operator, RawCall, RawOperand, RawReduction, RawStream,
    Residence, Strided,
};

use crate::bridge::{Argument, cross, items, span};
use crate::error::ensure;
use crate::{Result, Span, SpanMut};

/// The most bytes of a call whose `dest` is [private](Residence::PRIVATE). Only reductions, scans and
/// broadcasts have such a one, and then their `source` may be private too.
pub const SHORT_BYTES: usize = 56;

/// This member's bytes of a collective, and the way to other members' copies of them.
#[derive(Clone, Copy, Debug)]
#[repr(transparent)]
pub struct Operand<'a>(RawOperand, PhantomData<&'a ()>);

cross!([] Operand<'_> as RawOperand, |operand| operand.0, |abi| Self(abi, PhantomData););

impl<'a> Operand<'a> {
    /// Symmetric memory. `copies` has a count, and then for each place the distance to its copy or
    /// `isize::MIN`.
    ///
    /// # Safety
    /// For the value's lifetime `len` bytes at `address`, and at each of those distances, are valid
    /// memory of that residence, and can be written if `is_writable`.
    #[inline(always)]
    pub unsafe fn new(
        (address, len): (*mut u8, usize),
        copies: &'a [isize],
        residence: Residence,
        is_writable: bool,
    ) -> Self {
        let (copies, is_writable) = (copies.as_ptr(), is_writable.into());
        Self(
            RawOperand {
                address,
                len,
                copies,
                residence,
                is_writable,
            },
            PhantomData,
        )
    }

    #[inline(always)]
    fn private(address: *mut u8, len: usize, is_writable: u8) -> Self {
        let (copies, residence) = (ptr::null(), Residence::PRIVATE);
        Self(
            RawOperand {
                address,
                len,
                copies,
                residence,
                is_writable,
            },
            PhantomData,
        )
    }

    /// Its first byte, which may be a device's.
    #[inline(always)]
    pub fn as_ptr(self) -> *mut u8 {
        self.0.address
    }

    /// Its length in bytes.
    #[inline(always)]
    pub fn len(self) -> usize {
        self.0.len
    }

    /// Whether its length is 0.
    #[inline(always)]
    pub fn is_empty(self) -> bool {
        self.0.len == 0
    }

    /// Where it is.
    #[inline(always)]
    pub fn residence(self) -> Residence {
        self.0.residence
    }

    /// Whether the CPU can reach it on every member.
    #[inline(always)]
    pub fn is_on_host(self) -> bool {
        self.0.residence.0 < Residence::DEVICE.0
    }

    /// Some of its bytes.
    ///
    /// # Panics
    /// If the range is not within it.
    #[inline(always)]
    pub fn part(mut self, range: Range<usize>) -> Self {
        assert!(
            range.start <= range.end && range.end <= self.len(),
            "not a part"
        );
        (self.0.address, self.0.len) = (self.0.address.wrapping_add(range.start), range.len());
        self
    }

    /// Its bytes, to read.
    ///
    /// # Panics
    /// Unless it [is on the host](Self::is_on_host).
    #[inline(always)]
    pub fn span(self) -> Span<'a> {
        assert!(self.is_on_host(), "the CPU cannot reach device memory");
        // SAFETY: it is valid host memory.
        unsafe { Span::new(self.0.address, self.0.len) }
    }

    /// Its bytes, to write.
    ///
    /// # Panics
    /// The same, and if it is constant data or was made from a [`Span`].
    #[inline(always)]
    pub fn span_mut(self) -> SpanMut<'a> {
        assert!(
            self.is_on_host() && self.0.is_writable != 0,
            "the CPU cannot write there"
        );
        // SAFETY: it is valid and writable host memory.
        unsafe { SpanMut::new(self.0.address, self.0.len) }
    }

    /// How far the copy at a [place](crate::Place::index) is from this one, if it is mapped. That of
    /// device memory is for this member's kernels.
    #[inline(always)]
    pub fn distance_to(self, place: u32) -> Option<isize> {
        let copies = Some(self.0.copies).filter(|it| !it.is_null())?;
        // SAFETY: the list starts with the count of the distances that follow.
        let distance = unsafe { *items(copies.add(1), *copies as usize).get(place as usize)? };
        (distance != RawOperand::NOT_MAPPED).then_some(distance)
    }

    /// The copy there, if it is host memory and mapped.
    #[inline(always)]
    pub fn at(self, place: u32) -> Option<Self> {
        let distance = self.distance_to(place).filter(|_| self.is_on_host())?;
        let address = self.0.address.wrapping_offset(distance);
        let address = ptr::with_exposed_provenance_mut(address.addr());
        Some(Self::private(address, self.0.len, self.0.is_writable))
    }
}

impl<'a> From<SpanMut<'a>> for Operand<'a> {
    #[inline(always)]
    fn from(span: SpanMut<'a>) -> Self {
        Self::private(span.as_ptr(), span.len(), 1)
    }
}

impl<'a> From<Span<'a>> for Operand<'a> {
    #[inline(always)]
    fn from(span: Span<'a>) -> Self {
        Self::private(span.as_ptr().cast_mut(), span.len(), 0)
    }
}

/// An operator on one type of element, and the CPU's code for it.
#[derive(Clone, Copy, Debug)]
#[repr(transparent)]
pub struct Reduction(RawReduction);

cross!([] Reduction as RawReduction, |reduction| reduction.0, |abi| Self(abi););

impl Reduction {
    /// That of a call which combines nothing.
    pub const NONE: Self = {
        extern "C" fn nothing(_: *mut u8, _: *const u8, _: *const u8, _: usize) {}
        // SAFETY: it touches no memory.
        unsafe { Self::new(Element::OTHER, 1, Operator::OTHER, nothing) }
    };

    /// The sum of 64-bit words, such as lengths.
    pub const SUM_OF_WORDS: Self = {
        unsafe extern "C" fn add(out: *mut u8, a: *const u8, b: *const u8, count: usize) {
            let (out, a, b) = (out.cast::<u64>(), a.cast::<u64>(), b.cast::<u64>());
            for index in 0..count {
                // SAFETY: the caller's ranges hold `count` elements.
                unsafe {
                    let [a, b] = [a, b].map(|it| it.add(index).read_unaligned());
                    out.add(index).write_unaligned(a.wrapping_add(b));
                }
            }
        }
        // SAFETY: it adds elements of this type.
        unsafe { Self::new(Element::U64, 8, Operator::SUM, add) }
    };

    /// # Safety
    /// `size` is a power of two up to 16, and `combine` touches only `count` elements of that size,
    /// at any alignment. They are what `element` and `operator` say.
    pub const unsafe fn new(
        element: Element,
        size: usize,
        operator: Operator,
        combine: Combiner,
    ) -> Self {
        Self(RawReduction {
            combine,
            size: size as u8,
            element,
            operator,
        })
    }

    /// The elements' type.
    #[inline(always)]
    pub fn element(self) -> Element {
        self.0.element
    }

    /// The bytes of one element.
    #[inline(always)]
    pub fn size(self) -> usize {
        self.0.size.into()
    }

    /// The operator.
    #[inline(always)]
    pub fn operator(self) -> Operator {
        self.0.operator
    }

    /// Combines the elements of `a` and `b` into `out`, which may be either. Like a span's copy, it
    /// is a call that the compiler cannot see into.
    ///
    /// # Panics
    /// If their lengths differ.
    #[inline(always)]
    pub fn combine(self, out: SpanMut<'_>, a: Span<'_>, b: Span<'_>) {
        assert!(
            out.len() == a.len() && out.len() == b.len(),
            "spans differ in length"
        );
        let count = out.len() >> self.0.size.trailing_zeros();
        // SAFETY: each span holds that many elements.
        unsafe { black_box(self.0.combine)(out.as_ptr(), a.as_ptr(), b.as_ptr(), count) }
    }
}

/// A slice of offsets and lengths in bytes, in a layout that C knows.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Table<'a>(*const usize, usize, PhantomData<&'a [usize]>);

impl<'a> From<&'a [usize]> for Table<'a> {
    #[inline(always)]
    fn from(words: &'a [usize]) -> Self {
        Self(words.as_ptr(), words.len(), PhantomData)
    }
}

impl Deref for Table<'_> {
    type Target = [usize];

    #[inline(always)]
    fn deref(&self) -> &[usize] {
        // SAFETY: it was made from a slice, which is still borrowed.
        unsafe { items(self.0, self.1) }
    }
}

/// What a stream-ordered call has beyond its operands.
#[derive(Clone, Copy, Debug)]
#[repr(transparent)]
pub struct Stream<'a>(RawStream, PhantomData<&'a [u8]>);

impl<'a> Stream<'a> {
    /// # Safety
    /// `handle` is a stream of the operands' device, and `context` is the
    /// [handle](crate::DeviceContext::handle) of a context that outlives the call's work.
    pub unsafe fn new(handle: usize, team: usize, context: &'a [u8]) -> Self {
        let context = span(context);
        Self(
            RawStream {
                handle,
                team,
                context,
            },
            PhantomData,
        )
    }

    /// The vendor's. It is 0 for the default stream.
    pub fn handle(self) -> usize {
        self.0.handle
    }

    /// The program's handle of the team.
    pub fn team(self) -> usize {
        self.0.team
    }

    /// The handle of the device context that the program named.
    pub fn context(self) -> &'a [u8] {
        // SAFETY: it was made from a slice, which is still borrowed.
        unsafe { items(self.0.context.address, self.0.context.len) }
    }
}

/// A collective that moves data. [`Operation`] says which fields each uses.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Call<'a> {
    /// What it writes.
    pub dest: Operand<'a>,
    /// What it reads.
    pub source: Operand<'a>,
    /// How it combines elements.
    pub reduction: Reduction,
    /// Where unequal blocks are.
    pub table: Table<'a>,
    /// What goes to one member in an exchange.
    pub shape: Option<&'a Strided>,
    /// The stream that it is ordered on, and must not wait for. Without one it is complete on return.
    pub stream: Option<&'a Stream<'a>>,
    /// The rank that a broadcast comes from.
    pub root: u32,
    /// What it does.
    pub operation: Operation,
    /// A broadcast leaves the root's own `dest` alone.
    pub skips_root: bool,
}

const _: () = assert!(
    size_of::<Call>() == size_of::<RawCall>()
        && offset_of!(Call, shape) == offset_of!(RawCall, shape)
        && offset_of!(Call, skips_root) == offset_of!(RawCall, skips_root)
);

impl<'a> Call<'a> {
    /// A call with nothing but its operands.
    #[inline(always)]
    pub fn new(operation: Operation, dest: Operand<'a>, source: Operand<'a>) -> Self {
        Self {
            dest,
            source,
            reduction: Reduction::NONE,
            table: Table(ptr::null(), 0, PhantomData),
            shape: None,
            stream: None,
            root: 0,
            operation,
            skips_root: false,
        }
    }

    /// Whether it has no stream, and the CPU can reach both operands on every member.
    #[inline(always)]
    pub fn is_on_host(&self) -> bool {
        self.dest.is_on_host() && self.source.is_on_host() && self.stream.is_none()
    }

    /// Where the block of `rank` starts, in a gather's `dest` or a reduce-scatter's `source`. For the
    /// group's size it is their end.
    #[inline(always)]
    pub fn bound(&self, rank: u32) -> usize {
        match self.table.len() {
            0 => rank as usize * self.dest.len().min(self.source.len()),
            _ => self.table[rank as usize],
        }
    }

    /// The first `total` bytes of a collect's `dest`, unless there is no room for them.
    pub fn room_for(&self, total: usize) -> Result<Operand<'a>> {
        ensure!(
            total <= self.dest.len(),
            "address {:p} is not symmetric: the members' {total} bytes from there run past the end \
             of symmetric memory",
            self.dest.as_ptr()
        );
        Ok(self.dest.part(0..total))
    }

    /// That block.
    #[inline(always)]
    pub fn block(&self, rank: u32) -> Range<usize> {
        self.bound(rank)..self.bound(rank + 1)
    }

    /// In an exchange among `size` members: the shape, the part of `dest` that comes from `sender`,
    /// and the part of `source` that goes to `receiver`.
    ///
    /// # Panics
    /// If the call has no shape.
    #[inline(always)]
    pub fn exchange(
        &self,
        size: u32,
        sender: u32,
        receiver: u32,
    ) -> (Strided, Operand<'a>, Operand<'a>) {
        let shape = *self.shape.expect("an exchange has a shape");
        let share = |stride: isize, rank: u32| {
            let before = if stride < 0 { size - 1 - rank } else { rank };
            let start = stride.unsigned_abs() * shape.count * before as usize;
            start..start + shape.extent(stride)
        };
        (
            shape,
            self.dest.part(share(shape.dest_stride, sender)),
            self.source.part(share(shape.source_stride, receiver)),
        )
    }
}

impl Argument for &Call<'_> {
    type Abi = *const RawCall;

    #[inline]
    unsafe fn pass(&self) -> Self::Abi {
        ptr::from_ref(*self).cast()
    }

    #[inline]
    unsafe fn receive(abi: Self::Abi) -> Result<Self> {
        // SAFETY: the two have one layout, and the caller keeps it in place for the call.
        unsafe {
            ensure!(
                (*abi).skips_root <= 1,
                "a plugin passed a value that is no bool"
            );
            Ok(&*abi.cast())
        }
    }
}
