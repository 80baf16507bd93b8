//! Private memory for collectives, and what they do to spans.

use bytemuck::cast_slice_mut;
use oxshmem_framework::{Span, SpanMut};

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

/// Copies, unless the two are the same bytes.
#[inline(always)]
pub fn fill(dest: SpanMut<'_>, source: Span<'_>) {
    if dest.as_ptr().cast_const() != source.as_ptr() {
        dest.copy_from(source);
    }
}

pub fn zero(dest: SpanMut<'_>) {
    static ZEROS: [u8; 1024] = [0; _];
    for start in (0..dest.len()).step_by(ZEROS.len()) {
        let len = ZEROS.len().min(dest.len() - start);
        dest.part(start..start + len).copy_from(ZEROS[..len].into());
    }
}

#[inline(always)]
pub fn word_in(bytes: Span<'_>) -> usize {
    let mut word = [0; 8];
    SpanMut::from(&mut word[..]).copy_from(bytes);
    usize::from_ne_bytes(word)
}
