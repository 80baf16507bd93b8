//! Private memory for collectives, and how they cut up and fill spans.

use std::ops::Range;

use bytemuck::cast_slice_mut;
use oxshmem_framework::{Call, Operand, Span, SpanMut};

/// It is aligned for any element.
#[derive(Default)]
pub struct Scratch(Vec<u128>);

impl Scratch {
    /// All of it. If it has to grow to `len` bytes, what it held is lost.
    pub fn at_least(&mut self, len: usize) -> SpanMut<'_> {
        if self.0.len() < len.div_ceil(16) {
            self.0 = vec![0; len.div_ceil(16)];
        }
        cast_slice_mut(&mut self.0).into()
    }

    pub fn first(&mut self, len: usize) -> SpanMut<'_> {
        self.at_least(len).part(0..len)
    }
}

pub fn pieces(bytes: Range<usize>, most: usize) -> impl Iterator<Item = Range<usize>> + Clone {
    bytes
        .clone()
        .step_by(most)
        .map(move |start| start..bytes.end.min(start + most))
}

/// The part of `len` bytes that falls to `rank`, when `size` members take equal multiples of `unit`.
#[inline]
pub fn share(len: usize, rank: usize, size: usize, unit: usize) -> Range<usize> {
    let each = len.div_ceil(size).next_multiple_of(unit);
    len.min(rank * each)..len.min((rank + 1) * each)
}

/// In an `ALLTOALLV` among `size` members: the part of `receiver`'s `dest` that this member writes, and
/// the part of `source` that goes there.
#[inline]
pub fn uneven_exchange<'a>(
    call: &Call<'a>,
    size: usize,
    receiver: usize,
) -> (Operand<'a>, Operand<'a>) {
    let [from, len, to] = [0, 1, 4].map(|list| call.table[list * size + receiver]);
    (
        call.dest.part(to..to + len),
        call.source.part(from..from + len),
    )
}

/// Copies, unless the two are the same bytes.
#[inline(always)]
pub fn fill(dest: SpanMut<'_>, source: Span<'_>) {
    if dest.as_ptr().cast_const() != source.as_ptr() {
        dest.copy_from(source);
    }
}

pub fn zero(dest: SpanMut<'_>) {
    static ZEROS: [u8; 1024] = [0; _];
    for piece in pieces(0..dest.len(), ZEROS.len()) {
        let zeros = &ZEROS[..piece.len()];
        dest.part(piece).copy_from(zeros.into());
    }
}

#[inline(always)]
pub fn word_in(bytes: Span<'_>) -> usize {
    let mut word = [0; 8];
    SpanMut::from(&mut word[..]).copy_from(bytes);
    usize::from_ne_bytes(word)
}
